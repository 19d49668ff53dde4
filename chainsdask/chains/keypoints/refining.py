"""What the networks of a model of parts are to learn; and adding its refiner, unless held-out subjects show harm."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.keypoints.chain_training import TrainedChains
from chainsdask.chains.keypoints.detector import PartDetector
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.rows import chosen_pose
from chainsdask.core import poses
from chainsdask.core.method import TaskRunner, TrainingSet
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change, fields_among
from chainsdask.core.storable import Record, in_memory
from chainsdask.networks.refiner.alignment import Pose, Template
from chainsdask.networks.refiner.blending import Blend, combined
from chainsdask.networks.refiner.ensemble import Ensemble
from chainsdask.networks.refiner.model import RefinerModel
from chainsdask.networks.refiner.validation import MOST_STRANGE, Case, RefinerFit, case_of, fit_refiner
from chainsdask.networks.training import NetworkSetup
from chainsdask.networks.unet.architecture import Network
from chainsdask.training.crops import CropConfig
from chainsdask.training.strangeness import estranged
from chainsdask.training.subjects import Subject, placed

# A pose of one part counts as this many units long, so that its crop shows its surroundings.
_LEAST_POSE_UNITS = 2.0
# In pixels: so does a pose of one of several individuals, whose frame says nothing of its size, and no pose is shorter.
_LEAST_POSE_PIXELS = 12.0


def network_setup(
    subjects: Sequence[Subject], guess: CropConfig, given: Change, training_set: TrainingSet
) -> NetworkSetup:
    """It goes by the labels and the user's settings. What miniature chains prefer says nothing of a network."""
    subjects = [subject for subject in subjects if subject.visible.any()]
    config = dataclasses.replace(guess, **fields_among(CropConfig, given))
    searches = subjects[0].reference is None
    has_several = searches and training_set.has_several
    least_length = _LEAST_POSE_UNITS * config.scale * float(np.median([one.reference_width for one in subjects]))
    if has_several:
        least_length = _LEAST_POSE_PIXELS if len(training_set.parts) > 1 else _LEAST_POSE_UNITS * guess.scale
    mirror = config.mirror if "mirror" in given else config.mirror or _symmetry(subjects, training_set.mirror_order)
    return NetworkSetup(config.rotation > 90, mirror, least_length, searches, has_several)


def _symmetry(subjects: Sequence[Subject], order: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """The order, if sides swap in it and a mirrored pose can be turned to look labelled.

    So it is for an animal that is seen from above, even if every label faces one way.
    """
    if order is None or order == tuple(range(len(order))):
        return None
    groups = np.array([subject.group for subject in subjects])
    return order if poses.looks_right_mirrored(placed(subjects), groups, order, free=True) else None


class Validated(NamedTuple):
    model: KeypointModel
    errors: np.ndarray
    """(held-out subjects, parts) in pixels."""
    right: np.ndarray


def with_refiner(
    chains: TrainedChains,
    networks: Sequence[Network],
    template: Template,
    usual: Blend,
    is_demanded: bool,
    runner: TaskRunner,
) -> Validated:
    """A refiner that the user has demanded stays, whatever validation says."""
    first = chains.assessment
    rough = [Pose(points, scores) for points, scores in zip(first.points, first.scores)]
    job = (chains.held, rough, chains.twin, networks[0], template, usual)
    (assessment,) = runner.map("validate the refiner", _assess, [job])
    fit = assessment.fit
    if fit is None or not (fit.helps or is_demanded):
        runner.say("the refiner did worse than the chains alone on frames that were kept aside, so it is left out")
        return Validated(chains.model, first.errors, first.right)
    model = dataclasses.replace(chains.model, refiner=RefinerModel(template, tuple(networks), fit.scoring))
    errors = np.where(np.isfinite(first.points).any((1, 2))[:, None], assessment.errors, first.errors)
    tolerances = np.array([model.tolerance * subject.reference_width for subject in chains.held])
    return Validated(model, errors, errors <= tolerances[:, None])


@dataclasses.dataclass(frozen=True, eq=False)
class _Assessment(Record):
    fit: RefinerFit | None
    """None if the chains had no guess for any subject."""
    errors: np.ndarray
    """(subjects, parts) in pixels, for those that they had a guess for."""


def _assess(
    subjects: Sequence[Subject],
    rough: Sequence[Pose],
    twin: KeypointModel,
    network: Network,
    template: Template,
    usual: Blend,
) -> _Assessment:
    """The one network that has not seen these subjects stands in for all."""
    ensemble = Ensemble([in_memory(network)] * 2, in_memory(template))

    def case_for(subject: Subject, pose: Pose) -> Case | None:
        if np.isnan(pose.points).all():
            return None
        image = subject.read()
        sightings = ensemble.sightings(image, ensemble.template.fit(*pose))
        return case_of(subject, image, twin.tolerance * subject.reference_width, pose, sightings, ensemble)

    cases = {number: case for number, case in enumerate(map(case_for, subjects, rough)) if case}
    errors = np.full((len(subjects), len(template.flip_order)), np.nan)
    if not cases:
        return _Assessment(None, errors)
    chains = PartDetector(in_memory(twin))
    strange = []
    for number in evenly(list(cases), MOST_STRANGE):
        (copy,) = estranged([subjects[number]], subjects[number].read(), cases[number].tolerance)
        if case := case_for(copy, chosen_pose(chains.chain_rows(copy.read(), copy.reference, 1))):
            strange.append(case)
    fit = fit_refiner(list(cases.values()), usual, strange)
    for number, case in cases.items():
        errors[number] = case.errors_of(combined(case.rough, case.sightings, fit.scoring.blend).points)
    return _Assessment(fit, errors)
