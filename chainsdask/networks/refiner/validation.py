"""Choosing the blend, and calibrating scores, on subjects that neither stage has seen."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.evaluation.points import NOT_FOUND
from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.refiner.blending import NO_CUE, Answer, Blend, alone, combined
from chainsdask.networks.refiner.ensemble import Ensemble
from chainsdask.networks.refiner.model import Scoring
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


class _Covered(NamedTuple):
    """What the networks see with a box over one part."""

    part: int
    sightings: list[Sighting]


class Case(NamedTuple):
    """Both stages' view of one held-out subject. One with no visible part stands for a false pose."""

    truth: np.ndarray
    """(parts, 2)"""
    labelled: np.ndarray
    tolerance: float
    """In pixels."""
    rough: Pose
    sightings: list[Sighting]
    covered: _Covered | None

    def errors_of(self, points: np.ndarray) -> np.ndarray:
        """(parts,) in pixels, and NaN where a part has no true place."""
        return np.linalg.norm(np.nan_to_num(points, nan=NOT_FOUND) - self.truth, axis=-1)


def case_of(
    subject: Subject, image: np.ndarray, tolerance: float, rough: Pose, sightings: list[Sighting], ensemble: Ensemble
) -> Case:
    covered = None
    if subject.visible.any():
        rng = np.random.default_rng(subject.seed)
        part = rng.choice(np.flatnonzero(subject.visible))
        alignment = sightings[-1].alignment
        half = _COVER_SIDE / 2 * alignment.length
        (left, top), (right, bottom) = np.maximum(subject.points[part] + [[-half], [half]], 0).astype(int)
        painted = image.copy()
        painted[top : bottom + 1, left : right + 1] = image[rng.integers(image.shape[0]), rng.integers(image.shape[1])]
        covered = _Covered(int(part), ensemble.sightings(painted, alignment))
    return Case(subject.points, subject.labelled, tolerance, rough, sightings, covered)


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerFit(Record):
    helps: bool
    scoring: Scoring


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
    everything = [*cases, *strange]
    curve = _curve(everything, lambda rough, sightings: combined(rough, sightings, blend))
    own_curve = _curve(everything, lambda rough, sightings: alone(sightings, blend))
    return RefinerFit(helps, Scoring(blend, curve, own_curve))


def _curve(cases: Sequence[Case], answer_of: Callable[[Pose, Sequence[Sighting]], Answer]) -> np.ndarray:
    """Any place is wrong for a part that is hidden or covered. An unlabelled one has no say."""
    answers = [answer_of(case.rough, case.sightings) for case in cases]
    cues = np.nan_to_num([answer.cues for answer in answers])
    right = np.array([case.errors_of(answer.points) <= case.tolerance for case, answer in zip(cases, answers)])
    labelled = np.array([case.labelled for case in cases])
    covered_cues = np.zeros_like(cues)
    is_covered = np.zeros_like(labelled)
    for number, case in enumerate(cases):
        if case.covered:
            # It is as if the first stage had not noticed.
            covered_cues[number] = np.nan_to_num(answer_of(case.rough, case.covered.sightings).cues)
            is_covered[number, case.covered.part] = True
    outcomes = np.vstack([right, np.zeros_like(right)])
    empty = np.full(cues.shape[-1], NO_CUE)
    curve = fit_part_curve(np.vstack([cues, covered_cues]), outcomes, empty, np.vstack([labelled, is_covered]))
    _, parts = labelled.nonzero()
    return recentred(curve, cues[labelled], parts, right[labelled])
