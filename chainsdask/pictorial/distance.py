"""The generalised distance transform (Felzenszwalb and Huttenlocher, 2004), in linear time.

Unlike theirs, it is a maximum of scores and not a minimum of costs, and it can be asked on a grid of another spacing.
"""

import numpy as np

from chainsdask.core.jit import inlined, kernel

# The columns of a lower envelope of parabolas: where each is rooted, its height at 0, and where it starts to be lowest.
_ROOT, _HEIGHT, _START = 0, 1, 2


def distance_transform(
    scores: np.ndarray, stiffness: np.ndarray, anchors: np.ndarray, shape: tuple[int, ...], step: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """For each of n maps and each place q of a grid of `shape`: the best place p for a part that is sprung from q.

        best[q] = max over p of scores[p] - stiffness . (p - step q - anchor)^2

    `scores` is (n, rows, columns) and may hold minus infinity. `stiffness`, which is positive, and `anchors` are
    (n, 2), as (x, y). Returns `best` and the flat index of each p, both (n, *shape).
    """
    best = np.empty((len(scores), *shape), np.float32)
    where = np.empty((len(scores), *shape), np.int32)
    scores = np.ascontiguousarray(scores, np.float32)
    stiffness = np.ascontiguousarray(stiffness, float)
    anchors = np.ascontiguousarray(anchors, float)
    _transform(scores, stiffness, anchors, float(step), best, where)
    return best, where


@inlined
def _transform_line(
    line: np.ndarray, stiffness: float, first: float, step: float, best: np.ndarray, where: np.ndarray, hull: np.ndarray
) -> None:
    """One dimension, asked at `first`, `first + step`, ... `hull` is (len(line), 3) room for the envelope."""
    count = 0
    inverse = 1 / stiffness
    for p in range(len(line)):
        if line[p] == -np.inf:
            continue
        height = p * p - line[p] * inverse
        start = -np.inf
        while count:
            start = (height - hull[count - 1, _HEIGHT]) / (2 * (p - hull[count - 1, _ROOT]))
            if start > hull[count - 1, _START]:
                break
            count -= 1
        hull[count, _ROOT] = p
        hull[count, _HEIGHT] = height
        hull[count, _START] = start
        count += 1
    k = 0
    for q in range(len(best)):
        x = first + q * step
        while k + 1 < count and hull[k + 1, _START] < x:
            k += 1
        p = int(hull[k, _ROOT]) if count else 0
        best[q] = line[p] - stiffness * (p - x) ** 2
        where[q] = p


@kernel
def _transform(
    scores: np.ndarray, stiffness: np.ndarray, anchors: np.ndarray, step: float, best: np.ndarray, where: np.ndarray
) -> None:
    """The spring's cost is a sum over the two axes, so the rows are transformed first and then the columns."""
    rows, columns = scores.shape[1:]
    down, across = best.shape[1:]
    hull = np.empty((max(rows, columns), 3))
    best_in_row = np.empty((rows, across), np.float32)
    best_x = np.empty((rows, across), np.int32)
    column = np.empty(rows, np.float32)
    best_in_column = np.empty(down, np.float32)
    best_y = np.empty(down, np.int32)
    for n in range(len(scores)):
        for y in range(rows):
            _transform_line(scores[n, y], stiffness[n, 0], anchors[n, 0], step, best_in_row[y], best_x[y], hull)
        for x in range(across):
            for y in range(rows):
                column[y] = best_in_row[y, x]
            _transform_line(column, stiffness[n, 1], anchors[n, 1], step, best_in_column, best_y, hull)
            for y in range(down):
                best[n, y, x] = best_in_column[y]
                where[n, y, x] = best_y[y] * columns + best_x[best_y[y], x]
