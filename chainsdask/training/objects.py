"""What every detector of whole objects does alike: its range of sizes, its final boxes, and its validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Example
from chainsdask.core.storable import Record
from chainsdask.evaluation import ranking
from chainsdask.evaluation.frames import match_objects
from chainsdask.evaluation.ranking import Ranked, class_summary
from chainsdask.training.calibration import fit_curve, probabilities
from chainsdask.training.splits import split_groups

UNCALIBRATED = np.zeros((0, 2))
"""The curve of a model in training, which gives raw scores but no probabilities."""
IGNORED = -1
"""The label of a crowd, a difficult object or one of another class. It is neither an example nor background."""
# The search reaches this many times below the labelled sizes, and above them. Each factor costs a level or two of the
# pyramid, and those for small objects are the largest.
_SMALLER, _LARGER = 1.7, 3
# Objects much smaller than this have too few pixels to be worth those levels, so there the search reaches less far.
_SMALL, _SLIGHTLY_SMALLER = 36.0, 1.15
# The share of labelled boxes that may be slips of the hand, and so do not set the least size.
_SLIPS = 0.02
# A box that covers more than this of its image shows no surroundings.
_FILLS_IMAGE = 0.9
# Labels stop at the border if fewer than the first share of the boxes have less than the second inside their image.
_RARELY, _WHOLLY_INSIDE = 0.002, 0.95
# A few held-out frames can put the best threshold anywhere. Beyond these, it would keep noise or drop good detections.
_THRESHOLD_RANGE = (0.05, 0.6)


class LabelledBoxes(NamedTuple):
    boxes: np.ndarray
    """(n, 4)"""
    labels: np.ndarray
    """(n,) each one's class, or `IGNORED`."""

    def usable(self) -> "LabelledBoxes":
        kept = self.labels != IGNORED
        return LabelledBoxes(self.boxes[kept], self.labels[kept])

    def of_class(self, label: int) -> np.ndarray:
        return self.boxes[self.labels == label]


def boxes_in(example: Example, classes: Sequence[str]) -> LabelledBoxes:
    found = []
    labels = []
    for instance in example.instances:
        if instance.box is None:
            continue
        _, _, width, height = instance.box
        if width > 0 and height > 0:
            is_ignored = instance.crowd or instance.difficult or instance.name not in classes
            found.append(instance.box)
            labels.append(IGNORED if is_ignored else classes.index(instance.name))
    return LabelledBoxes(np.reshape(found, (-1, 4)), np.array(labels, int))


def usable_boxes(examples: Sequence[Example], classes: Sequence[str]) -> np.ndarray:
    """(n, 4) from all the examples."""
    return np.vstack([np.zeros((0, 4)), *(boxes_in(example, classes).usable().boxes for example in examples)])


def split_boxed(examples: Sequence[Example], classes: Sequence[str]) -> tuple[list[Example], list[Example]]:
    """The examples to fit on and to validate on, each with some of the objects and some of the empty images."""
    has_boxes = [len(usable_boxes([example], classes)) > 0 for example in examples]
    fitted, held = split_groups([example for example, boxed in zip(examples, has_boxes) if boxed])
    if not fitted:
        raise UsageError("too few frames have usable boxes to learn from and validate on; label at least 10")
    empty_fitted, empty_held = split_groups([example for example, boxed in zip(examples, has_boxes) if not boxed])
    return fitted + empty_fitted, held + empty_held


def is_cropped(examples: Sequence[Example], classes: Sequence[str]) -> bool:
    """Whether the boxes mostly fill their images, and so show no surroundings to learn from."""
    filled_shares = []
    for example in examples:
        areas = boxes.areas(usable_boxes([example], classes))
        if len(areas):
            filled_shares.append(areas.max() / np.prod(example.shape))
    return bool(np.median(filled_shares) > _FILLS_IMAGE)


def is_clipped(examples: Sequence[Example], classes: Sequence[str]) -> bool:
    """Whether the labels' boxes stop at the image's border. Crops cannot say, and their objects are whole."""
    shares_inside = []
    for example in examples:
        found = usable_boxes([example], classes)
        shares_inside.append(boxes.areas(boxes.clipped(found, example.shape)) / boxes.areas(found))
    overhanging = np.concatenate(shares_inside) < _WHOLLY_INSIDE
    return bool(overhanging.mean() < _RARELY) and not is_cropped(examples, classes)


