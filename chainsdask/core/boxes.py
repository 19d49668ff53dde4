"""Arithmetic on (..., 4) arrays of boxes: left, top, width, height."""

import numpy as np

# A box with more of its area than this inside a better one is taken for a part of that object. Lower drops more such
# parts, and more of the objects that stand in front of others.
_INSIDE = 0.85


def top_lefts(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2]


def extents(boxes: np.ndarray) -> np.ndarray:
    """(..., 2) widths and heights."""
    return boxes[..., 2:]


def widths(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2]


def centres(boxes: np.ndarray) -> np.ndarray:
    """The boxes' centres as points, whose origin is half a pixel inside that of boxes."""
    return top_lefts(boxes) + extents(boxes) / 2 - 0.5


def around(points: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Boxes of `extents` (width, height) centred on `points`."""
    return np.concatenate(np.broadcast_arrays(points + 0.5 - extents / 2, extents), axis=-1)


def areas(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2] * boxes[..., 3]


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The side of the square that has each box's area."""
    return np.sqrt(areas(boxes))


def intersections(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The area that each of n boxes shares with each of m, (n, m)."""
    # Coordinates come first, as (4, n, 1) and (4, 1, m), so that NumPy's inner loops are long.
    a = these.T[..., None]
    b = np.ascontiguousarray(those.T)[:, None]
    starts = np.maximum(a[:2], b[:2])
    ends = np.minimum(a[:2] + a[2:], b[:2] + b[2:])
    width, height = np.maximum(ends - starts, 0)
    return width * height


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Intersection over union (IoU), (n, m)."""
    shared = intersections(these, those)
    return shared / np.maximum(areas(these)[:, None] + areas(those) - shared, 1e-12)


def suppress(found: np.ndarray, scores: np.ndarray, overlap: float, most: int) -> np.ndarray:
    """Non-maximum suppression: the indices, best first, of at most `most` of the (n, 4) boxes.

    A box is dropped when a better one that was kept shares more than `overlap` of their union, or holds nearly all of
    it, as a whole holds its parts.
    """
    remaining = np.argsort(-scores, kind="stable")
    all_areas = areas(found)
    kept: list[int] = []
    while len(remaining) and len(kept) < most:
        best, others = remaining[0], remaining[1:]
        kept.append(best)
        shared = intersections(found[best, None], found[others])[0]
        other_areas = all_areas[others]
        unions = other_areas + all_areas[best] - shared
        remaining = others[(shared <= overlap * unions) & (shared <= _INSIDE * other_areas)]
    return np.array(kept, int)


def blended(found: np.ndarray, weights: np.ndarray, kept: np.ndarray, overlap: float) -> np.ndarray:
    """Box voting: each `kept` one of the (n, 4) boxes becomes the weighted mean of those that `overlap` it."""
    is_itself = kept[:, None] == np.arange(len(found))
    shares = np.where(overlaps(found[kept], found) >= overlap, weights, 0)
    shares = shares + np.where(is_itself, 1e-12, 0)  # So that a box stays where it is if all the weights are 0.
    return shares @ found / shares.sum(1, keepdims=True)


def clipped(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The parts of the boxes that lie inside an image of `shape`."""
    starts = np.clip(top_lefts(boxes), 0, shape[1::-1])
    ends = np.clip(top_lefts(boxes) + extents(boxes), 0, shape[1::-1])
    return np.concatenate([starts, ends - starts], axis=-1)
