"""From a level's matches to boxes: each neighbour votes for its own object's centre, width and height."""

import numpy as np

from chainsdask.chains.graph import Matches
from chainsdask.core.jit import kernel
from chainsdask.core.method import Bundle

_LEAST_VOTE = 2e-3
_LEAST_HEIGHT = 0.05


def object_peaks(matches: Matches, strengths: np.ndarray, memory: Bundle, bandwidth: float) -> np.ndarray:
    """(n, 6) peaks of the votes' density: class, x, y, log width, log height and the density, in units."""
    weights = matches.weights * (strengths / matches.object_share)[:, None]
    heavy = np.flatnonzero(weights > _LEAST_VOTE * weights.max(initial=0))
    voting, found = memory["voters"].take(matches.rows.take(heavy), axis=0), [np.zeros((0, 6))]
    for kind in np.flatnonzero(voting.any(0)).tolist():
        own = heavy[voting[:, kind]]
        votes = memory["targets"][:, kind].take(matches.views.take(own), axis=0).astype(float)
        votes[:, :2] += matches.shifts.reshape(-1, 2).take(own, axis=0)
        x, y = (((line - line.min()) / bandwidth + 3).astype(np.int64) for line in votes.T[:2])
        sums = np.zeros((y.max() + 4, x.max() + 4, 5))
        peaks = _peaks(votes, weights.take(own).astype(float), np.column_stack([x, y]), sums)
        found.append(np.column_stack([np.full(len(peaks), kind), peaks]))
    return np.vstack(found)


@kernel
def _peaks(votes: np.ndarray, weights: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Sum the votes into a grid under a 5 x 5 binomial kernel, and take their mean at each local maximum."""
    taps = (1 / 6, 4 / 6, 1.0, 4 / 6, 1 / 6)
    for i in range(len(votes)):
        for v in range(5):
            for u in range(5):
                weight, cell = weights[i] * taps[u] * taps[v], sums[cells[i, 1] + v - 2, cells[i, 0] + u - 2]
                for k in range(4):
                    cell[k] += weight * votes[i, k]
                cell[4] += weight
    peaks, count = np.empty((len(votes), 5)), 0
    for y in range(1, sums.shape[0] - 1):
        for x in range(1, sums.shape[1] - 1):
            height = sums[y, x, 4]
            highest = height > _LEAST_HEIGHT and count < len(peaks)
            for n in range(9 if highest else 0):
                highest &= sums[y + n // 3 - 1, x + n % 3 - 1, 4] <= height
            if highest:
                for k in range(4):
                    peaks[count, k] = sums[y, x, k] / height
                peaks[count, 4] = height
                count += 1
    return peaks[:count]
