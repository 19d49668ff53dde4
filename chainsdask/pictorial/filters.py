"""Linear filters over feature maps."""

import numpy as np

from chainsdask.jit import kernel


def responses(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Each of (n, h, w, channels) filters at each place that it fits in (rows, columns, channels) features."""
    count, height, width, channels = filters.shape
    rows, columns = features.shape[:2]
    scores = np.zeros((count, max(rows - height + 1, 0), max(columns - width + 1, 0)), np.float32)
    if scores.size:
        # A filter's row meets `width` cells that are contiguous in memory. Places that are `width` apart tile the map,
        # so each of `width` matrix products scores every filter row at such places, with nothing copied.
        flat, weights = np.ascontiguousarray(features).reshape(-1), filters.reshape(count * height, -1).T
        by_row = np.empty((rows * columns, count * height), np.float32)
        for first in range(width):
            places = (rows * columns - first) // width
            tiled = flat[first * channels : (first + places * width) * channels].reshape(places, width * channels)
            np.matmul(tiled, weights, out=by_row[first::width][:places])
        _add_rows(by_row.reshape(rows, columns, count, height), scores)
    return scores


@kernel
def _add_rows(by_row: np.ndarray, scores: np.ndarray) -> None:
    for y in range(scores.shape[1]):
        for x in range(scores.shape[2]):
            for n in range(scores.shape[0]):
                total = np.float32(0)
                for row in range(by_row.shape[3]):
                    total += by_row[y + row, x, n, row]
                scores[n, y, x] = total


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
