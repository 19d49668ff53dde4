"""Training a part model together with what finds its references."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.chains.objects import training as objects
from chainsdask.chains.references.faces import find_faces
from chainsdask.core import boxes, poses
from chainsdask.core.catalogue import FACE, method_named
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance
from chainsdask.core.method import Bundle, Example, InlineRunner, TaskRunner, Trained, TrainingSet, under
from chainsdask.core.sequences import batches, evenly

# A person's longest span between parts is about this many face widths. Other subjects' units are made to match.
_UNITS_ACROSS = 3.7
_SURROUND = 2.0
_SMALLER, _LARGER = 0.55, 1.75
_SIZE_JITTER = 0.15
_MOST_ANCHORS_TRIED, _MOST_FRAMES_TRIED = 4, 100
_MINIATURE = {"views": 400, "steps": 400, "rows": 16_000}
_FEWEST_FACES = 8
_FACE_THRESHOLD = 0.3


def train_anchored(lesson: TrainingSet, reference: str | None, runner: TaskRunner) -> tuple[Trained, Bundle, str]:
    """The part model, its finder's arrays, and the reference: the one given, or a part that is chosen."""
    points = np.array([pose for example in lesson.examples for pose in poses.posed(example.instances)])
    several = any(len(poses.posed(example.instances)) > 1 for example in lesson.examples)
    if reference is None:
        reference = _choose_anchor(lesson, points, runner)
        runner.say(
            f"the labels have several individuals in a frame, so each is found from its {reference} (--reference)"
        )
    if reference == FACE and FACE not in lesson.parts:
        anchor, finder = _face_anchor(lesson, points, runner)
    else:
        anchor = _Anchor.at(lesson.parts.index(reference), points)
        found = objects.train(anchor.lesson(lesson, points, {}), runner)
        runner.say(f"finding the {reference}: AP50 {found.validation.get('ap50', 0):.3f} on held-out frames")
        finder = under("anchor", found.model.fields) | {"threshold": found.threshold, "surround": _SURROUND}
    examples = [dataclasses.replace(example, references=anchor.references(example)) for example in lesson.examples]
    settings = {"size_jitter": _SIZE_JITTER} | dict(lesson.settings)
    trained = method_named(lesson.method).train(
        dataclasses.replace(lesson, examples=examples, settings=settings), runner
    )
    return trained, finder | {"several": several}, reference


@dataclasses.dataclass(frozen=True)
class _Anchor:
    """Reference boxes from labels: `shift` widths from a part, and `factor` times a `pair`'s distance wide."""

    part: int
    pair: tuple[int, int]
    usual: float
    factor: float
    shift: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def at(cls, part: int, points: np.ndarray) -> "_Anchor":
        if (pair := poses.steadiest_pair(points)) is None:
            raise UsageError(
                "a reference that the model finds needs two parts labelled together, to measure its size by"
            )
        lengths = poses.median(poses.distances(points))
        return cls(part, pair, float(lengths[pair]), float(np.nanmax(lengths) / _UNITS_ACROSS / lengths[pair]))

    def boxes_for(self, points: np.ndarray) -> np.ndarray:
        """One for each of (n, parts, 2) poses; NaN where the part is hidden."""
        lengths = np.linalg.norm(points[:, self.pair[0]] - points[:, self.pair[1]], axis=1)
        widths = self.factor * np.where(lengths > self.usual / 8, lengths, self.usual)[:, None]
        return boxes.around(points[:, self.part] + widths * self.shift, widths * np.ones(2))

    def references(self, example: Example) -> np.ndarray:
        found = self.boxes_for(np.array(own)) if (own := poses.posed(example.instances)) else np.zeros((0, 4))
        return found[np.isfinite(found[:, 0])]

    def widths(self, points: np.ndarray, smaller: float = _SMALLER, larger: float = _LARGER) -> tuple[float, float]:
        least, most = np.quantile(self.boxes_for(points)[:, 2], [0.1, 0.9])
        return float(least * smaller), float(most * larger)

    def lesson(self, lesson: TrainingSet, points: np.ndarray, effort: dict[str, Any]) -> TrainingSet:
        """For an object detector of the part with its surroundings, which show its scale."""
        examples = []
        for example in lesson.examples:
            found = self.references(example)
            wider = boxes.around(boxes.centres(found), found[:, 2:] * _SURROUND)
            examples.append(
                dataclasses.replace(example, instances=[Instance("anchor", tuple(box)) for box in wider.tolist()])
            )
        order, (least, most) = lesson.mirror_order, self.widths(points)
        settings = {
            "span": _SURROUND,
            "context": 1,
            "colour": True,
            "clipped": False,
            "least_size": max(least * _SURROUND, 4),
            "most_size": max(most * _SURROUND, 4),
            "mirror": order is not None and order[self.part] == self.part,
            "rotation": 180 if poses.turns_freely(poses.centred(points)) else 10,
        }
        own = {name: lesson.settings[name] for name in _MINIATURE if name in lesson.settings}
        return TrainingSet(examples, [], ["anchor"], "star", None, settings | own | effort)


