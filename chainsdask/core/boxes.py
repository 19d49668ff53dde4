"""Arithmetic on (..., 4) arrays of boxes: left, top, width, height."""

import numpy as np

_INSIDE = 0.85


def centres(boxes: np.ndarray) -> np.ndarray:
    """The boxes' centres as points, whose origin is half a pixel inside that of boxes."""
    return boxes[..., :2] + boxes[..., 2:] / 2 - 0.5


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
    a, b = these.T[..., None], np.ascontiguousarray(those.T)[:, None]
    width, height = np.maximum(np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2]), 0)
    return width * height


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Intersection over union, (n, m)."""
    shared = intersections(these, those)
    return shared / np.maximum(areas(these)[:, None] + areas(those) - shared, 1e-12)


def suppress(found: np.ndarray, scores: np.ndarray, overlap: float, most: int) -> np.ndarray:
    """Non-maximum suppression: the indices, best first, of at most `most` boxes.

    A box is dropped when a better one that was kept shares more than `overlap` of their union, or holds nearly all of
    it, as a whole holds its parts.
    """
    order, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(order) and len(kept) < most:
        kept.append(order[0])
        rest = found[order[1:]]
        shared, own = intersections(found[order[:1]], rest)[0], areas(rest)
        order = order[1:][(shared <= overlap * (own + areas(found[order[0]]) - shared)) & (shared <= _INSIDE * own)]
    return np.array(kept, int)


def blended(found: np.ndarray, weights: np.ndarray, kept: np.ndarray, overlap: float) -> np.ndarray:
    """Each kept box as the weighted mean of those that `overlap` it, as from neighbouring places and scales."""
    shares = np.where(overlaps(found[kept], found) >= overlap, weights, 0) + 1e-12 * (
        kept[:, None] == np.arange(len(found))
    )
    return shares @ found / shares.sum(1, keepdims=True)


def clipped(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The parts of the boxes that lie inside an image of `shape`."""
    low = np.clip(boxes[..., :2], 0, shape[1::-1])
    return np.concatenate([low, np.clip(boxes[..., :2] + boxes[..., 2:], 0, shape[1::-1]) - low], axis=-1)
