"""Signs that a candidate is right, from which its score is made."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from chainsdask.chains.keypoints.estimate import NO_LIMB, Estimate, Evidence
from chainsdask.core.storable import Record

_Value = TypeVar("_Value")


class Signs(NamedTuple, Generic[_Value]):
    log_height: _Value
    sharpness: _Value
    log_share: _Value
    """Of all whole poses."""
    part_logit: _Value
    """The highest that a feature near the candidate has for its part."""
    familiarity: _Value
    """Less the mean squared distance from the features near it to their nearest neighbours."""
    limb_logit: _Value


# How much each sign usually varies. Its mean over a pose varies about half as much.
_SPREADS = Signs(log_height=0.65, sharpness=0.13, log_share=0.22, part_logit=2.0, familiarity=0.12, limb_logit=2.5)


@dataclass(frozen=True)
class CueConfig:
    """A candidate has 13 cues: its own six signs, their means over the chosen pose, and its parent's limb logit.

    A scene that misleads the model about one part tends to mislead it about the others.
    """

    units: tuple[float, ...] = (*_SPREADS, *(spread / 2 for spread in _SPREADS), _SPREADS.limb_logit)
    """What each cue is divided by, so that all are of about equal worth."""
    distance: float = 0.6
    """In units: how near to a candidate a feature must be to speak for it."""
    floor: float = -10.0
    """The least that a sign can be, so that one hopeless part does not decide the mean over its pose."""

    def cues(self, evidence: Evidence, estimate: Estimate, parents: list[int]) -> np.ndarray:
        """(parts, candidates, 13)"""
        signs = self._signs(evidence, estimate)
        of_candidates = np.maximum(np.array(signs).transpose(1, 2, 0), self.floor, order="C")
        of_pose = estimate.of_chosen(of_candidates)
        parent_or_self = [part if parent < 0 else parent for part, parent in enumerate(parents)]
        cues = np.empty((*estimate.log_shares.shape, len(self.units)))
        cues[..., : len(signs)] = of_candidates
        cues[..., len(signs) : -1] = of_pose.mean(0)
        cues[..., -1] = Signs(*of_pose.T).limb_logit[parent_or_self, None]
        return cues / self.units

    def _signs(self, evidence: Evidence, estimate: Estimate) -> Signs[np.ndarray]:
        """Each is (parts, candidates)."""
        x, y = estimate.candidates.places.astype(np.float32).transpose(2, 0, 1)
        feature_x, feature_y = np.ascontiguousarray(evidence.positions.T)
        is_near = (x[..., None] - feature_x) ** 2 + (y[..., None] - feature_y) ** 2 < self.distance**2
        part_logits = evidence.logits.T[: len(x), None] if evidence.logits.shape[1] else 0
        to_nearest = evidence.neighbours.squared_distances[:, 0].clip(max=1)
        return Signs(
            log_height=np.log(estimate.candidates.heights + 1e-9),
            sharpness=estimate.sharpness,
            log_share=estimate.log_shares,
            part_logit=np.where(is_near, part_logits, self.floor).max(-1, initial=self.floor),
            # One imagined, wholly unfamiliar feature speaks for a candidate that has none.
            familiarity=-(is_near @ to_nearest + 1) / (is_near.sum(-1) + 1),
            limb_logit=estimate.limb_logits,
        )

    def of_empty_frame(self) -> np.ndarray:
        """(13,): the cues of a lone, faint peak among features that look like nothing known."""
        faint = Signs(
            log_height=self.floor / 2,
            sharpness=0.5,
            log_share=0.0,
            part_logit=self.floor / 2,
            familiarity=-1.0,
            limb_logit=NO_LIMB,
        )
        return np.array([*faint, *faint, faint.limb_logit]) / self.units


@dataclass(frozen=True, eq=False)
class Scorer(Record):
    """From cues to the probability that a part is within tolerance."""

    config: CueConfig
    curve: np.ndarray
    """(parts, 14), for `calibration.probabilities`."""
