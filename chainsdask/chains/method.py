"""The chains and star methods: of parts if the labels have keypoints, and otherwise of whole objects."""

from types import ModuleType

from chainsdask.method import Bundle, Detector, Lesson, Trained, Workshop


def _training(lesson: Lesson) -> ModuleType:
    # Imported late, so that detection does not wait for what only training needs.
    from chainsdask.chains.objects import training as of_objects
    from chainsdask.chains.parts import training as of_parts

    return of_parts if lesson.parts else of_objects


def check(lesson: Lesson) -> None:
    _training(lesson).check(lesson)


def train(lesson: Lesson, workshop: Workshop) -> Trained:
    return _training(lesson).train(lesson, workshop)


def load(arrays: Bundle) -> Detector:
    if "springs.parents" in arrays:
        from chainsdask.chains.parts.detector import PartDetector

        return PartDetector(arrays)
    from chainsdask.chains.objects.detector import ObjectDetector

    return ObjectDetector(arrays)
