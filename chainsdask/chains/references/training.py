"""Training a part model together with what finds its references."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.objects import training as objects
from chainsdask.chains.objects.detector import ObjectModel
from chainsdask.chains.references.anchors import SURROUND, Anchor
from chainsdask.chains.references.faces import find_faces
from chainsdask.chains.references.finder import AnchorModel, FaceWidths, FinderModel
from chainsdask.core import boxes, poses
from chainsdask.core.catalogue import FACE
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Example, InlineRunner, Method, TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.storable import Record, restore

# A found reference's size is less exact than a labelled one's, so the part model is taught to bear more.
_SIZE_JITTER = 0.15
# Each anchor that is tried costs a miniature detector, trained on so many frames with this budget.
_MOST_ANCHORS_TRIED = 4
_MOST_FRAMES_TRIED = 100
_MINIATURE = {"views": 400, "steps": 400, "rows": 16_000}
# An anchor must be visible this often, against the part that is most often so: without it, an individual is lost.
_LEAST_VISIBILITY = 0.95
_FEWEST_FACES = 8
_FRAMES_PER_TASK = 10
# The least mean score of a face's parts. Higher drops more false faces, and more people who are half hidden.
_FACE_THRESHOLD = 0.3


class Anchored(NamedTuple):
    trained: Trained
    """The part model."""
    finder: FinderModel
    reference: str
    """The one that was given, or the part that was chosen."""


def train_anchored(method: Method, training_set: TrainingSet, reference: str | None, runner: TaskRunner) -> Anchored:
    points = np.array([pose for example in training_set.examples for pose in poses.posed(example.instances)])
    if reference is None:
        reference = _choose_anchor(training_set, points, runner)
        runner.say(
            f"the labels have several individuals in a frame, so each is found from its {reference} (--reference)"
        )
    if reference == FACE and FACE not in training_set.parts:
        anchor, finder = _train_face_finder(training_set, points, runner)
    else:
        anchor, finder = _train_anchor_finder(training_set, reference, points, runner)
    examples = [
        dataclasses.replace(example, references=anchor.references(example)) for example in training_set.examples
    ]
    settings = {"size_jitter": _SIZE_JITTER, **training_set.settings}
    trained = method.train(dataclasses.replace(training_set, examples=examples, settings=settings), runner)
    return Anchored(trained, finder, reference)


def _train_anchor_finder(
    training_set: TrainingSet, part: str, points: np.ndarray, runner: TaskRunner
) -> tuple[Anchor, FinderModel]:
    anchor = Anchor.at(training_set.parts.index(part), points)
    trained = objects.train(anchor.detector_training_set(training_set, points, budget={}), runner)
    runner.say(f"finding the {part}: AP50 {trained.validation.get('ap50', 0):.3f} on held-out frames")
    model = AnchorModel(restore(ObjectModel, trained.model.fields), SURROUND)
    return anchor, FinderModel(model, None, trained.threshold, training_set.has_several)


def _choose_anchor(training_set: TrainingSet, points: np.ndarray, runner: TaskRunner) -> str:
    """Of the parts that are seldom hidden, and most central, the one that a miniature detector finds best."""
    visibility = np.isfinite(points).all(-1).mean(0)
    remoteness = np.nan_to_num(poses.median(poses.distances(points))).sum(1)
    parts = [int(part) for part in np.argsort(remoteness) if visibility[part] >= _LEAST_VISIBILITY * visibility.max()]
    parts = parts[:_MOST_ANCHORS_TRIED]
    few = dataclasses.replace(training_set, examples=evenly(training_set.examples, _MOST_FRAMES_TRIED))
    jobs = [(Anchor.at(part, points).detector_training_set(few, points, _MINIATURE),) for part in parts]
    trials = runner.map("try anchor parts", _try_anchor, jobs)
    return training_set.parts[parts[int(np.argmax([trial.ap50 for trial in trials]))]]


@dataclasses.dataclass(frozen=True)
class _AnchorTrial(Record):
    ap50: float


def _try_anchor(training_set: TrainingSet) -> _AnchorTrial:
    return _AnchorTrial(objects.train(training_set, InlineRunner()).validation.get("ap50", 0))


@dataclasses.dataclass(frozen=True, eq=False)
class _FacesOnPoses(Record):
    faces: np.ndarray
    """(n, 4)"""
    points: np.ndarray
    """(n, parts, 2) the labelled pose that each is on."""


def _faces_on_poses(examples: Sequence[Example], widths: tuple[float, float], parts: int) -> _FacesOnPoses:
    faces = []
    points = []
    for example in examples:
        found = find_faces(example.read(), widths, votes=4)
        labelled = poses.posed(example.instances)
        for pose, face in poses.pair_with_references(labelled, found):
            faces.append(found[face])
            points.append(labelled[pose])
    return _FacesOnPoses(np.reshape(faces, (-1, 4)), np.array(points, float).reshape(-1, parts, 2))


def _train_face_finder(training_set: TrainingSet, points: np.ndarray, runner: TaskRunner) -> tuple[Anchor, FinderModel]:
    """Learn where the detector puts a face on a labelled pose, so that frames whose face it misses still teach."""
    rough = Anchor.at(0, points)
    tasks = batches(evenly(training_set.examples, _MOST_FRAMES_TRIED), _FRAMES_PER_TASK)
    jobs = [(some, rough.width_range(points), len(training_set.parts)) for some in tasks]
    results = runner.map("find faces", _faces_on_poses, jobs)
    faces = np.concatenate([result.faces for result in results])
    if len(faces) < _FEWEST_FACES:
        raise UsageError(
            f"--reference {FACE}: only {len(faces)} labelled people show a face; name a labelled part instead"
        )
    faced = np.concatenate([result.points for result in results])
    face_widths = boxes.widths(faces)
    offsets = (boxes.centres(faces)[:, None] - faced) / face_widths[:, None, None]
    part = int(np.nanargmin(poses.median(np.linalg.norm(offsets, axis=-1))))
    factor = rough.factor * float(poses.median(face_widths / rough.widths(faced)))
    anchor = dataclasses.replace(rough, part=part, factor=factor, shift=tuple(poses.median(offsets[:, part]).tolist()))
    least, most = anchor.width_range(points)
    least_usual, most_usual = anchor.width_range(points, smaller=0.85, larger=1.2)
    widths = FaceWidths(least, least_usual, most_usual, most)
    return anchor, FinderModel(None, widths, _FACE_THRESHOLD, training_set.has_several)
