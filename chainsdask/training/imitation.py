"""An imitation of a detector: true poses, with the noise, the misses and the false poses that a real one has.

It lets identities be tested on more frames than a detector could search. Lengths are in the animals' own.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chainsdask.core import poses
from chainsdask.core.records import DETECTION, point_rows

FALSE = -1
_NOISE, _CROWDED_NOISE = 0.025, 0.06
# Animals are crowded within the first distance, and within the second the lower one is often missed.
_CROWDED, _COVERED = 0.7, 0.3
_MISSED, _MISSED_IF_COVERED = 0.02, 0.5
_STRAY_PART, _FLIPPED, _FOUND_TWICE = 0.01, 0.003, 0.005
# The chance that a false pose appears in a frame, and that it is still there in the next.
_GHOST, _GHOST_STAYS = 0.02, 0.6


class Imitated(NamedTuple):
    rows: np.ndarray
    """Whole poses, surest first."""
    truth: np.ndarray
    """(poses,) which animal each is, or `FALSE`."""


def imitate(
    rng: np.random.Generator, true_poses: Iterable[np.ndarray], length: float, size: tuple[int, int]
) -> Iterator[Imitated]:
    """For each frame's (animals, parts, 2) poses, with NaN for hidden parts. Later animals lie over earlier ones."""
    ghost = None
    for true in true_poses:
        points = poses.as_complex(true)
        is_seen = np.isfinite(points)
        animals = np.flatnonzero(is_seen.mean(1) > 0.4)
        points, is_seen = points[animals], is_seen[animals]
        centres = np.nansum(points, 1, keepdims=True) / is_seen.sum(1, keepdims=True)
        distances = np.abs(centres - centres.T) / length + np.diag(np.full(len(animals), np.inf))
        is_crowded = (distances < _CROWDED).any(1, keepdims=True)
        is_covered = np.triu(distances < _COVERED).any(1)

        is_lost = ~is_seen | (rng.random(points.shape) < _STRAY_PART)
        spreads = length * np.where(is_lost, 0.3, np.where(is_crowded, _CROWDED_NOISE, _NOISE))
        points = np.where(is_seen, points, centres) + spreads * poses.as_complex(rng.normal(0, 1, (*points.shape, 2)))
        points = np.where(rng.random(centres.shape) < _FLIPPED, 2 * centres - points, points)
        scores = np.where(is_lost, 0.2, np.where(is_crowded, 0.65, 0.85)) + rng.uniform(-0.15, 0.15, points.shape)

        is_found = rng.random(len(animals)) > np.where(is_covered, _MISSED_IF_COVERED, _MISSED)
        found = list(zip(points[is_found], scores[is_found], animals[is_found]))
        for i in np.flatnonzero(is_found & (rng.random(len(animals)) < _FOUND_TWICE)):
            found.append((points[i] + length * complex(*rng.normal(0, 0.1, 2)), 0.6 * scores[i], FALSE))
        if rng.random() > _GHOST_STAYS:
            ghost = None
        if len(animals) and rng.random() < _GHOST:
            shape = (points[0] - centres[0]) * np.exp(2j * np.pi * rng.random())
            ghost = shape + complex(*rng.uniform(0, size)), np.full(len(shape), rng.uniform(0.2, 0.8)), FALSE
        if ghost is not None:
            found.append(ghost)
        found.sort(key=lambda pose: -pose[1].mean())
        rows = [
            point_rows(rank, np.column_stack([places.real, places.imag]), part_scores, length / 10)
            for rank, (places, part_scores, _) in enumerate(found)
        ]
        truth = np.array([animal for _, _, animal in found], int)
        yield Imitated(np.concatenate([np.empty(0, DETECTION), *rows], dtype=DETECTION), truth)
