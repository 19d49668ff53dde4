"""A trained refiner, and how its answer is combined with the first stage's."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.networks.refiner.alignment import Alignment, Pose, Template
from chainsdask.networks.refiner.sighting import Crowd, Sighting, sight
from chainsdask.networks.unet.architecture import Network
from chainsdask.networks.unet.inference import UNet
from chainsdask.training.calibration import logistic, probabilities

# The first network looks again, at most so often, while its answer moves the crop by more than this many lengths.
_MOST_LOOKS, _SETTLED = 3, 0.12
# Where a heading is in doubt and a look's presence is less than the first, it looks at the other quarters too. One of
# those must be better by the second, since the heading that it was given is mostly right.
_SURE_HEADING, _TURNING_MARGIN = 0.5, 0.25
_QUARTER_TURNS = (-1, 1j, -1j)
# The chance that a part is somewhere that its maps rule out, as when the crop misses it.
_UNMAPPED_SHARE = 0.005
# The first keeps the log odds of no chance finite. The second levels off those of a near certainty: a model is surer
# still in frames like its labelled ones, and that says nothing of its being right.
_LEAST_CHANCE, _LEAST_DOUBT = 1e-3, 0.1
# A part that the networks give less than this chance of being in view has its score cut in proportion. Held-out frames
# have too few covered parts and empty scenes for a fitted curve to be trusted with those.
_IN_VIEW = 0.5
# Of each cue, in a curve that has not been fitted.
_USUAL_SLOPE = 0.3


@dataclasses.dataclass(frozen=True)
class Blend:
    """How the two stages' answers for a part become one."""

    share: float = 0.3
    """The first stage's weight where the two agree."""
    evidence: float = 30.0
    """Where they do not: how many times likelier a place becomes for the first stage's being sure of it."""
    agreement: float = 0.06
    """In lengths of the pose: answers that are nearer than this agree."""


def usual_blend(is_pretrained: bool) -> Blend:
    """A first stage on a pretrained backbone carries over to new scenes better than held-out frames can show."""
    return Blend(evidence=1000.0) if is_pretrained else Blend()


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerModel(Record):
    template: Template
    networks: tuple[Network, ...]
    """The first settles the crop, and the others then look at it."""
    blend: Blend
    curve: np.ndarray
    """From `Combined.cues` to scores."""

    @classmethod
    def unfitted(cls, template: Template, networks: tuple[Network, ...], blend: Blend) -> "RefinerModel":
        """With scores that rank poses but are no probabilities."""
        curve = np.tile([*np.full(len(NO_CUES), _USUAL_SLOPE), 0], (len(template.flip_order), 1))
        return cls(template, networks, blend, curve)


class Combined(NamedTuple):
    points: np.ndarray
    cues: np.ndarray
    """(parts, 8), each rising with the chance of being right, and in units of about equal worth."""


NO_CUES = np.array([-2.0, -2.0, -2.0, -2.0] * 2)
"""What an empty frame gives."""


def log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log(shares + _LEAST_CHANCE) - np.log(1 - shares + _LEAST_DOUBT)


class Ensemble:
    def __init__(self, networks: Sequence[Network], template: Template) -> None:
        """Both must be in memory."""
        self.template = template
        self._networks = [UNet(network) for network in networks]

    def sightings(
        self, image: np.ndarray, start: Alignment, turning: bool = False, crowd: Crowd | None = None
    ) -> list[Sighting]:
        """One for each network. The first settles the crop; with `turning`, at whichever heading it finds best."""
        first, *others = self._networks
        best = sight(first, image, self.template, start, crowd)
        if turning and best.presence < _SURE_HEADING and len(best.points) > 1:
            turned = (start._replace(factor=start.factor * turn) for turn in _QUARTER_TURNS)
            rival = max(
                (sight(first, image, self.template, one, crowd) for one in turned), key=lambda one: one.presence
            )
            if rival.presence > best.presence + _TURNING_MARGIN:
                best = rival
        fits = self.template.fits(best.points, best.trust)
        for _ in range(_MOST_LOOKS - 1):
            if _is_settled(best.alignment, fits[0]):
                break
            best = sight(first, image, self.template, fits[0], crowd)
            fits = self.template.fits(best.points, best.trust)
        # Every other network looks in a mirror where it can, so that their errors are less alike.
        alignments = itertools.cycle(reversed(fits))
        return [best, *(sight(network, image, self.template, one, crowd) for network, one in zip(others, alignments))]


def _is_settled(before: Alignment, after: Alignment) -> bool:
    moved = max(abs(after.shift - before.shift), abs(after.factor - before.factor))
    return after.flipped == before.flipped and moved < _SETTLED * before.length


def combined(rough: Pose, sightings: Sequence[Sighting], blend: Blend) -> Combined:
    """Each part is the mean of the sightings near its surest one, and is then blended with the rough pose's."""
    points = np.array([one.points for one in sightings])
    shares = np.array([one.shares for one in sightings])
    parts = np.arange(points.shape[1])
    reach = blend.agreement * sightings[-1].alignment.length
    near = np.linalg.norm(points[:, None] - points, axis=-1) < reach
    surest = (near * shares).sum(1).argmax(0)
    weights = near[surest, :, parts].T * shares
    refined = (weights[..., None] * points).sum(0) / weights.sum(0)[:, None]

    distances = np.nan_to_num(np.linalg.norm(refined - rough.points, axis=1), nan=math.inf)
    gaps = distances / reach
    is_one_peak = distances < max(reach, sightings[-1].peak_radius)
    # As a product of experts: the first stage's place wins if the maps give it some support, and it is sure enough.
    seen_logits = np.mean([one.seen_logits for one in sightings], 0)
    support = np.mean([one.shares_at(rough.points) for one in sightings], 0)
    claim = (support + _UNMAPPED_SHARE * rough.scores) * (1 + blend.evidence * rough.scores)
    prefers_rough = ~is_one_peak & np.isfinite(gaps) & (claim > weights.mean(0) * logistic(seen_logits))
    rough_shares = np.where(is_one_peak, blend.share, prefers_rough)
    blended = refined + rough_shares[:, None] * np.nan_to_num(rough.points - refined)

    # One stage's certainty says nothing for the place that the other stage chose.
    rough_odds = log_odds(rough.scores)
    signs = np.column_stack(
        [
            np.where(is_one_peak | prefers_rough, rough_odds, np.minimum(rough_odds, 0)) / 2,
            log_odds(np.where(prefers_rough, support, weights.mean(0))),
            log_odds(logistic(seen_logits)) / 2,
            1 - 1.5 * np.log1p(np.minimum(gaps, 6)),
        ]
    )
    return Combined(blended, np.hstack([signs, np.tile(signs.mean(0), (len(parts), 1))]))


class Refiner:
    def __init__(self, model: RefinerModel) -> None:
        """The model must be in memory."""
        self.model = model
        self.ensemble = Ensemble(model.networks, model.template)

    def sightings(self, image: np.ndarray, rough: Pose) -> list[Sighting]:
        """The rough pose must have some finite point."""
        return self.ensemble.sightings(image, self.model.template.fit(*rough))

    def answer(self, rough: Pose, sightings: Sequence[Sighting]) -> Pose:
        points, cues = combined(rough, sightings, self.model.blend)
        in_view = np.max([logistic(one.seen_logits) for one in sightings], 0)
        scores = probabilities(cues, np.arange(len(points)), self.model.curve)
        return Pose(points, scores * np.minimum(in_view / _IN_VIEW, 1))