def size_range(labelled: np.ndarray) -> tuple[float, float]:
    """The sizes to search: those of the (n, 4) labelled boxes, with a wide margin."""
    smallest, largest = np.quantile(boxes.sizes(labelled), [_SLIPS, 1])
    least = max(smallest / _SMALLER, min(smallest / _SLIGHTLY_SMALLER, _SMALL))
    return round(float(least), 1), round(float(_LARGER * largest), 1)


def scored(rows: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """The same rows, with each raw score turned into the probability of being right."""
    rows["score"] = probabilities(rows["score"][:, None].astype(float), rows["label"], curve)
    return rows


@dataclass(frozen=True)
class HeldOutMatches(Record):
    """How the n detections in some held-out frames matched the labels."""

    raw_scores: np.ndarray
    """(n,)"""
    outcomes: np.ndarray
    """(overlaps, n), as in `Ranked`."""
    labels: np.ndarray
    """(n,) the class of each detection."""
    object_counts: np.ndarray
    """(classes,) how many labelled objects there were."""


@dataclass(frozen=True)
class Calibration(Record):
    """What held-out frames say of a detector."""

    validation: dict[str, Any]
    """The figures that `train` reports."""
    curve: np.ndarray
    """(classes, 2) from a raw score to a probability."""
    threshold: float
    """The least score to keep for the best F1."""


def held_out_matches(
    examples: Sequence[Example], classes: Sequence[str], found: Sequence[np.ndarray]
) -> HeldOutMatches:
    """Match the rows `found` in each example, whose scores are raw, to that example's boxes."""
    frames = [match_objects(rows, example.instances, classes) for rows, example in zip(found, examples)]
    rankings = [ranked for frame in frames for ranked in frame]
    labels = [np.full(len(ranked.scores), label) for frame in frames for label, ranked in enumerate(frame)]
    return HeldOutMatches(
        raw_scores=np.concatenate([ranked.scores for ranked in rankings]).astype(float),
        outcomes=np.hstack([ranked.outcomes for ranked in rankings]),
        labels=np.concatenate(labels),
        object_counts=np.sum([[ranked.objects for ranked in frame] for frame in frames], axis=0),
    )


def calibrate(matches: Sequence[HeldOutMatches], classes: Sequence[str]) -> Calibration:
    """Fit the curve from raw scores to probabilities, choose a threshold, and measure average precision."""
    raw_scores = np.concatenate([match.raw_scores for match in matches])
    labels = np.concatenate([match.labels for match in matches])
    outcomes = np.hstack([match.outcomes for match in matches])
    object_counts = np.sum([match.object_counts for match in matches], axis=0)

    at_loosest_overlap = outcomes[0]
    counted = at_loosest_overlap != ranking.IGNORED
    right = at_loosest_overlap == ranking.HIT
    curve = fit_curve(raw_scores[counted, None], labels[counted], right[counted], len(classes))
    scores = probabilities(raw_scores[:, None], labels, curve)
    rankings = [
        Ranked(scores[labels == label], outcomes[:, labels == label], int(count))
        for label, count in enumerate(object_counts)
    ]
    threshold = _best_threshold(scores[counted], right[counted], int(np.sum(object_counts)))
    return Calibration(dict(class_summary(classes, [rankings])), curve, threshold)


def _best_threshold(scores: np.ndarray, right: np.ndarray, object_count: int) -> float:
    """The threshold on (n,) scores that maximises F1 = 2 hits / (detections kept + objects)."""
    if not len(scores):
        return 0.5
    order = np.argsort(-scores, kind="stable")
    half_f1 = np.cumsum(right[order]) / (np.arange(1, len(order) + 1) + object_count)
    last_kept = half_f1.argmax()
    # Halfway to the next detection, since the last one kept may be far surer than a new image's.
    halfway = np.append(scores[order], 0)[last_kept : last_kept + 2].mean()
    return float(np.clip(halfway, *_THRESHOLD_RANGE))
