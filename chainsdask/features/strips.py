"""Strips: the gradients and colours along the line between two points, as seen by someone facing along it."""

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.features.sift import FLAT, ORIENTATIONS

# The samples along a strip: a share of the way from start to end, and then a distance onward, in units.
SHARES = np.array([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1], np.float32)
ONWARD = np.array([-0.6, -0.3, 0, 0, 0, 0, 0, 0, 0.3, 0.6], np.float32)
# And at each of those, these distances to the side, in units.
ACROSS = np.array([-0.5, -0.25, 0, 0.25, 0.5], np.float32)
SAMPLES = len(SHARES) * len(ACROSS)
STRIP_LENGTH = SAMPLES * (ORIENTATIONS + 3)


@kernel
def sample_strips(
    gradients: np.ndarray,
    colours: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    unit: np.float32,
    tint: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each strip's root-normalised histograms, and then its colours less `tint`, at the start of a row of `out`.

    `gradients` is (rows, columns, 8) and `colours` is (rows, columns, 3). The (n, 2) `starts` and `ends`, and `unit`,
    are in their nodes. Each sample is of the nearest node, with its directions counted from the strip's.
    """
    rows, columns = gradients.shape[:2]
    twice = np.empty(2 * ORIENTATIONS, np.float32)  # A histogram twice over, so that turning it needs no remainder.
    for i in range(len(starts)):
        strip = out[i]
        dx, dy = ends[i, 0] - starts[i, 0], ends[i, 1] - starts[i, 1]
        angle = np.arctan2(dy, dx)
        cos, sin = np.cos(angle) * unit, np.sin(angle) * unit
        turn = angle * np.float32(ORIENTATIONS / (2 * np.pi)) + np.float32(ORIENTATIONS)
        first = np.uint32(int(turn) % ORIENTATIONS)
        blend = np.float32(turn - np.floor(turn))
        for n in range(SAMPLES):
            u, v = divmod(n, len(ACROSS))
            x = starts[i, 0] + dx * SHARES[u] + cos * ONWARD[u] - sin * ACROSS[v]
            y = starts[i, 1] + dy * SHARES[u] + sin * ONWARD[u] + cos * ACROSS[v]
            row = np.uint32(min(max(y + 0.5, 0), rows - 1))
            column = np.uint32(min(max(x + 0.5, 0), columns - 1))
            for k in range(ORIENTATIONS):
                twice[k] = twice[k + ORIENTATIONS] = gradients[row, column, k]
            for k in range(ORIENTATIONS):
                here = first + np.uint32(k)
                strip[n * ORIENTATIONS + k] = twice[here] + blend * (twice[here + np.uint32(1)] - twice[here])
            for k in range(3):
                strip[SAMPLES * ORIENTATIONS + n * 3 + k] = colours[row, column, k] - tint[k]
        total = np.float32(2 * FLAT)
        for k in range(SAMPLES * ORIENTATIONS):
            total += strip[k]
        scale = np.float32(2) / total
        for k in range(SAMPLES * ORIENTATIONS):
            strip[k] = np.sqrt(max(strip[k], np.float32(0)) * scale)
