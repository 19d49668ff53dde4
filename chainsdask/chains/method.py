"""The chains and star methods: of parts if the labels have keypoints, and otherwise of whole objects."""

from types import ModuleType

from chainsdask.core.method import Detector, TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed


def _training(lesson: TrainingSet) -> ModuleType:
    # Imported late, so that detection does not wait for what only training needs.
    from chainsdask.chains.keypoints import training as of_parts
    from chainsdask.chains.objects import training as of_objects

    return of_parts if lesson.parts else of_objects


def check(lesson: TrainingSet) -> None:
    _training(lesson).check(lesson)


def train(lesson: TrainingSet, runner: TaskRunner) -> Trained:
    return _training(lesson).train(lesson, runner)


def load(model: Packed) -> Detector:
    arrays = model.fields
    if "springs.parents" in arrays:
        from chainsdask.chains.keypoints.detector import PartDetector

        return PartDetector(arrays)
    from chainsdask.chains.objects.detector import ObjectDetector

    return ObjectDetector(arrays)