def _choose_anchor(lesson: TrainingSet, points: np.ndarray, runner: TaskRunner) -> str:
    """Of the parts that are seldom hidden, and most central, the one that a miniature detector finds best."""
    seen = np.isfinite(points[..., 0]).mean(0)
    central = np.argsort(np.nan_to_num(poses.median(poses.distances(points))).sum(1))
    parts = [int(part) for part in central if seen[part] >= 0.95 * seen.max()][:_MOST_ANCHORS_TRIED]
    few = dataclasses.replace(lesson, examples=evenly(lesson.examples, _MOST_FRAMES_TRIED))
    trials = runner.map(
        "try anchor parts", _try_anchor, [(_Anchor.at(part, points).lesson(few, points, _MINIATURE),) for part in parts]
    )
    return lesson.parts[parts[int(np.argmax([trial["ap50"] for trial in trials]))]]


def _try_anchor(lesson: TrainingSet) -> Bundle:
    return {"ap50": objects.train(lesson, InlineRunner()).validation.get("ap50", 0)}


def _faces_on_poses(examples: Sequence[Example], widths: tuple[float, float]) -> Bundle:
    faces, points = [], []
    for example in examples:
        found, own = find_faces(example.read(), widths, votes=4), poses.posed(example.instances)
        for i, j in poses.pair_with_references(own, found):
            faces.append(found[j].tolist())
            points.append(own[i])
    return {"faces": faces, "points": np.array(points, float)}


def _face_anchor(lesson: TrainingSet, points: np.ndarray, runner: TaskRunner) -> tuple[_Anchor, dict[str, Any]]:
    """Learn where the detector puts a face on a labelled pose, so that frames whose face it misses still teach."""
    rough = _Anchor.at(0, points)
    jobs = [(some, rough.widths(points)) for some in batches(evenly(lesson.examples, _MOST_FRAMES_TRIED), 10)]
    results = [result for result in runner.map("find faces", _faces_on_poses, jobs) if result["faces"]]
    faces = np.reshape([face for result in results for face in result["faces"]], (-1, 4))
    if len(faces) < _FEWEST_FACES:
        raise UsageError(
            f"--reference {FACE}: only {len(faces)} labelled people show a face; name a labelled part instead"
        )
    faced = np.concatenate([result["points"] for result in results])
    offsets = (boxes.centres(faces)[:, None] - faced) / faces[:, None, 2:3]
    part = int(np.nanargmin(poses.median(np.linalg.norm(offsets, axis=-1))))
    factor = rough.factor * float(poses.median(faces[:, 2] / rough.boxes_for(faced)[:, 2]))
    anchor = dataclasses.replace(rough, part=part, factor=factor, shift=tuple(poses.median(offsets[:, part]).tolist()))
    (least, most), (low, high) = anchor.widths(points), anchor.widths(points, 0.85, 1.2)
    return anchor, {"widths": [least, low, high, most], "threshold": _FACE_THRESHOLD}
