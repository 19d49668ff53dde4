"""Choosing the blend, and calibrating scores, on subjects that neither stage has seen."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.evaluation.points import NOT_FOUND
from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.refiner.model import NO_CUES, Blend, Ensemble, combined
from chainsdask.networks.refiner.sighting import Sighting
from chainsdask.training.calibration import fit_part_curve, recentred
from chainsdask.training.subjects import Subject, error_losses
from chainsdask.training.tuning import advantage

# The first stage's shares that are tried, and the factors of its usual evidence.
_SHARES, _EVIDENCE_FACTORS = (0.0, 0.3, 0.5, 0.7), (0.1, 1.0, 10.0)
# Standard errors by which another blend must beat the usual one, and the first stage alone must beat the blend. Both
# are high: other blends have eleven tries, and the whole refiner does better than its one network that is validated.
_BLEND_MARGIN, _HARM_MARGIN = 2.5, 2.0
MOST_STRANGE = 48
"""More strange cases fit the scores more surely, and each takes a whole detection."""
# In lengths: the side of the box that covers a part, to show what a covered part looks like.
_COVER_SIDE = 0.2


class Case(NamedTuple):
    """Both stages' view of one held-out subject. One with no visible part stands for a false pose."""

    truth: np.ndarray
    """(parts, 2)"""
    labelled: np.ndarray
    tolerance: float
    """In pixels."""
    rough: Pose
    sightings: list[Sighting]
    covered_cues: np.ndarray
    """(parts, cues) with a box over one part, as if the first stage had not noticed. NaN for the other parts."""

    def errors_of(self, points: np.ndarray) -> np.ndarray:
        """(parts,) in pixels, and NaN where a part has no true place."""
        return np.linalg.norm(np.nan_to_num(points, nan=NOT_FOUND) - self.truth, axis=-1)


def case_of(
    subject: Subject, image: np.ndarray, tolerance: float, rough: Pose, sightings: list[Sighting], ensemble: Ensemble
) -> Case:
    cues = np.full((len(rough.points), len(NO_CUES)), np.nan)
    if subject.visible.any():
        rng = np.random.default_rng(subject.seed)
        part = rng.choice(np.flatnonzero(subject.visible))
        alignment = sightings[-1].alignment
        half = _COVER_SIDE / 2 * alignment.length
        (left, top), (right, bottom) = np.maximum(subject.points[part] + [[-half], [half]], 0).astype(int)
        covered = image.copy()
        covered[top : bottom + 1, left : right + 1] = image[rng.integers(image.shape[0]), rng.integers(image.shape[1])]
        cues[part] = combined(rough, ensemble.sightings(covered, alignment), Blend()).cues[part]
    return Case(subject.points, subject.labelled, tolerance, rough, sightings, cues)


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerFit(Record):
    helps: bool
    blend: Blend
    curve: np.ndarray


def fit_refiner(cases: Sequence[Case], usual: Blend, strange: Sequence[Case] = ()) -> RefinerFit:
    """There must be some cases. The `strange` ones stand for new recordings, and have a say only in the scores."""
    blends = [Blend(share, factor * usual.evidence) for share in _SHARES for factor in _EVIDENCE_FACTORS]

    def relative_errors(poses: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([case.errors_of(points) / case.tolerance for case, points in zip(cases, poses)])

    errors = {
        blend: relative_errors([combined(case.rough, case.sightings, blend).points for case in cases])
        for blend in blends
    }
    losses = {blend: error_losses(errors[blend]) for blend in blends}
    best = min(blends, key=lambda blend: losses[blend].sum())
    blend = best if advantage(losses[best], losses[usual]) > _BLEND_MARGIN else usual
    rough_losses = error_losses(relative_errors([case.rough.points for case in cases]))
    helps = bool(advantage(rough_losses, losses[blend]) <= _HARM_MARGIN)
    return RefinerFit(helps, blend, _curve([*cases, *strange], blend))


def _curve(cases: Sequence[Case], blend: Blend) -> np.ndarray:
    """Any place is wrong for a part that is hidden or covered. An unlabelled one has no say."""
    answers = [combined(case.rough, case.sightings, blend) for case in cases]
    cues = np.nan_to_num([answer.cues for answer in answers])
    right = np.array([case.errors_of(answer.points) <= case.tolerance for case, answer in zip(cases, answers)])
    covered_cues = np.array([case.covered_cues for case in cases])
    labelled = np.array([case.labelled for case in cases])
    counted = np.vstack([labelled, np.isfinite(covered_cues[..., 0])])
    outcomes = np.vstack([right, np.zeros_like(right)])
    curve = fit_part_curve(np.nan_to_num([*cues, *covered_cues]), outcomes, NO_CUES, counted)
    _, parts = labelled.nonzero()
    return recentred(curve, cues[labelled], parts, right[labelled])
