"""Linear filters over feature maps. A filter's place is the cell that its top-left corner lies on."""

import numpy as np

from chainsdask.core.jit import kernel


def responses(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Correlate (n, h, w, channels) filters with (rows, columns, channels) features, wherever they fit.

    The result is (n, rows - h + 1, columns - w + 1), and at [i, y, x] is sum(filters[i] * features[y:y + h, x:x + w]).
    """
    _, height, width, _ = filters.shape
    rows, columns = features.shape[:2]
    shape = max(rows - height + 1, 0), max(columns - width + 1, 0)
    return responses_from(features, filters, np.zeros((len(filters), 2), int), shape)


def responses_from(
    features: np.ndarray, filters: np.ndarray, corners: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """(n, *shape): each filter's responses from its own row of the (n, 2) `corners`, as (x, y). All must fit."""
    rows, columns = shape
    cells = np.arange(rows)[:, None] * features.shape[1] + np.arange(columns)
    return responses_at(features, filters, corners, cells.ravel()).reshape(len(filters), rows, columns)


def responses_at(features: np.ndarray, filters: np.ndarray, corners: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """As `responses_from`, but (n, m), at only the m places whose y * columns + x in the features are `cells`."""
    count, height, _, channels = filters.shape
    scores = np.empty((count, len(cells)), np.float32)
    if scores.size:
        feature_rows = np.ascontiguousarray(features, np.float32).reshape(len(features), -1)
        filter_rows = np.ascontiguousarray(filters, np.float32).reshape(count, height, -1)
        _correlate(feature_rows, filter_rows, corners @ (channels, feature_rows.shape[1]), cells * channels, scores)
    return scores


@kernel
def _correlate(
    feature_rows: np.ndarray, filter_rows: np.ndarray, origins: np.ndarray, offsets: np.ndarray, scores: np.ndarray
) -> None:
    """A filter's row meets cells that are contiguous in memory. Eight places at once share each weight that is read.

    The eight starts and sums are separate variables so that they stay in registers.
    """
    last_place = len(offsets) - 1
    starts = np.empty(8, np.uint64)
    flat_features = feature_rows.reshape(-1)
    for first in range(0, last_place + 1, 8):
        for i in range(8):
            starts[i] = offsets[min(first + i, last_place)]
        a, b, c, d, e, f, g, h = starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7]
        for n in range(len(filter_rows)):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
            for row in range(filter_rows.shape[1]):
                line = flat_features[origins[n] + row * feature_rows.shape[1] :]
                for j in range(filter_rows.shape[2]):
                    weight = filter_rows[n, row, j]
                    k = np.uint64(j)  # An unsigned index needs no check for wrapping, which would stop vectorising.
                    s0 += weight * line[a + k]
                    s1 += weight * line[b + k]
                    s2 += weight * line[c + k]
                    s3 += weight * line[d + k]
                    s4 += weight * line[e + k]
                    s5 += weight * line[f + k]
                    s6 += weight * line[g + k]
                    s7 += weight * line[h + k]
            for i, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                scores[n, min(first + i, last_place)] = total


def window(features: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> np.ndarray:
    """The features that a filter of `shape` meets at a place."""
    return features[row : row + shape[0], column : column + shape[1]]


def places_of(shape: tuple[int, ...]) -> np.ndarray:
    """The (x, y) of each place of a map: (rows, columns, 2)."""
    return np.indices(shape)[::-1].transpose(1, 2, 0)


def refined_peak(scores: np.ndarray, row: int, column: int) -> np.ndarray:
    """The (x, y) of a peak of a (rows, columns) map, to a fraction of a cell."""
    place = np.array([column, row], float)
    place[0] += peak_offset(scores[row], column)
    place[1] += peak_offset(scores[:, column], row)
    return place


def peak_offset(line: np.ndarray, at: int) -> float:
    """How far from `at`, within half a step, the parabola through `line[at]` and its two neighbours peaks."""
    if not 0 < at < len(line) - 1:
        return 0.0
    curvature = 2 * line[at] - line[at - 1] - line[at + 1]
    if curvature > 0:
        return float(min(max((line[at + 1] - line[at - 1]) / (2 * curvature), -0.5), 0.5))
    return 0.0
