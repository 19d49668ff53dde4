"""Telling individuals apart over time, by where each was last seen."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

MEMORY = 30
"""The frames for which an identity, or a reference, outlasts its last sighting. More bridges longer gaps, and gives a
newcomer an old identity more often."""


class _Sighting(NamedTuple):
    time: int
    points: np.ndarray


class Identities:
    """Numbers from 0. An individual that moves `furthest` of its own lengths, or more, is taken for a new one."""

    def __init__(self, furthest: float) -> None:
        self._furthest = furthest
        self._count = 0
        self._last_seen: dict[int, _Sighting] = {}

    def assign(self, time: int, points: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(n,) identities for a frame's (n, points, 2) individuals, whose moves are measured in their (n,) lengths."""
        self._last_seen = {identity: seen for identity, seen in self._last_seen.items() if time - seen.time <= MEMORY}
        known = list(self._last_seen)
        identities = np.full(len(points), -1)
        if known and len(points):
            earlier = np.array([seen.points for seen in self._last_seen.values()])
            moves = np.linalg.norm(points[:, None] - earlier, axis=-1) / lengths[:, None, None]
            # One stray or missing point must not part an individual from its identity.
            costs = np.fmin(moves, 2 * self._furthest).mean(-1).clip(max=self._furthest)
            for i, j in zip(*linear_sum_assignment(costs)):
                if costs[i, j] < self._furthest:
                    identities[i] = known[j]
        new = np.flatnonzero(identities < 0)
        identities[new] = self._count + np.arange(len(new))
        self._count += len(new)
        for identity, seen in zip(identities.tolist(), points):
            self._last_seen[identity] = _Sighting(time, seen)
        return identities

    def assign_lone(self, time: int, points: np.ndarray) -> np.ndarray:
        """As `assign`, while there has only ever been one individual. It is the same one, however far it leaps."""
        (seen,) = points
        self._count = 1
        self._last_seen = {0: _Sighting(time, seen)}
        return np.zeros(1, int)
