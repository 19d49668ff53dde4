"""The feature graph: S and A of the paper's equation 3.

The paper's own estimators are not known, so these are this project's. Lengths are in units of `s`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from chainsdask.core.jit import kernel

NEAREST_LINK, FURTHEST_LINK = 0.5, 1.5
_LEAST_SHARE = 1e-3
_LEAST_JOINED = 1e-3


@dataclass(frozen=True)
class Matches:
    """n test features, each with its k nearest training features."""

    positions: np.ndarray
    """(n, 2)"""
    rows: np.ndarray
    """(n, k) rows of the index."""
    weights: np.ndarray
    """(n, k) each neighbour's share of the density at the feature, or 0 for a neighbour from the background."""
    views: np.ndarray
    """(n, k) the training view that each neighbour came from."""
    shifts: np.ndarray
    """(n, k, 2) the feature's position less the neighbour's: where that whole view would lie on this image."""

    @property
    def object_share(self) -> np.ndarray:
        """P(f) / P_W(f) for each feature, up to a constant."""
        return np.maximum(self.weights.sum(1), _LEAST_SHARE)


def source_vector(matches: Matches, width: float, leak: float) -> np.ndarray:
    """S: the weight on neighbours that lay where the feature does, relative to the reference at the origin.

    Features more than one link from the reference keep the share `leak` of that.
    """
    agreement = np.exp(np.einsum("jak,jak->ja", matches.shifts, matches.shifts) * np.float32(-0.5 / width**2))
    within_reach = np.einsum("jk,jk->j", matches.positions, matches.positions) <= FURTHEST_LINK**2
    return (matches.weights * agreement).sum(1) * np.where(within_reach, 1.0, leak)


def adjacency(matches: Matches, width: float) -> sparse.coo_array:
    """A, up to a constant: A[j, k] is the weight of the link from feature k to feature j."""
    pairs = pair_density(matches, width)
    pairs.data /= matches.object_share[pairs.col]
    return pairs


def pair_density(matches: Matches, width: float, least: float = _LEAST_JOINED) -> sparse.coo_array:
    """The kernel density of each pair of features that are a link's length apart, over training pairs.

    A Gaussian kernel on a pair is a product of kernels on its two descriptors and on its offset. So the density is a
    join of the two neighbour lists on the training view, and pairs need no index. Weights below `least` are left out.
    """
    features, ranks = np.nonzero(matches.weights > least)
    views = matches.views[features, ranks]
    order = np.argsort(views, kind="stable")
    ends = np.searchsorted(views[order], views, "right")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    count = len(matches.positions)
    room = min(int((ends - places).sum()), count * count // 2)
    low, high, values = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    entries = features[order], ranks[order]
    joined = (features[order], matches.weights[entries], matches.shifts[entries])
    used = _join(matches.positions, features, places, ends, *joined, np.float32(width), low, high, values)
    low, high, values = low[:used], high[:used], values[:used]
    return sparse.coo_array(
        (np.tile(values, 2), (np.hstack([low, high]), np.hstack([high, low]))), shape=(count, count)
    )


@kernel
def _join(
    positions: np.ndarray,
    features: np.ndarray,
    places: np.ndarray,
    ends: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    width: np.float32,
    low: np.ndarray,
    high: np.ndarray,
    values: np.ndarray,
) -> int:
    """Entry e belongs to `features[e]`. In the arrays sorted by view it is at `places[e]`, and its view `ends[e]`."""
    sums, partners = np.zeros(len(positions)), np.empty(len(positions), np.int32)
    falloff = np.float32(0.5) / (width * width)
    used = found = 0
    for e in range(len(features)):
        j, a = features[e], places[e]
        for b in range(a + 1, ends[e]):
            exponent = falloff * ((shifts[a, 0] - shifts[b, 0]) ** 2 + (shifts[a, 1] - shifts[b, 1]) ** 2)
            if exponent < 12:
                k = owners[b]
                gap = (positions[j, 0] - positions[k, 0]) ** 2 + (positions[j, 1] - positions[k, 1]) ** 2
                if NEAREST_LINK**2 <= gap <= FURTHEST_LINK**2:
                    if sums[k] == 0:
                        partners[found] = k
                        found += 1
                    sums[k] += np.float64(weights[a]) * weights[b] * np.exp(-exponent)
        if e + 1 == len(features) or features[e + 1] != j:
            for k in partners[:found]:
                low[used], high[used], values[used] = j, k, sums[k]
                sums[k] = 0
                used += 1
            found = 0
    return used
