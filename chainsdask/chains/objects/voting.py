"""From a level's matches to boxes: each neighbour votes for its own object's centre, width and height."""

from typing import NamedTuple

import numpy as np

from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.graph import Matches
from chainsdask.core.jit import kernel

# Votes lighter than this share of the heaviest, and peaks lower than this, are dropped. Less of either keeps fainter
# objects, and leaves more boxes to suppress.
_LEAST_VOTE = 2e-3
_LEAST_DENSITY = 0.05
# Cells around the votes: two for the kernel, and one so that every peak has neighbours.
_BORDER = 3


class ObjectPeaks(NamedTuple):
    """n peaks of the density of one class's votes. Lengths are in units."""

    label: int
    centres: np.ndarray
    """(n, 2)"""
    log_extents: np.ndarray
    """(n, 2) of width and height."""
    densities: np.ndarray
    """(n,)"""


def object_peaks(matches: Matches, strengths: np.ndarray, bank: FeatureBank, bandwidth: float) -> list[ObjectPeaks]:
    """For each class that has votes. A vote weighs its neighbour's share of its feature's (n,) `strengths`."""
    weights = matches.weights * (strengths / matches.object_share)[:, None]
    heavy = np.flatnonzero(weights > _LEAST_VOTE * weights.max(initial=0))
    voters = bank.voters.take(matches.rows.take(heavy), axis=0)
    peaks = []
    for label in np.flatnonzero(voters.any(0)).tolist():
        votes = heavy[voters[:, label]]
        views = matches.views.take(votes)
        centres = bank.targets[:, label].take(views, axis=0).astype(float)
        centres += matches.shifts.reshape(-1, 2).take(votes, axis=0)
        log_extents = bank.log_extents[:, label].take(views, axis=0).astype(float)
        columns, rows = (((axis - axis.min()) / bandwidth + _BORDER).astype(np.int64) for axis in centres.T)
        found = _grid_peaks(centres, log_extents, weights.take(votes).astype(float), columns, rows)
        peaks.append(ObjectPeaks(label, *found))
    return peaks


@kernel
def _grid_peaks(
    centres: np.ndarray, log_extents: np.ndarray, weights: np.ndarray, columns: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the votes into their cells under a 5 x 5 binomial kernel, and take their mean at each local maximum."""
    taps = (1 / 6, 4 / 6, 1.0, 4 / 6, 1 / 6)
    # Each cell sums the weighted x, y, log width and log height, and the weights.
    sums = np.zeros((rows.max() + _BORDER + 1, columns.max() + _BORDER + 1, 5))
    for i in range(len(weights)):
        x, y = centres[i, 0], centres[i, 1]
        log_width, log_height = log_extents[i, 0], log_extents[i, 1]
        for v in range(5):
            for u in range(5):
                weight = weights[i] * taps[u] * taps[v]
                cell = sums[rows[i] + v - 2, columns[i] + u - 2]
                cell[0] += weight * x
                cell[1] += weight * y
                cell[2] += weight * log_width
                cell[3] += weight * log_height
                cell[4] += weight

    peak_centres = np.empty((len(weights), 2))
    peak_log_extents = np.empty((len(weights), 2))
    densities = np.empty(len(weights))
    count = 0
    for row in range(1, sums.shape[0] - 1):
        for column in range(1, sums.shape[1] - 1):
            density = sums[row, column, 4]
            if density <= _LEAST_DENSITY or count == len(weights):
                continue
            is_highest = True
            for v in range(-1, 2):
                for u in range(-1, 2):
                    is_highest &= sums[row + v, column + u, 4] <= density
            if is_highest:
                for k in range(2):
                    peak_centres[count, k] = sums[row, column, k] / density
                    peak_log_extents[count, k] = sums[row, column, 2 + k] / density
                densities[count] = density
                count += 1
    return peak_centres[:count], peak_log_extents[:count], densities[:count]
