"""Votes, which are the rows of D, and the peaks of their density.

A neighbour votes for the test feature's position plus its own offset to the target.
"""

import numpy as np

from chainsdask.chains.graph import Matches
from chainsdask.chains.inference import R
from chainsdask.core.jit import inlined, kernel

SUPPORT = 2.5
"""Radius of the biweight kernel, in bandwidths. It then has about the spread of a Gaussian of that bandwidth."""
_SHIFTS = 4
_LEAST_VOTE = 1e-4
_MOST_SEEDS = 160
_NARROW, _WIDE = 2 / 3, 2.0


@kernel
def cast_votes(
    rows: np.ndarray,
    weights: np.ndarray,
    views: np.ndarray,
    shifts: np.ndarray,
    positions: np.ndarray,
    voters: np.ndarray,
    targets: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each target t: x, y and weight of its votes in `votes[t, :, :counts[t]]`, and the feature that cast each.

    `voters` (rows, targets) says who may vote, `targets` (views, targets, 2) where each lay, and long offsets are
    weighted down by a Gaussian of width `reach`.
    """
    count = targets.shape[1]
    votes, owners = np.empty((count, 3, rows.size), np.float32), np.empty((count, rows.size), np.int32)
    counts, falloff = np.zeros(count, np.int64), np.float32(-0.5 / reach**2)
    for j in range(rows.shape[0]):
        for a in range(rows.shape[1]):
            if weights[j, a] < _LEAST_VOTE:
                continue
            for t in range(count):
                if voters[rows[j, a], t]:
                    x = targets[views[j, a], t, 0] + shifts[j, a, 0]
                    y = targets[views[j, a], t, 1] + shifts[j, a, 1]
                    weight = weights[j, a] * np.exp(falloff * ((x - positions[j, 0]) ** 2 + (y - positions[j, 1]) ** 2))
                    n = counts[t]
                    votes[t, 0, n], votes[t, 1, n], votes[t, 2, n], owners[t, n] = x, y, weight, j
                    counts[t] += weight >= _LEAST_VOTE
    return votes, owners, counts


class Ballot:
    """Every target's votes. Feature j's votes for target t, blurred by the kernel, are the entry D[t, j]."""

    def __init__(self, matches: Matches, voters: np.ndarray, targets: np.ndarray, reach: float) -> None:
        arrays = matches.rows, matches.weights, matches.views, matches.shifts, matches.positions
        self._votes, self._owners, self._counts = cast_votes(*arrays, voters, targets, float(reach))
        self._share = matches.object_share

    def votes(self, target: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (m, 2) places, the weights and the casting features of one target's votes."""
        votes, owners = self._votes[target, :, : self._counts[target]], self._owners[target, : self._counts[target]]
        return votes[:2].T, votes[2] / self._share[owners], owners

    def density(self, target: int, places: np.ndarray, bandwidth: float) -> np.ndarray:
        """D for one target: (places, features)."""
        voted, weights, owners = self.votes(target)
        rows = [weights * _kernel(((voted - place) ** 2).sum(1), bandwidth) for place in places]
        return np.reshape([np.bincount(owners, row, len(self._share)) for row in rows], (len(places), len(self._share)))

    def peaks(self, strengths: np.ndarray, bandwidth: float, count: int) -> np.ndarray:
        """The `count` highest peaks of D times `strengths`: (targets, count, 3) x, y and height, NaN-placed if none."""
        factors = (strengths / self._share).astype(np.float32)
        return _peaks(self._votes, self._owners, self._counts, factors, np.float32(SUPPORT * bandwidth), count)

    def sharpness(self, strengths: np.ndarray, bandwidth: float, peaks: np.ndarray) -> np.ndarray:
        """From 0 to 1, for each of `peaks`: its density under a narrow kernel, over that under a wide one."""
        factors = (strengths / self._share).astype(np.float32)
        return _sharpness(self._votes, self._owners, self._counts, factors, np.float32(SUPPORT * bandwidth), peaks)

    def likeliest(self, strengths: np.ndarray, bandwidth: float, count: int) -> np.ndarray:
        """As `peaks`, but of (D_r strengths_r)^(1/r), in which nearly one feature decides: the paper's MAP."""
        found = np.full((len(self._counts), count, 3), (np.nan, np.nan, 0), np.float32)
        for target, best in enumerate(found):
            voted, weights, owners = self.votes(target)
            places = voted[np.argsort(-weights * strengths[owners])[:_MOST_SEEDS]]
            heights = ((self.density(target, places, bandwidth) * strengths) ** R).sum(1) ** (1 / R)
            for peak in best:
                if heights.any():
                    peak[:] = *places[heights.argmax()], heights.max()
                    heights[((places - peak[:2]) ** 2).sum(1) < (SUPPORT * bandwidth) ** 2] = 0
        return found


def _kernel(squared: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.maximum(1 - squared / (SUPPORT * bandwidth) ** 2, 0) ** 2


@inlined
def _moments(
    xs: np.ndarray, ys: np.ndarray, weights: np.ndarray, x: np.float32, y: np.float32, scale: np.float32
) -> tuple:
    """The density at (x, y), and the mean-shift step from there."""
    height = across = down = np.float32(0)
    for i in range(len(weights)):
        dx, dy = xs[i] - x, ys[i] - y
        closeness = max(np.float32(1) - scale * (dx * dx + dy * dy), np.float32(0))
        weight = weights[i] * closeness * closeness
        height += weight
        across += weight * dx
        down += weight * dy
    return height, across / max(height, np.float32(1e-30)), down / max(height, np.float32(1e-30))


@kernel
def _sharpness(
    votes: np.ndarray,
    owners: np.ndarray,
    counts: np.ndarray,
    factors: np.ndarray,
    radius: np.float32,
    peaks: np.ndarray,
) -> np.ndarray:
    found, narrow, wide = np.zeros(peaks.shape[:2]), (_NARROW * radius) ** -2, (_WIDE * radius) ** -2
    for t in range(len(counts)):
        for peak in range(peaks.shape[1]):
            x, y, near, far = peaks[t, peak, 0], peaks[t, peak, 1], 0.0, 1e-300
            for i in range(counts[t] if peaks[t, peak, 2] > 0 else 0):
                squared = (votes[t, 0, i] - x) ** 2 + (votes[t, 1, i] - y) ** 2
                weight = np.float64(votes[t, 2, i]) * factors[owners[t, i]]
                near += weight * max(1 - narrow * squared, 0) ** 2
                far += weight * max(1 - wide * squared, 0) ** 2
            found[t, peak] = near / far
    return found


@kernel
def _peaks(
    votes: np.ndarray, owners: np.ndarray, counts: np.ndarray, factors: np.ndarray, radius: np.float32, count: int
) -> np.ndarray:
    found = np.full((len(counts), count, 3), np.nan, np.float32)
    found[:, :, 2] = 0
    scale = np.float32(1) / (radius * radius)
    for t in range(len(counts)):
        n = counts[t]
        xs, ys, weights = votes[t, 0, :n], votes[t, 1, :n], np.empty(n, np.float32)
        total = np.float32(0)
        for i in range(n):
            weights[i] = votes[t, 2, i] * factors[owners[t, i]]
            total += weights[i]
        # Seeds are drawn evenly along the cumulative weight, so any heavy peak has some.
        seeds, drawn, passed = np.zeros((_MOST_SEEDS + 1, 3), np.float32), 0, np.float32(0)
        for i in range(n):
            passed += weights[i]
            if passed > 0 and drawn <= _MOST_SEEDS and passed * _MOST_SEEDS >= (drawn + 0.5) * total:
                seeds[drawn, 0], seeds[drawn, 1] = xs[i], ys[i]
                seeds[drawn, 2] = _moments(xs, ys, weights, xs[i], ys[i], scale)[0]
                drawn += 1
        for peak in range(count):
            best = 0
            for i in range(drawn):
                best = i if seeds[i, 2] > seeds[best, 2] else best
            x, y, height = seeds[best, 0], seeds[best, 1], seeds[best, 2]
            if height <= 0:
                break
            for _ in range(_SHIFTS):
                height, across, down = _moments(xs, ys, weights, x, y, scale)
                x, y = x + across, y + down
            seeds[best, 2] = 0
            for i in range(drawn):
                if scale * ((seeds[i, 0] - x) ** 2 + (seeds[i, 1] - y) ** 2) < 1:
                    seeds[i, 2] = 0
            for other in range(peak):
                if scale * ((found[t, other, 0] - x) ** 2 + (found[t, other, 1] - y) ** 2) < 0.5:
                    height = np.float32(0)
            if height > 0:
                found[t, peak, 0], found[t, peak, 1], found[t, peak, 2] = x, y, height
    return found
