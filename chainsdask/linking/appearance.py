"""Telling individuals apart by their looks, as far as the video shows that they can be.

Sightings on one tracklet show how one individual's looks vary, and neighbours in a frame show how two differ.
Fisher's discriminants of the two turn a look into a few features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import cKDTree

from chainsdask.linking.sightings import Sightings
from chainsdask.linking.sketch import Sketch

# More tell more individuals apart, and need more looks to learn each of them.
_FEWEST_FEATURES, _MOST_FEATURES = 6, 24
_MOST_PAIRS = 4000
# In frames. Looks that are further apart on a tracklet differ more as they would across a gap, and are fewer.
_LONGEST_LAG = 200
# In lengths. Neighbours this near share their light and their floor, so what differs between them is their own.
_NEARBY = 2.0
# The most that one independent look can say against an identity. More lets a few misplaced poses overrule motion.
_MOST_A_LOOK = 4.0
# Squared distances between two individuals, in deviations of one's looks. Below the first they are look-alikes, and
# looks have no say; from the second they have their full say. Sorting look-alikes by noise alone reaches about 2.5.
ALIKE, _DISTINCT = 3.0, 9.0
# An individual's past counts for at most this many looks, so that its mean follows slow change.
_LONGEST_PAST = 2000.0
# What a guess at an individual's mean is worth, in independent looks.
_GUESS_LOOKS = 20.0
# The squared mean size of a difference over its mean square is 0.64 for noise, and 1 if it is always the same. Lower
# parts more individuals that have been mixed up, and more look-alikes by their postures.
_STEADY = 0.82


def shrunk_covariance(covariance: np.ndarray, samples: float) -> np.ndarray:
    """A (bytes, bytes) covariance, shrunk toward a sphere, and further when it is from few independent samples."""
    size = len(covariance)
    ridge = (0.03 + size / (size + 10 * samples)) * np.trace(covariance) / size
    return covariance + (ridge + 1) * np.eye(size)


def _nearness(distances: np.ndarray) -> np.ndarray:
    return 1 / (1 + (distances / _NEARBY) ** 4)


class Metric(NamedTuple):
    directions: np.ndarray
    """(bytes, features), along each of which one individual's looks have about unit variance."""
    ratios: np.ndarray
    """(features,) the variance among individuals, as a multiple of that."""

    def features(self, looks: np.ndarray) -> np.ndarray:
        blocks = np.array_split(looks, len(looks) // _MOST_PAIRS + 1)
        return np.concatenate([(block - np.float32(128)) @ self.directions for block in blocks])


class _Scatter:
    """Half the mean outer product of the differences between pairs of looks."""

    def __init__(self, size: int) -> None:
        self._sum = np.zeros((size, size))
        self.weight = 0.0

    def add(self, covariance: np.ndarray, weight: float) -> None:
        self._sum += weight * covariance
        self.weight += weight

    def add_pairs(self, looks: np.ndarray, these: np.ndarray, those: np.ndarray, weights: np.ndarray) -> None:
        step = len(these) // _MOST_PAIRS + 1
        scales = np.sqrt(step * weights[::step, None] / 2, dtype=np.float32)
        differences = (looks[these[::step]].astype(np.float32) - looks[those[::step]]) * scales
        self._sum += differences.T @ differences
        self.weight += step * weights[::step].sum()

    @property
    def mean(self) -> np.ndarray:
        return self._sum / max(self.weight, 1e-9)


class MetricLearner:
    def __init__(self, size: int) -> None:
        self._within = _Scatter(size)
        self._between = _Scatter(size)

    def add_frames(self, seen: Sightings, looks: np.ndarray, sketch: Sketch) -> None:
        solid = np.flatnonzero(sketch.is_solid)
        order = solid[np.argsort(sketch.tracklets[solid], kind="stable")]
        tracklets = sketch.tracklets[order]
        lags = np.minimum(np.bincount(tracklets)[tracklets] // 2, _LONGEST_LAG)
        partners = (np.arange(len(order)) + lags).clip(max=len(order) - 1)
        is_paired = (lags > 0) & (tracklets[partners] == tracklets)
        these, those = order[is_paired], order[partners[is_paired]]
        clarity = sketch.clarity
        self._within.add_pairs(looks, these, those, sketch.novelty[these] * clarity[these] * clarity[those])

        neighbours = sketch.neighbours[solid]
        is_paired = (neighbours != solid) & sketch.is_solid[neighbours]
        these, those = solid[is_paired], neighbours[is_paired]
        weights = sketch.novelty[these] * clarity[these] * clarity[those] * _nearness(seen.apart(these, those))
        self._between.add_pairs(looks, these, those, weights)

    def add_labelled(self, means: np.ndarray, within: np.ndarray) -> None:
        """Labelled individuals count for a part of the video, so strangers' own differences are still found."""
        self._between.add(within + np.cov(means.T), max(self._between.weight / 2, 1))
        self._within.add(within, 20)

    def metric(self, individuals: int) -> Metric:
        """It has no features if no two individuals were ever seen together."""
        size = len(self._within.mean)
        if not size or not self._between.weight or not self._within.weight:
            return Metric(np.empty((size, 0), np.float32), np.empty(0))
        count = min(max(individuals + 2, _FEWEST_FEATURES), _MOST_FEATURES)
        within = shrunk_covariance(self._within.mean, self._within.weight)
        ratios, directions = eigh(self._between.mean, within, subset_by_index=(size - count, size - 1))
        return Metric(directions.astype(np.float32), ratios)


@dataclass(frozen=True)
class LookMoments:
    """The weighted sums that give the mean and the covariance of some of an individual's looks."""

    weight: float
    """In independent looks."""
    total: np.ndarray
    """(features,)"""
    squares: np.ndarray
    """(features, features)"""

    @classmethod
    def of(cls, features: np.ndarray, weights: np.ndarray) -> "LookMoments":
        return cls(float(weights.sum()), weights @ features, (features.T * weights) @ features)

    @classmethod
    def about(cls, mean: np.ndarray) -> "LookMoments":
        """A guess, with the variance that the metric expects."""
        return cls(_GUESS_LOOKS, _GUESS_LOOKS * mean, _GUESS_LOOKS * (np.outer(mean, mean) + np.eye(len(mean))))

    def __add__(self, other: "LookMoments") -> "LookMoments":
        return LookMoments(self.weight + other.weight, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> np.ndarray:
        return self.total / max(self.weight, 1e-9)

    @property
    def scatter(self) -> np.ndarray:
        return self.squares - np.outer(self.total, self.mean)

    def faded(self) -> "LookMoments":
        share = _LONGEST_PAST / max(self.weight, _LONGEST_PAST)
        return LookMoments(share * self.weight, share * self.total, share * self.squares)


def sameness_log_odds(one: LookMoments, others: Sequence[LookMoments], metric: Metric) -> np.ndarray:
    """The log odds that each of the others is of the same individual as `one`, rather than of a stranger."""
    weights = np.array([other.weight for other in others])[:, None]
    # However many looks there are, an individual's mean is somewhat different in another place.
    same = 0.5 + 1 / (one.weight + 1e-9) + 1 / (weights + 1e-9)
    different = same + 2 * (metric.ratios - ALIKE).clip(0)
    squares = (np.array([other.mean for other in others]) - one.mean) ** 2
    return 0.5 * (np.log(different / same) + squares / different - squares / same).sum(1)


def steady_difference(differences: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """If (n, features) differences between two individuals are one vector or its opposite, that vector.

    It is there however the two have been mixed up.
    """
    if weights.sum() < _GUESS_LOOKS / 4:
        return None
    variances, directions = np.linalg.eigh((differences.T * weights) @ differences / weights.sum())
    size = np.average(np.abs(differences @ directions[:, -1]), weights=weights)
    return size * directions[:, -1] if size**2 > max(_STEADY * variances[-1], _DISTINCT) else None


class Appearances:
    """Each individual's looks are normal about its own mean, with a covariance that all share."""

    def __init__(self, moments: Sequence[LookMoments], features: np.ndarray, sketch: Sketch) -> None:
        size = features.shape[1]
        self._weights = np.array([one.weight for one in moments])
        covariance = (sum(one.scatter for one in moments) + size * np.eye(size)) / (self._weights.sum() + size)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        self._means = np.array([one.mean for one in moments]) @ whitening
        self._features = features @ whitening
        self._sketch = sketch
        is_known = self._weights > 0
        self._least = cKDTree(self._means[is_known]).query(self._features)[0] ** 2 if size and is_known.any() else None

    def trust(self, a: int, b: int, together: np.ndarray, distances: np.ndarray) -> float:
        """From 0 to 1: how far looks tell individuals a and b apart.

        `together` is (2, n): their sightings in frames that show both, at these `distances`. A difference that is not
        there when they are side by side belongs to their places, and not to them.
        """
        if self._least is None or not min(self._weights[a], self._weights[b]) > 0:
            return 0.0
        direction = self._means[a] - self._means[b]
        square = float(direction @ direction)
        by_chance = len(direction) * (1 / self._weights[a] + 1 / self._weights[b])
        if square - by_chance <= ALIKE:
            return 0.0
        first, second = together
        weights = self._sketch.clarity[first] * self._sketch.clarity[second] * _nearness(distances)
        differences = (self._features[first] - self._features[second]) @ direction
        side_by_side = (weights @ (differences**2 / square - 2) + square) / (weights.sum() + 1)
        return float(np.interp(min(square - by_chance, side_by_side), [ALIKE, _DISTINCT], [0, 1]))

    def costs(self, sightings: np.ndarray, individual: int) -> np.ndarray:
        """Of giving each of the sightings to the individual, rather than to the one that it looks most like."""
        assert self._least is not None
        rests = self._features[sightings] - self._means[individual]
        excess = (np.einsum("ij,ij->i", rests, rests) - self._least[sightings]) / 2
        return excess.clip(max=_MOST_A_LOOK) * self._sketch.novelty[sightings] * self._sketch.clarity[sightings]
