"""Choosing the blend, and calibrating scores, on subjects that neither stage has seen."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record, in_memory
from chainsdask.evaluation.points import NOT_FOUND
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.refiner.architecture import Network
from chainsdask.networks.refiner.inference import Runner, Sighting
from chainsdask.networks.refiner.model import NO_CUES, Blend, Pose, combined, sightings_of
from chainsdask.training.calibration import fit_part_curve, recentred
from chainsdask.training.subjects import Subject, error_losses
from chainsdask.training.tuning import advantage

_BLENDS = [Blend(share, bias) for share in (0.0, 0.3, 0.5, 0.7) for bias in (-6.0, -3.0, 0.0, 3.0)]
# Standard errors by which another blend must beat the usual one, and the first stage alone must beat the blend. The
# second is higher, since the whole refiner does better than its one network that is validated.
_BLEND_MARGIN, _HARM_MARGIN = 1.0, 2.0
# In lengths: the side of the box that covers a part, to show what a covered part looks like.
_COVER_SIDE = 0.2


class HeldOutPoses(NamedTuple):
    subjects: Sequence[Subject]
    rough: Sequence[Pose]
    """The first stage's answers."""
    tolerances: np.ndarray
    """(subjects,) in pixels."""


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerAssessment(Record):
    helps: bool
    blend: Blend
    curve: np.ndarray
    errors: np.ndarray
    """(subjects, parts) in pixels, and NaN where a part has no true place."""
    right: np.ndarray


class _Case(NamedTuple):
    subject: Subject
    rough: Pose
    sightings: list[Sighting]


def assess_refiner(held: HeldOutPoses, network: Network, template: Template) -> RefinerAssessment:
    """The one network that has not seen these subjects stands in for all."""
    template = in_memory(template)
    runners = [Runner(in_memory(network), template)] * 2
    guessed = np.array([np.isfinite(pose.points).any() for pose in held.rough])
    cases, covered_cues = [], []
    for number in np.flatnonzero(guessed).tolist():
        subject, rough = held.subjects[number], held.rough[number]
        image = subject.read()
        cases.append(_Case(subject, rough, sightings_of(image, rough, runners, template)))
        covered_cues.append(_cues_when_covered(image, cases[-1], runners, template))
    truths = np.array([subject.points for subject in held.subjects])

    def errors_of(points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.nan_to_num(points, nan=NOT_FOUND) - truths, axis=-1)

    def blended(blend: Blend) -> np.ndarray:
        points = np.full_like(truths, np.nan)
        points[guessed] = np.reshape([combined(*case[1:], blend).points for case in cases], (-1, *truths.shape[1:]))
        return points

    def losses_of(points: np.ndarray) -> np.ndarray:
        return error_losses(errors_of(points) / held.tolerances[:, None])

    losses = {blend: losses_of(blended(blend)) for blend in _BLENDS}
    best = min(_BLENDS, key=lambda blend: losses[blend].sum())
    blend = best if advantage(losses[best], losses[Blend()]) > _BLEND_MARGIN else Blend()
    rough_losses = losses_of(np.array([pose.points for pose in held.rough]))
    helps = bool(cases) and advantage(rough_losses, losses[blend]) <= _HARM_MARGIN
    errors = errors_of(blended(blend))
    right = errors <= held.tolerances[:, None]
    curve = _curve(cases, covered_cues, right[guessed], blend) if cases else np.zeros((0, 0))
    return RefinerAssessment(helps, blend, curve, errors, right)


def _cues_when_covered(image: np.ndarray, case: _Case, runners: Sequence[Runner], template: Template) -> np.ndarray:
    """(parts, cues) with a box over one part, as if the first stage had not noticed. NaN for the other parts."""
    cues = np.full((len(case.rough.points), len(NO_CUES)), np.nan)
    if not case.subject.visible.any():
        return cues
    rng = np.random.default_rng(case.subject.seed)
    part = rng.choice(np.flatnonzero(case.subject.visible))
    half = _COVER_SIDE / 2 * abs(case.sightings[-1].alignment.factor)
    (left, top), (right, bottom) = np.maximum(case.subject.points[part] + [[-half], [half]], 0).astype(int)
    image = image.copy()
    image[top : bottom + 1, left : right + 1] = image[rng.integers(image.shape[0]), rng.integers(image.shape[1])].copy()
    cues[part] = combined(case.rough, sightings_of(image, case.rough, runners, template), Blend()).cues[part]
    return cues


def _curve(cases: Sequence[_Case], covered_cues: Sequence[np.ndarray], right: np.ndarray, blend: Blend) -> np.ndarray:
    """Any place is wrong for a part that is hidden or covered. An unlabelled one has no say."""
    cues = np.nan_to_num([combined(case.rough, case.sightings, blend).cues for case in cases])
    labelled = np.array([case.subject.labelled for case in cases])
    is_covered = np.isfinite(np.array(covered_cues)[..., 0])
    outcomes = np.vstack([right, np.zeros_like(right)])
    curve = fit_part_curve(np.nan_to_num([*cues, *covered_cues]), outcomes, NO_CUES, np.vstack([labelled, is_covered]))
    _, parts = labelled.nonzero()
    return recentred(curve, cues[labelled], parts, right[labelled])
