"""The chains and star methods for parts. Training is imported late, so that detection does not wait for it."""

from chainsdask.chains.keypoints.detector import KeypointModel, PartDetector
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed


def check(training_set: TrainingSet) -> None:
    from chainsdask.chains.keypoints import training

    training.check(training_set)


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    from chainsdask.chains.keypoints import training

    return training.train(training_set, runner)


def load(model: Packed) -> PartDetector:
    return PartDetector(model.unpack(KeypointModel))
