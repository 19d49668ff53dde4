"""Making one answer of the networks' sightings, and of that and the first stage's."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.refiner.sighting import Sighting
from chainsdask.training.calibration import logistic

# The chance that a part is somewhere that its maps rule out, as when the crop misses it.
_UNMAPPED_SHARE = 0.005
# The first keeps the log odds of no chance finite. The second levels off those of a near certainty: a model is surer
# still in frames like its labelled ones, and that says nothing of its being right.
_LEAST_CHANCE, _LEAST_DOUBT = 1e-3, 0.1
# The networks leave no doubt of a part if this much of their maps is at one place, or if it is this surely hidden.
_DECISIVE_SUPPORT, _PLAINLY_HIDDEN = 0.8, 0.2
# Steps from the peaks toward the maps' robust mean. More change little.
_PULLS = 2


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


class Answer(NamedTuple):
    points: np.ndarray
    cues: np.ndarray
    """(parts, 8), or (parts, 4) from the networks alone. Each rises with the chance of being right, and they are in
    units of about equal worth."""


NO_CUE = -2.0
"""What each is in an empty frame."""


def log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log(shares + _LEAST_CHANCE) - np.log(1 - shares + _LEAST_DOUBT)


class Consensus(NamedTuple):
    """What the networks agree on."""

    points: np.ndarray
    """(parts, 2) each the mean of the sightings near its surest one."""
    support: np.ndarray
    """(parts,) the share of all the maps that is there."""
    seen: np.ndarray
    """(parts,) the chance of being in view."""

    @classmethod
    def of(cls, sightings: Sequence[Sighting], blend: Blend) -> "Consensus":
        points = np.array([one.points for one in sightings])
        shares = np.array([one.shares for one in sightings])
        reach = blend.agreement * sightings[-1].alignment.length
        near = ((points[:, None] - points) ** 2).sum(-1) < reach**2
        surest = (near * shares).sum(1).argmax(0)
        weights = near[surest, :, np.arange(len(surest))].T * shares
        totals = weights.sum(0)
        seen_logits = np.array([one.seen_logits for one in sightings]).sum(0) / len(sightings)
        means = (weights[..., None] * points).sum(0) / totals[:, None]
        return cls(means, totals / len(sightings), logistic(seen_logits))

    @property
    def is_in_doubt(self) -> np.ndarray:
        """(parts,)"""
        return (self.support < _DECISIVE_SUPPORT) & (self.seen >= _PLAINLY_HIDDEN)

    @property
    def is_torn(self) -> np.ndarray:
        """(parts,) which are likelier than not to be in view, and likelier than not to be somewhere else."""
        return (self.support < 0.5) & (self.seen > 0.5)


def _robust_means(sightings: Sequence[Sighting], points: np.ndarray) -> np.ndarray:
    """(parts, 2) of all the maps together, near these places. A vague part's peak is anywhere on its map's ridge."""
    for _ in range(_PULLS):
        weights, places = map(np.array, zip(*(one.pull_on(points) for one in sightings)))
        points = (weights[..., None] * places).sum(0) / weights.sum(0)[:, None]
    return points


def alone(sightings: Sequence[Sighting], blend: Blend) -> Answer:
    """The sightings' consensus, with no first stage."""
    refined = Consensus.of(sightings, blend)
    cues = _with_means([log_odds(refined.support), log_odds(refined.seen) / 2])
    return Answer(_robust_means(sightings, refined.points), cues)


def combined(rough: Pose, sightings: Sequence[Sighting], blend: Blend) -> Answer:
    """The sightings' consensus, blended with the rough pose."""
    refined = Consensus.of(sightings, blend)
    points = _robust_means(sightings, refined.points)
    reach = blend.agreement * sightings[-1].alignment.length
    has_place = np.isfinite(rough.points[:, 0])
    steps = np.where(has_place[:, None], rough.points - points, 0)
    distances = np.where(has_place, np.hypot(*steps.T), math.inf)
    is_one_peak = distances < max(reach, sightings[-1].peak_radius)
    # As a product of experts: the first stage's place wins if the maps give it some support, and it is sure enough.
    support = _support_for(rough, sightings)
    claim = (support + _UNMAPPED_SHARE * rough.scores) * (1 + blend.evidence * rough.scores)
    prefers_rough = ~is_one_peak & has_place & (claim > refined.support * refined.seen)
    rough_shares = np.where(is_one_peak, blend.share, prefers_rough)

    # One stage's certainty says nothing for the place that the other stage chose.
    rough_odds = log_odds(rough.scores)
    signs = [
        np.where(is_one_peak | prefers_rough, rough_odds, np.minimum(rough_odds, 0)) / 2,
        log_odds(np.where(prefers_rough, support, refined.support)),
        log_odds(refined.seen) / 2,
        1 - 1.5 * np.log1p(np.minimum(distances / reach, 6)),
    ]
    return Answer(points + rough_shares[:, None] * steps, _with_means(signs))


def claims(rough: Pose, sightings: Sequence[Sighting]) -> np.ndarray:
    """(parts,) each place's own score, times the maps' support for it."""
    return rough.scores * (_support_for(rough, sightings) + _UNMAPPED_SHARE)


def _support_for(rough: Pose, sightings: Sequence[Sighting]) -> np.ndarray:
    """(parts,) the share of all the maps that is at the pose's places."""
    return np.mean([one.shares_at(rough.points) for one in sightings], 0)


def _with_means(signs: Sequence[np.ndarray]) -> np.ndarray:
    """(parts, 2 n): each of n (parts,) signs, and then its mean over the pose."""
    cues = np.array([*signs, *signs]).T
    cues[:, len(signs) :] = cues[:, : len(signs)].sum(0) / len(cues)
    return cues
