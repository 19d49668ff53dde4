"""The compiled loops of a `VoteMap`.

Target t's votes are the first `counts[t]` entries of its rows of `xs`, `ys`, `weights` and `features`, which are each
(targets, room). A vote's weight is multiplied by the `factors` entry of the feature that cast it.
"""

import numpy as np

from chainsdask.core.jit import inlined, kernel

MOST_SEEDS = 160
"""Places at which a target's density is first measured. More find fainter peaks, and each goes through every vote."""
# Steps of mean shift. More reach a peak's very top, from a seed that is already near it.
_SHIFTS = 4
# Lighter votes are dropped, which saves time and lowers each peak a little.
_LEAST_VOTE = 1e-4
# The two radii that sharpness compares, as multiples of the kernel's.
_NARROW = 2 / 3
_WIDE = 2.0


@kernel
def cast_votes(
    rows: np.ndarray,
    match_weights: np.ndarray,
    views: np.ndarray,
    shifts: np.ndarray,
    positions: np.ndarray,
    voters: np.ndarray,
    targets: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`xs`, `ys`, `weights`, `features` and `counts`, from the fields of `Matches` and of the bank."""
    shape = targets.shape[1], rows.size
    xs = np.empty(shape, np.float32)
    ys = np.empty(shape, np.float32)
    weights = np.empty(shape, np.float32)
    features = np.empty(shape, np.int32)
    counts = np.zeros(targets.shape[1], np.int64)
    falloff = np.float32(-0.5 / reach**2)
    for j in range(rows.shape[0]):
        for a in range(rows.shape[1]):
            if match_weights[j, a] < _LEAST_VOTE:
                continue
            for t in range(len(counts)):
                if voters[rows[j, a], t]:
                    x = targets[views[j, a], t, 0] + shifts[j, a, 0]
                    y = targets[views[j, a], t, 1] + shifts[j, a, 1]
                    squared = (x - positions[j, 0]) ** 2 + (y - positions[j, 1]) ** 2
                    weight = match_weights[j, a] * np.exp(falloff * squared)
                    # A light vote is written and then overwritten, which is quicker than a branch.
                    n = counts[t]
                    xs[t, n], ys[t, n] = x, y
                    weights[t, n] = weight
                    features[t, n] = j
                    counts[t] += weight >= _LEAST_VOTE
    return xs, ys, weights, features, counts


@inlined
def _moments(
    xs: np.ndarray, ys: np.ndarray, weights: np.ndarray, x: np.float32, y: np.float32, scale: np.float32
) -> tuple:
    """The density at (x, y), and the mean-shift step from there. `scale` is 1 / radius^2."""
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
def sharpness(
    xs: np.ndarray,
    ys: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    counts: np.ndarray,
    factors: np.ndarray,
    radius: np.float32,
    places: np.ndarray,
    heights: np.ndarray,
) -> np.ndarray:
    ratios = np.zeros(heights.shape)
    narrow_scale = (_NARROW * radius) ** -2
    wide_scale = (_WIDE * radius) ** -2
    for t in range(len(counts)):
        for peak in range(heights.shape[1]):
            if heights[t, peak] <= 0:
                continue
            x, y = places[t, peak, 0], places[t, peak, 1]
            narrow = 0.0
            wide = 1e-300
            for i in range(counts[t]):
                squared = (xs[t, i] - x) ** 2 + (ys[t, i] - y) ** 2
                weight = np.float64(weights[t, i]) * factors[features[t, i]]
                narrow += weight * max(1 - narrow_scale * squared, 0) ** 2
                wide += weight * max(1 - wide_scale * squared, 0) ** 2
            ratios[t, peak] = narrow / wide
    return ratios


@kernel
def mean_shift_peaks(
    all_xs: np.ndarray,
    all_ys: np.ndarray,
    all_weights: np.ndarray,
    features: np.ndarray,
    counts: np.ndarray,
    factors: np.ndarray,
    radius: np.float32,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The places and the heights of `Peaks`. Each is climbed from the highest seed that no earlier one is near."""
    places = np.full((len(counts), count, 2), np.nan, np.float32)
    heights = np.zeros((len(counts), count), np.float32)
    scale = np.float32(1) / (radius * radius)
    for t in range(len(counts)):
        n = counts[t]
        xs, ys = all_xs[t, :n], all_ys[t, :n]
        weights = np.empty(n, np.float32)
        total = np.float32(0)
        for i in range(n):
            weights[i] = all_weights[t, i] * factors[features[t, i]]
            total += weights[i]

        # Seeds are drawn evenly along the cumulative weight, so any heavy peak has some.
        seeds = np.zeros((MOST_SEEDS + 1, 2), np.float32)
        seed_heights = np.zeros(MOST_SEEDS + 1, np.float32)
        drawn = 0
        passed = np.float32(0)
        for i in range(n):
            passed += weights[i]
            if passed > 0 and drawn <= MOST_SEEDS and passed * MOST_SEEDS >= (drawn + 0.5) * total:
                seeds[drawn, 0], seeds[drawn, 1] = xs[i], ys[i]
                seed_heights[drawn] = _moments(xs, ys, weights, xs[i], ys[i], scale)[0]
                drawn += 1

        for peak in range(count):
            best = 0
            for i in range(drawn):
                if seed_heights[i] > seed_heights[best]:
                    best = i
            x, y = seeds[best, 0], seeds[best, 1]
            height = seed_heights[best]
            if height <= 0:
                break
            for _ in range(_SHIFTS):
                height, across, down = _moments(xs, ys, weights, x, y, scale)
                x, y = x + across, y + down
            seed_heights[best] = 0
            for i in range(drawn):
                if scale * ((seeds[i, 0] - x) ** 2 + (seeds[i, 1] - y) ** 2) < 1:
                    seed_heights[i] = 0
            for other in range(peak):
                if scale * ((places[t, other, 0] - x) ** 2 + (places[t, other, 1] - y) ** 2) < 0.5:
                    height = np.float32(0)  # It has climbed to a peak that is already known.
            if height > 0:
                places[t, peak, 0], places[t, peak, 1] = x, y
                heights[t, peak] = height
    return places, heights
