"""The kinds of looks in a video, found by clustering its tracklets. A kind is one individual, or look-alikes.

They owe nothing to how the tracklets are joined, so they start the joining off well. They also count individuals that
are seldom all in view.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from chainsdask.linking.appearance import ALIKE, Metric
from chainsdask.linking.sightings import Sightings
from chainsdask.linking.sketch import Sketch

# Clustering takes memory that grows with the square of the number of tracklets.
_MOST_TRACKLETS = 1500
# In independent looks. Shorter tracklets have noisier means, and there are more of them.
_LEAST_LOOKS = 3.0
# In deviations of one individual's looks. Further merges similar marks, and nearer splits one individual.
_KIND_RADIUS = 3.7
# A cluster with less than this share of an individual's part of the looks is of tracklets that went wrong.
_LEAST_SHARE = 0.15
# A kind is several individuals if two of its tracklets run at once for this share of its time.
_SHARED = 0.05


class Kinds(NamedTuple):
    means: np.ndarray
    """(kinds, features), the most seen first. Each has been seen together with every other."""
    is_shared: np.ndarray
    """(kinds,)"""

    def for_each_of(self, individuals: int) -> np.ndarray | None:
        """(individuals, features) means, or None unless the kinds account for just so many."""
        others = individuals - len(self.means)
        if len(self.means) < 2 or others < self.is_shared.sum() or (others and not self.is_shared.any()):
            return None
        return np.concatenate([self.means, self.means[np.resize(np.flatnonzero(self.is_shared), others)]])


class _Tracklet(NamedTuple):
    first: int
    last: int
    weight: float
    look: np.ndarray


class KindFinder:
    def __init__(self) -> None:
        self._tracklets: list[_Tracklet] = []

    def add_frames(self, seen: Sightings, looks: np.ndarray, sketch: Sketch) -> None:
        weights = sketch.novelty * sketch.clarity * sketch.is_solid
        order = np.argsort(sketch.tracklets, kind="stable")
        tracklets = np.split(order, np.flatnonzero(np.diff(sketch.tracklets[order])) + 1)
        long_ones = [tracklets[k] for k in np.flatnonzero(np.bincount(sketch.tracklets, weights) >= _LEAST_LOOKS)]
        for own in sorted(long_ones, key=min)[: _MOST_TRACKLETS - len(self._tracklets)]:
            look = np.average(looks[own], 0, weights[own])
            self._tracklets.append(_Tracklet(seen.times[own[0]], seen.times[own[-1]], weights[own].sum(), look))

    def kinds(self, metric: Metric, individuals: int) -> Kinds:
        """`individuals` is about how many there are."""
        is_telling = metric.ratios > ALIKE
        if len(self._tracklets) < 2 or not is_telling.any():
            return Kinds(np.empty((0, len(is_telling))), np.empty(0, bool))
        firsts, lasts, weights, looks = map(np.array, zip(*self._tracklets))
        features = metric.features(looks)
        clusters = fclusterdata(features[:, is_telling], _KIND_RADIUS, "distance", method="average")
        totals = np.bincount(clusters, weights)
        large = [k for k in np.argsort(-totals, kind="stable") if totals[k] > _LEAST_SHARE * totals.sum() / individuals]
        members = (clusters == np.c_[large]).astype(float)
        overlaps = (np.minimum.outer(lasts, lasts) - np.maximum.outer(firsts, firsts)).clip(0)
        np.fill_diagonal(overlaps, 0)
        together = members @ overlaps @ members.T
        # A cluster that is never seen with some other may be that one in another posture.
        kept: list[int] = []
        for k in range(len(large)):
            if together[k, kept].all():
                kept.append(k)
        shares = members[kept] * weights
        is_shared = np.diag(together) > _SHARED * members @ (lasts - firsts)
        return Kinds(shares @ features / shares.sum(1, keepdims=True), is_shared[kept])
