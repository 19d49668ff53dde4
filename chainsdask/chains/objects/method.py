"""The chains and star methods for whole objects. Training is imported late, so that detection does not wait for it."""

from chainsdask.chains.objects.detector import ObjectDetector, ObjectModel
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed


def check(training_set: TrainingSet) -> None:
    from chainsdask.chains.objects import training

    training.check(training_set)


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    from chainsdask.chains.objects import training

    return training.train(training_set, runner)


def load(model: Packed) -> ObjectDetector:
    return ObjectDetector(model.unpack(ObjectModel))
