"""The generalised distance transform (Felzenszwalb and Huttenlocher, 2004), as a maximum, in linear time."""

import numpy as np

from chainsdask.core.jit import inlined, kernel


def distance_transform(
    scores: np.ndarray, stiffness: np.ndarray, anchors: np.ndarray, shape: tuple[int, ...], step: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """For each of n maps and each place q of a grid of `shape`: the best place p for a part that is sprung from q.

    That is the maximum of `scores[p] - stiffness . (p - step q - anchor)^2`, and the flat index of p. `scores` is
    (n, rows, columns) and may hold minus infinity. `stiffness`, which is positive, and `anchors` are (n, 2), as (x, y).
    """
    best, where = np.empty((len(scores), *shape), np.float32), np.empty((len(scores), *shape), np.int32)
    stiffness, anchors = np.ascontiguousarray(stiffness, float), np.ascontiguousarray(anchors, float)
    _transform(np.ascontiguousarray(scores, np.float32), stiffness, anchors, float(step), best, where)
    return best, where


@inlined
def _envelope(
    line: np.ndarray, stiffness: float, first: float, step: float, best: np.ndarray, where: np.ndarray, hull: np.ndarray
) -> None:
    """One dimension, asked at `first`, `first + step`, ... `hull` is room for the parabolas' roots, keys and starts."""
    count, inverse = 0, 1 / stiffness
    for p in range(len(line)):
        if line[p] == -np.inf:
            continue
        key, start = p * p - line[p] * inverse, -np.inf
        while count:
            start = (key - hull[count - 1, 1]) / (2 * (p - hull[count - 1, 0]))
            if start > hull[count - 1, 2]:
                break
            count -= 1
        hull[count, 0], hull[count, 1], hull[count, 2] = p, key, start
        count += 1
    k = 0
    for q in range(len(best)):
        x = first + q * step
        while k + 1 < count and hull[k + 1, 2] < x:
            k += 1
        p = int(hull[k, 0]) if count else 0
        best[q], where[q] = line[p] - stiffness * (p - x) ** 2, p


@kernel
def _transform(
    scores: np.ndarray, stiffness: np.ndarray, anchors: np.ndarray, step: float, best: np.ndarray, where: np.ndarray
) -> None:
    rows, columns = scores.shape[1:]
    down, across = best.shape[1:]
    hull = np.empty((max(rows, columns), 3))
    along, lefts = np.empty((rows, across), np.float32), np.empty((rows, across), np.int32)
    line, values, tops = np.empty(rows, np.float32), np.empty(down, np.float32), np.empty(down, np.int32)
    for n in range(len(scores)):
        for y in range(rows):
            _envelope(scores[n, y], stiffness[n, 0], anchors[n, 0], step, along[y], lefts[y], hull)
        for x in range(across):
            for y in range(rows):
                line[y] = along[y, x]
            _envelope(line, stiffness[n, 1], anchors[n, 1], step, values, tops, hull)
            for y in range(down):
                best[n, y, x], where[n, y, x] = values[y], tops[y] * columns + lefts[tops[y], x]
