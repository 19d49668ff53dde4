"""Running a whole model of several individuals on frames that it has not seen, to fit its scores and its threshold."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.chains.individuals.detector import IndividualsDetector
from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.rows import chosen_pose
from chainsdask.core.method import Scan
from chainsdask.core.storable import Record, in_memory
from chainsdask.evaluation.points import NOT_FOUND
from chainsdask.networks.refiner.model import Refiner
from chainsdask.networks.refiner.validation import MOST_STRANGE, Case, RefinerFit, case_of, fit_refiner
from chainsdask.training.strangeness import estranged
from chainsdask.training.subjects import Subject

# The first stands unless another makes fewer mistakes, by more than this many.
_THRESHOLDS, _MISTAKES_BY_CHANCE = (0.4, 0.25, 0.55, 0.15, 0.7), 1
# In lengths. A pose is an individual's if its parts are this far off on average, with none counted as further than
# the second.
_PAIRED, _MOST_COUNTED = 0.35, 0.5
# In lengths: a pose this near the border may be of an animal that the labeller left out, so it is not called false.
_BORDER_BAND = 0.35


@dataclasses.dataclass(frozen=True, eq=False)
class IndividualsAssessment(Record):
    refiner: RefinerFit | None
    threshold: float
    errors: np.ndarray
    """(individuals that were found, parts) in pixels, and NaN where a part has no true place."""
    right: np.ndarray
    missed: int
    extra: int


class _Frame(NamedTuple):
    subjects: Sequence[Subject]
    shape: tuple[int, ...]
    proposals: list[Proposal]


class _Pairing(NamedTuple):
    pairs: list[tuple[Subject, Proposal]]
    false: list[Proposal]
    missed: int


def assess_individuals(frames: Sequence[Sequence[Subject]], twin: KeypointModel) -> IndividualsAssessment:
    """Each of `frames` is its subjects. The twin's refiner, if it has one, has only a first guess at its scores."""
    detector = IndividualsDetector(in_memory(twin))
    seen = []
    cases: list[Case] = []
    strange: list[Case] = []
    for subjects in frames:
        image = subjects[0].read()
        seen.append(_Frame(subjects, image.shape, detector.proposals(image, Scan())))
        if detector.refiner:
            plain = _cases(seen[-1], image, detector, detector.refiner)
            cases += plain
            if plain and len(strange) < MOST_STRANGE:
                copies = estranged(subjects, image, plain[0].tolerance)
                picture = copies[0].read()
                frame = _Frame(copies, picture.shape, detector.proposals(picture, Scan()))
                strange += _cases(frame, picture, detector, detector.refiner)

    fit = None
    if cases and detector.refiner:
        fit = fit_refiner(cases, detector.refiner.model.scoring.blend, strange)
        detector.refiner = Refiner(dataclasses.replace(detector.refiner.model, scoring=fit.scoring))
        seen = [frame._replace(proposals=_rescored(frame.proposals, detector.refiner)) for frame in seen]

    pairings = {
        threshold: [_paired(frame, detector.solved(frame.proposals, threshold)) for frame in seen]
        for threshold in _THRESHOLDS
    }
    mistakes = {threshold: sum(one.missed + len(one.false) for one in pairings[threshold]) for threshold in pairings}
    threshold = next(one for one in _THRESHOLDS if mistakes[one] <= min(mistakes.values()) + _MISTAKES_BY_CHANCE)
    pairs = [pair for pairing in pairings[threshold] for pair in pairing.pairs]
    shape = (len(pairs), len(frames[0][0].points))
    errors = np.reshape([_errors(subject, proposal) for subject, proposal in pairs], shape)
    tolerances = np.reshape([proposal.rows["tolerance"][:, 0] for _, proposal in pairs], shape)
    missed = sum(pairing.missed for pairing in pairings[threshold])
    return IndividualsAssessment(fit, threshold, errors, errors <= tolerances, missed, mistakes[threshold] - missed)


def _rescored(proposals: Sequence[Proposal], refiner: Refiner) -> list[Proposal]:
    return [Proposal.of(one.centre_score, one.alignment, one.chain_rows, one.sightings, refiner) for one in proposals]


def _errors(subject: Subject, proposal: Proposal) -> np.ndarray:
    return np.linalg.norm(np.nan_to_num(proposal.pose.points, nan=NOT_FOUND) - subject.points, axis=1)


def _cases(frame: _Frame, image: np.ndarray, detector: IndividualsDetector, refiner: Refiner) -> list[Case]:
    pairing = _paired(frame, detector.solved(frame.proposals, threshold=0))
    nobody = dataclasses.replace(frame.subjects[0], points=np.full_like(frame.subjects[0].points, np.nan))
    cases = []
    for subject, one in [*pairing.pairs, *((nobody, one) for one in pairing.false)]:
        tolerance = float(one.rows["tolerance"][0, 0])
        cases.append(case_of(subject, image, tolerance, chosen_pose(one.chain_rows), one.sightings, refiner.ensemble))
    return cases


def _paired(frame: _Frame, found: Sequence[Proposal]) -> _Pairing:
    costs = np.reshape(
        [
            np.nanmean(np.minimum(_errors(subject, proposal) / proposal.alignment.length, _MOST_COUNTED))
            for subject in frame.subjects
            for proposal in found
        ],
        (len(frame.subjects), len(found)),
    )
    numbers = [(i, j) for i, j in zip(*linear_sum_assignment(costs)) if costs[i, j] < _PAIRED]
    taken = {j for _, j in numbers}
    false = [one for j, one in enumerate(found) if j not in taken and one.distance_inside(frame.shape) >= _BORDER_BAND]
    return _Pairing([(frame.subjects[i], found[j]) for i, j in numbers], false, len(frame.subjects) - len(numbers))
