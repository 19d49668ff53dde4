"""Votes, which are the rows of D, and the peaks of their density.

A neighbour votes for the test feature's position plus its own offset to the target. The density of a target's votes at
a place x is sum_i w_i max(1 - |x - v_i|^2 / r^2, 0)^2: a biweight kernel, whose radius r is `SUPPORT` bandwidths.
"""

from typing import NamedTuple

import numpy as np

from chainsdask.chains import vote_loops
from chainsdask.chains.graph import Matches
from chainsdask.chains.inference import R

SUPPORT = 2.5
"""Radius of the biweight kernel, in bandwidths. It then has about the spread of a Gaussian of that bandwidth."""


class Votes(NamedTuple):
    """One target's m votes."""

    places: np.ndarray
    """(m, 2)"""
    weights: np.ndarray
    """(m,)"""
    features: np.ndarray
    """(m,) the test feature that cast each."""


class Peaks(NamedTuple):
    places: np.ndarray
    """(targets, peaks, 2), NaN where there is no such peak."""
    heights: np.ndarray
    """(targets, peaks), 0 there."""


class VoteMap:
    """Every target's votes. Feature j's votes for target t, blurred by the kernel, are the entry D[t, j].

    The (rows, targets) `voters` and the (views, targets, 2) `targets` are the bank's. A vote's weight falls with its
    distance from its feature, as a Gaussian of width `reach`.
    """

    def __init__(self, matches: Matches, voters: np.ndarray, targets: np.ndarray, reach: float) -> None:
        self._xs, self._ys, self._weights, self._features, self._counts = vote_loops.cast_votes(
            matches.rows,
            matches.weights,
            matches.views,
            matches.shifts,
            matches.positions,
            voters,
            targets,
            float(reach),
        )
        self._object_share = matches.object_share

    def votes(self, target: int) -> Votes:
        cast = target, slice(self._counts[target])
        features = self._features[cast]
        places = np.array([self._xs[cast], self._ys[cast]]).T
        return Votes(places, self._weights[cast] / self._object_share[features], features)

    def density(self, target: int, places: np.ndarray, bandwidth: float) -> np.ndarray:
        """D for one target at (m, 2) places: (m, features)."""
        votes = self.votes(target)
        xs, ys = votes.places.T
        densities = np.empty((len(places), len(self._object_share)))
        for row, (x, y) in zip(densities, places):
            squared = (xs - x) ** 2 + (ys - y) ** 2
            closeness = np.maximum(1 - squared / (SUPPORT * bandwidth) ** 2, 0) ** 2
            row[:] = np.bincount(votes.features, votes.weights * closeness, len(row))
        return densities

    def peaks(self, strengths: np.ndarray, bandwidth: float, count: int) -> Peaks:
        """Up to `count` of the highest peaks of D strengths, for (features,) `strengths`, by mean shift."""
        return Peaks(*vote_loops.mean_shift_peaks(*self._weighted(strengths, bandwidth), count))

    def sharpness(self, strengths: np.ndarray, bandwidth: float, peaks: Peaks) -> np.ndarray:
        """(targets, peaks) from 0 to 1: each peak's density under a narrow kernel, over that under a wide one."""
        return vote_loops.sharpness(*self._weighted(strengths, bandwidth), peaks.places, peaks.heights)

    def _weighted(
        self, strengths: np.ndarray, bandwidth: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.float32]:
        factors = (strengths / self._object_share).astype(np.float32)
        radius = np.float32(SUPPORT * bandwidth)
        return self._xs, self._ys, self._weights, self._features, self._counts, factors, radius

    def map_peaks(self, strengths: np.ndarray, bandwidth: float, count: int) -> Peaks:
        """As `peaks`, but of (sum_j (D_j strengths_j)^r)^(1/r), where nearly one feature decides: the paper's MAP."""
        targets = len(self._counts)
        peaks = Peaks(np.full((targets, count, 2), np.nan, np.float32), np.zeros((targets, count), np.float32))
        for target in range(targets):
            votes = self.votes(target)
            heaviest = np.argsort(-votes.weights * strengths[votes.features])[: vote_loops.MOST_SEEDS]
            seeds = votes.places[heaviest]
            heights = ((self.density(target, seeds, bandwidth) * strengths) ** R).sum(1) ** (1 / R)
            for rank in range(count):
                if not heights.any():
                    break
                best = heights.argmax()
                peaks.places[target, rank] = seeds[best]
                peaks.heights[target, rank] = heights[best]
                heights[((seeds - seeds[best]) ** 2).sum(1) < (SUPPORT * bandwidth) ** 2] = 0
        return peaks
