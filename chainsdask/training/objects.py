"""What every detector of whole objects does alike: its range of sizes, its final boxes, and its validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle, Example
from chainsdask.evaluation.frames import match_objects
from chainsdask.evaluation.ranking import Ranked, class_summary
from chainsdask.training.calibration import fit_curve, probabilities
from chainsdask.training.splits import split_groups

UNCALIBRATED = np.zeros((0, 2))
"""The curve of a model in training, which gives merits but no scores."""
# Objects much smaller than this have too few pixels to be worth the levels that they would cost.
_SMALL = 36.0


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


def match_held_out(examples: Sequence[Example], classes: Sequence[str], found: Sequence[np.ndarray]) -> Bundle:
    """The outcome of each row `found` in each example, and how many objects of each class there were."""
    frames = [match_objects(rows, example.instances, classes) for rows, example in zip(found, examples)]
    flat = [(i, kind, ranked) for i, frame in enumerate(frames) for kind, ranked in enumerate(frame)]
    return {
        "merits": np.concatenate([ranked.scores for *_, ranked in flat]).astype(float),
        "outcomes": np.hstack([ranked.outcomes for *_, ranked in flat]),
        "kinds": np.concatenate([np.full(len(ranked.scores), kind) for _, kind, ranked in flat]),
        "objects": np.array([[ranked.objects for ranked in frame] for frame in frames]).sum(0),
    }


def assess_held_out(matches: Sequence[Bundle], classes: Sequence[str]) -> dict[str, Any]:
    """The `validation` figures, the `curve` from merit to score, and the `threshold` of the best F1."""
    merits, kinds = (np.concatenate([match[key] for match in matches]) for key in ("merits", "kinds"))
    outcomes = np.hstack([match["outcomes"] for match in matches])
    objects = np.sum([match["objects"] for match in matches], axis=0)
    counted, right = outcomes[0] >= 0, outcomes[0] > 0
    curve = fit_curve(merits[counted, None], kinds[counted], right[counted], len(classes))
    scores = probabilities(merits[:, None], kinds, curve)
    order = np.flatnonzero(counted)[np.argsort(-scores[counted], kind="stable")]
    balance = np.cumsum(right[order]) / (np.arange(1, len(order) + 1) + np.sum(objects))
    # Halfway to the next detection, since the last one kept may be far surer than a new image's.
    threshold = np.append(scores[order], 0)[balance.argmax() :][:2].mean() if len(order) else 0.5
    ranked = [
        Ranked(scores[kinds == kind], outcomes[:, kinds == kind], int(count)) for kind, count in enumerate(objects)
    ]
    return {
        "validation": class_summary(classes, [ranked]),
        "curve": curve,
        "threshold": float(np.clip(threshold, 0.05, 0.6)),
    }
