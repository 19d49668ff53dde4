"""A trained refiner, and how its answer is combined with the first stage's."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.refiner.architecture import Network
from chainsdask.networks.refiner.inference import Runner, Sighting
from chainsdask.training.calibration import logistic, probabilities

# The first network looks again, at most so often, while its answer moves the crop by more than this many lengths.
_MOST_LOOKS, _SETTLED = 3, 0.12
# Keeps the log odds of a certainty finite.
_LEAST_DOUBT = 1e-3


class Pose(NamedTuple):
    points: np.ndarray
    """(parts, 2) in the image; NaN where there is no guess."""
    scores: np.ndarray
    """(parts,) from 0 to 1."""


@dataclasses.dataclass(frozen=True)
class Blend:
    """How the two stages' answers for a part become one."""

    share: float = 0.3
    """The first stage's weight where the two agree."""
    bias: float = -3.0
    """Where they do not: added to the first stage's log odds, before those are compared with the network's."""
    agreement: float = 0.06
    """In lengths of the pose: answers that are nearer than this agree."""


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerModel(Record):
    template: Template
    networks: tuple[Network, ...]
    """Each looks at a crop that is aligned to the answer of the one before it."""
    blend: Blend
    curve: np.ndarray
    """From `Combined.cues` to scores."""


class Combined(NamedTuple):
    points: np.ndarray
    cues: np.ndarray
    """(parts, 8), each rising with the chance of being right, and in units of about equal worth."""


NO_CUES = np.array([-2.0, -2.0, -2.0, -2.0] * 2)
"""What an empty frame gives."""


def log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log(shares + _LEAST_DOUBT) - np.log(1 - shares + _LEAST_DOUBT)


def _trust(sighting: Sighting) -> np.ndarray:
    return sighting.shares * logistic(sighting.seen_logits)


def sightings_of(image: np.ndarray, rough: Pose, runners: Sequence[Runner], template: Template) -> list[Sighting]:
    """One for each runner. The rough pose must have some finite point."""
    alignment = template.fit(*rough)
    for _ in range(_MOST_LOOKS):
        first = runners[0].sight(image, alignment)
        alignment, before = template.fit(first.points, _trust(first)), alignment
        moved = max(abs(alignment.shift - before.shift), abs(alignment.factor - before.factor))
        if alignment.flipped == before.flipped and moved < _SETTLED * abs(before.factor):
            break
    return [first, *(runner.sight(image, alignment) for runner in runners[1:])]


def combined(rough: Pose, sightings: Sequence[Sighting], blend: Blend) -> Combined:
    """Each part is the mean of the sightings near its surest one, and is then blended with the rough pose's."""
    points = np.array([one.points for one in sightings])
    shares = np.array([one.shares for one in sightings])
    parts = np.arange(points.shape[1])
    reach = blend.agreement * abs(sightings[-1].alignment.factor)
    near = np.linalg.norm(points[:, None] - points, axis=-1) < reach
    surest = (near * shares).sum(1).argmax(0)
    weights = near[surest, :, parts].T * shares
    refined = (weights[..., None] * points).sum(0) / weights.sum(0)[:, None]
    refined_odds = log_odds(weights.mean(0))

    gaps = np.nan_to_num(np.linalg.norm(refined - rough.points, axis=1), nan=math.inf) / reach
    rough_odds = log_odds(rough.scores)
    prefers_rough = np.isfinite(gaps) & (rough_odds + blend.bias > refined_odds)
    rough_shares = np.where(gaps < 1, blend.share, prefers_rough)
    blended = refined + rough_shares[:, None] * np.nan_to_num(rough.points - refined)

    # One stage's certainty says nothing for the place that the other stage chose.
    signs = np.column_stack(
        [
            np.where((gaps < 1) | prefers_rough, rough_odds, np.minimum(rough_odds, 0)) / 2,
            refined_odds,
            np.mean([one.seen_logits for one in sightings], 0).clip(-8, 4) / 2,
            1 - 1.5 * np.log1p(np.minimum(gaps, 6)),
        ]
    )
    return Combined(blended, np.hstack([signs, np.tile(signs.mean(0), (len(parts), 1))]))


class Refiner:
    def __init__(self, model: RefinerModel) -> None:
        """The model must be in memory."""
        self.model = model
        self._runners = [Runner(network, model.template) for network in model.networks]

    def sightings(self, image: np.ndarray, rough: Pose) -> list[Sighting]:
        return sightings_of(image, rough, self._runners, self.model.template)

    def refine(self, image: np.ndarray, rough: Pose) -> Pose:
        if not np.isfinite(rough.points).any():
            return rough
        points, cues = combined(rough, self.sightings(image, rough), self.model.blend)
        return Pose(points, probabilities(cues, np.arange(len(points)), self.model.curve))
