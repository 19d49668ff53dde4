"""Linear filters over feature maps."""

import numpy as np

from chainsdask.core.jit import kernel


def responses(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Each of (n, h, w, channels) filters at each place that it fits in (rows, columns, channels) features."""
    count, height, width, channels = filters.shape
    rows, columns = features.shape[:2]
    scores = np.empty((count, max(rows - height + 1, 0), max(columns - width + 1, 0)), np.float32)
    if scores.size:
        lines = np.ascontiguousarray(features, np.float32).reshape(rows, -1)
        _correlate(lines, np.ascontiguousarray(filters, np.float32).reshape(count, height, -1), channels, scores)
    return scores


@kernel
def _correlate(lines: np.ndarray, filters: np.ndarray, channels: int, scores: np.ndarray) -> None:
    """A filter's row meets cells that are contiguous in memory. Eight places at once share each weight that is read."""
    across = scores.shape[2]
    last, starts = scores[0].size - 1, np.empty(8, np.uint64)
    flat, placed = lines.reshape(-1), scores.reshape(len(scores), -1)
    for first in range(0, last + 1, 8):
        for i in range(8):
            y, x = divmod(min(first + i, last), across)
            starts[i] = y * lines.shape[1] + x * channels
        a, b, c, d, e, f, g, h = starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7]
        for n in range(len(filters)):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
            for row in range(filters.shape[1]):
                line = flat[row * lines.shape[1] :]
                for j in range(filters.shape[2]):
                    w, k = filters[n, row, j], np.uint64(j)
                    s0 += w * line[a + k]
                    s1 += w * line[b + k]
                    s2 += w * line[c + k]
                    s3 += w * line[d + k]
                    s4 += w * line[e + k]
                    s5 += w * line[f + k]
                    s6 += w * line[g + k]
                    s7 += w * line[h + k]
            for i, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                placed[n, min(first + i, last)] = total


def window(features: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> np.ndarray:
    """The features that a filter of `shape` meets at a place."""
    return features[row : row + shape[0], column : column + shape[1]]


def places_of(shape: tuple[int, ...]) -> np.ndarray:
    """The (x, y) of each place of a map: (rows, columns, 2)."""
    return np.indices(shape)[::-1].transpose(1, 2, 0)


def refined(scores: np.ndarray, row: int, column: int) -> np.ndarray:
    """The (x, y) of a peak to a fraction of a cell, from the parabola through it and its neighbours."""
    place = np.array([column, row], float)
    for axis, (line, at) in enumerate(((scores[row], column), (scores[:, column], row))):
        if 0 < at < len(line) - 1 and (curve := 2 * line[at] - line[at - 1] - line[at + 1]) > 0:
            place[axis] += min(max((line[at + 1] - line[at - 1]) / (2 * curve), -0.5), 0.5)
    return place
