"""Adding a refiner to a chains model of parts, if held-out subjects do not show that it harms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.keypoints.validation import Assessment
from chainsdask.core.method import TaskRunner
from chainsdask.networks.refiner.budget import RefinerBudget
from chainsdask.networks.refiner.model import Pose, RefinerModel
from chainsdask.networks.refiner.training import RefinerSetup, train_networks
from chainsdask.networks.refiner.validation import HeldOutPoses, assess_refiner
from chainsdask.training.subjects import Subject, split_subjects


class RefinerRequest(NamedTuple):
    setup: RefinerSetup
    budget: RefinerBudget
    is_demanded: bool
    """Whether the user asked for it outright, so that it stays whatever validation says."""


class Validated(NamedTuple):
    refiner: RefinerModel | None
    errors: np.ndarray
    """(held-out subjects, parts) of the whole model, in pixels."""
    right: np.ndarray


def train_refiner(
    subjects: Sequence[Subject],
    validated_on: Sequence[Subject],
    chains: Assessment,
    tolerance: float,
    request: RefinerRequest,
    runner: TaskRunner,
) -> Validated:
    """`chains` is the first stage's assessment on `validated_on`, which are among the held-out subjects."""
    fitted, held = split_subjects(subjects)
    template, networks = train_networks(fitted, held, request.setup, request.budget, runner)
    rough = [Pose(points, scores) for points, scores in zip(chains.points, chains.scores)]
    tolerances = np.array([tolerance * subject.reference_width for subject in validated_on])
    job = (HeldOutPoses(validated_on, rough, tolerances), networks[0], template)
    (assessment,) = runner.map("validate the refiner", assess_refiner, [job])
    if not len(assessment.curve) or not (assessment.helps or request.is_demanded):
        runner.say("the refiner did worse than the chains alone on frames that were kept aside, so it is left out")
        return Validated(None, chains.errors, chains.right)
    refiner = RefinerModel(template, tuple(networks), assessment.blend, assessment.curve)
    return Validated(refiner, assessment.errors, assessment.right)
