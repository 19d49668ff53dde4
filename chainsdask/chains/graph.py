"""The feature graph: S and A of the paper's equation 3.

The paper's own estimators are not known, so these are this project's. Lengths are in units of `s`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from chainsdask.core.jit import kernel

NEAREST_LINK, FURTHEST_LINK = 0.5, 1.5
"""The paper's range of distances between two features that are linked."""
# Links are divided by a feature's share on objects. This floor bounds those from a feature that looks like background.
_LEAST_SHARE = 1e-3
# Neighbours of less weight are not joined, nor are pairs whose kernel on the offset is below exp(-_MOST_EXPONENT).
# Both save time, and leave out only the faintest links.
_LEAST_JOINED, _MOST_EXPONENT = 1e-3, 12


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
    """S, (n,): the weight on neighbours that lay where the feature does, relative to the reference at the origin.

        S[j] = sum_a weights[j, a] exp(-|shifts[j, a]|^2 / (2 width^2))

    Features more than one link from the reference keep the share `leak` of that.
    """
    agreement = np.exp(np.einsum("jak,jak->ja", matches.shifts, matches.shifts) * np.float32(-0.5 / width**2))
    within_reach = np.einsum("jk,jk->j", matches.positions, matches.positions) <= FURTHEST_LINK**2
    return (matches.weights * agreement).sum(1) * np.where(within_reach, 1.0, leak)


def adjacency(matches: Matches, width: float) -> sparse.coo_array:
    """A, (n, n) and up to a constant. The link from feature k to feature j weighs J[j, k] / object_share[k]."""
    pairs = pair_density(matches, width)
    pairs.data /= matches.object_share[pairs.col]
    return pairs


def pair_density(matches: Matches, width: float, least: float = _LEAST_JOINED) -> sparse.coo_array:
    """J, (n, n): the kernel density, over training pairs, of each pair of features that are a link's length apart.

        J[j, k] = sum_ab weights[j, a] weights[k, b] exp(-|shifts[j, a] - shifts[k, b]|^2 / (2 width^2))

    where the sum is over neighbours a and b that came from the same training view.

    A Gaussian kernel on a pair is a product of kernels on its two descriptors and on its offset. So the density is a
    join of the two neighbour lists on the training view, and pairs need no index. Weights below `least` are left out.
    """
    # An entry is one neighbour of one feature. They come in order of feature, and are also laid out in order of view.
    features, ranks = np.nonzero(matches.weights > least)
    views = matches.views[features, ranks]
    by_view = np.argsort(views, kind="stable")
    view_ends = np.searchsorted(views[by_view], views, "right")
    places = np.empty_like(by_view)
    places[by_view] = np.arange(len(by_view))
    owners = features[by_view]
    weights = matches.weights[owners, ranks[by_view]]
    shifts = matches.shifts[owners, ranks[by_view]]

    count = len(matches.positions)
    room = min(int((view_ends - places).sum()), count * count // 2)
    low = np.empty(room, np.int32)
    high = np.empty(room, np.int32)
    values = np.empty(room)
    used = _join(
        matches.positions, features, places, view_ends, owners, weights, shifts, np.float32(width), low, high, values
    )
    rows = np.hstack([low[:used], high[:used]])
    columns = np.hstack([high[:used], low[:used]])
    return sparse.coo_array((np.tile(values[:used], 2), (rows, columns)), shape=(count, count))


@kernel
def _join(
    positions: np.ndarray,
    features: np.ndarray,
    places: np.ndarray,
    view_ends: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    width: np.float32,
    low: np.ndarray,
    high: np.ndarray,
    values: np.ndarray,
) -> int:
    """Write J above its diagonal, as `values` at (`low`, `high`), and return how many values that is.

    Entry e is a neighbour of `features[e]`. In `owners`, `weights` and `shifts`, which are in order of view, it is at
    `places[e]`, and its view's entries stop at `view_ends[e]`.
    """
    # One row of J at a time: its sums, and the columns that have any.
    sums = np.zeros(len(positions))
    partners = np.empty(len(positions), np.int32)
    partner_count = 0
    used = 0
    falloff = np.float32(0.5) / (width * width)
    for e in range(len(features)):
        j = features[e]
        a = places[e]
        for b in range(a + 1, view_ends[e]):
            exponent = falloff * ((shifts[a, 0] - shifts[b, 0]) ** 2 + (shifts[a, 1] - shifts[b, 1]) ** 2)
            if exponent < _MOST_EXPONENT:
                k = owners[b]
                squared_gap = (positions[j, 0] - positions[k, 0]) ** 2 + (positions[j, 1] - positions[k, 1]) ** 2
                if NEAREST_LINK**2 <= squared_gap <= FURTHEST_LINK**2:
                    if sums[k] == 0:
                        partners[partner_count] = k
                        partner_count += 1
                    sums[k] += np.float64(weights[a]) * weights[b] * np.exp(-exponent)
        is_row_done = e + 1 == len(features) or features[e + 1] != j
        if is_row_done:
            for k in partners[:partner_count]:
                low[used], high[used], values[used] = j, k, sums[k]
                sums[k] = 0
                used += 1
            partner_count = 0
    return used
