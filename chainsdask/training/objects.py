"""What every detector of whole objects does alike: its range of sizes, its final boxes, and its validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle, Example
from chainsdask.core.storable import Record
from chainsdask.evaluation.frames import match_objects
from chainsdask.evaluation.ranking import Ranked, class_summary
from chainsdask.training.calibration import fit_curve, probabilities
from chainsdask.training.splits import split_groups

UNCALIBRATED = np.zeros((0, 2))
"""The curve of a model in training, which gives merits but no scores."""
# Objects much smaller than this have too few pixels to be worth the levels that they would cost.
_SMALL = 36.0
# A few held-out frames can put the best threshold anywhere. Beyond these, it would keep noise or drop good detections.
_THRESHOLD_RANGE = (0.05, 0.6)


def boxes_in(example: Example, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The example's (n, 4) boxes, and the class of each: -1 for a crowd or a difficult one, which is no example."""
    boxed = [one for one in example.instances if one.box is not None and min(one.box[2:]) > 0]
    kinds = [-1 if one.crowd or one.difficult or one.name not in classes else classes.index(one.name) for one in boxed]
    return np.reshape([one.box for one in boxed], (-1, 4)), np.array(kinds, int)


def usable_boxes(examples: Sequence[Example], classes: Sequence[str]) -> np.ndarray:
    return np.vstack(
        [np.zeros((0, 4)), *(found[kinds >= 0] for found, kinds in (boxes_in(e, classes) for e in examples))]
    )


def split_boxed(examples: Sequence[Example], classes: Sequence[str]) -> tuple[list[Example], list[Example]]:
    """The examples to fit on and to validate on, each with some of the objects and some of the empty images."""
    has_boxes = [len(usable_boxes([example], classes)) > 0 for example in examples]
    fitted, held = split_groups([example for example, boxed in zip(examples, has_boxes) if boxed])
    if not fitted:
        raise UsageError("too few frames have usable boxes to learn from and validate on; label at least 10")
    more_fitted, more_held = split_groups([example for example, boxed in zip(examples, has_boxes) if not boxed])
    return fitted + more_fitted, held + more_held


def is_cropped(examples: Sequence[Example], classes: Sequence[str]) -> bool:
    """Whether the boxes mostly fill their images, and so show no surroundings to learn from."""
    filled = [boxes.areas(usable_boxes([e], classes)).max(initial=0) / np.prod(e.shape) for e in examples]
    return bool(np.median([share for share in filled if share]) > 0.9)


def is_clipped(examples: Sequence[Example], classes: Sequence[str]) -> bool:
    """Whether the labels' boxes stop at the image's border. Crops cannot say, and their objects are whole."""
    own = [(usable_boxes([example], classes), example.shape) for example in examples]
    inside = np.concatenate([boxes.areas(boxes.clipped(found, shape)) / boxes.areas(found) for found, shape in own])
    return bool((inside < 0.95).mean() < 0.002) and not is_cropped(examples, classes)


def size_range(labelled: np.ndarray) -> tuple[float, float]:
    """The sizes to search: those of the labelled boxes, with a wide margin."""
    least, most = np.quantile(boxes.sizes(labelled), [0.02, 1])
    return round(float(max(least / 1.7, min(least / 1.15, _SMALL))), 1), round(float(3 * most), 1)


def scored(rows: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """The rows with each merit turned into the chance of being right."""
    rows["score"] = probabilities(rows["score"][:, None].astype(float), rows["label"], curve)
    return rows


@dataclass(frozen=True)
class HeldOutMatches(Record):
    """How the n detections in some held-out frames matched the labels."""

    raw_scores: np.ndarray
    """(n,)"""
    outcomes: np.ndarray
    """(overlaps, n), as in `Ranked`: 1 for a hit, 0 for a false detection, and -1 for one that does not count."""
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
    counted = at_loosest_overlap >= 0
    right = at_loosest_overlap > 0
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


def match_held_out(examples: Sequence[Example], classes: Sequence[str], found: Sequence[np.ndarray]) -> Bundle:
    return vars(held_out_matches(examples, classes, found))


def assess_held_out(matches: Sequence[Bundle], classes: Sequence[str]) -> dict[str, Any]:
    return vars(calibrate([HeldOutMatches(**match) for match in matches], classes))
