"""The chains and star methods for parts. Training is imported late, so that detection does not wait for it."""

from chainsdask.chains.individuals.detector import IndividualsDetector
from chainsdask.chains.keypoints import settings
from chainsdask.chains.keypoints.detector import PartDetector
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed


def check(training_set: TrainingSet) -> None:
    settings.check(training_set)


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    from chainsdask.chains.individuals import training as of_several
    from chainsdask.chains.keypoints import training as of_one

    return (of_several if training_set.needs_anchor else of_one).train(training_set, runner)


def load(model: Packed) -> PartDetector:
    unpacked = model.unpack(KeypointModel)
    return IndividualsDetector(unpacked) if unpacked.finder else PartDetector(unpacked)
