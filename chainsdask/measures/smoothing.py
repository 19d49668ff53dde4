"""Cleaning the paths of points: dropping doubtful ones and spikes, bridging short gaps, and smoothing.

Times are (frames,) rising seconds. Below `smoothed`, a path is (frames,) points as x + iy, NaN where there is none.
Every step is local: a frame's result depends only on the frames within `Smoothing.reach` seconds of it.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chainsdask.core.poses import as_complex
from chainsdask.core.sequences import batches

NOWHERE = complex(np.nan, np.nan)
# Clocks are coarse, and 29.97 frames a second should be treated as 30 are.
CLOCK_SLACK = 1.02
# A point is compared with this many sure ones on each side, so a spike can last that many frames. More takes longer
# errors away, and with them real twitches.
_SPIKE_NEIGHBOURS = 2
# A spike is further from its neighbours' median than this many times their own usual distance from it, plus this many
# pixels. Less drops smaller errors, and the tips of sharp turns.
_SPIKE_FACTOR, _SPIKE_PIXELS = 4.0, 3.0
# A parabola passes through any three points, so a fit needs two frames on each side to change anything.
_SMALLEST_HALF_WIDTH = 2
_POINTS_AT_ONCE = 1 << 20


@dataclasses.dataclass(frozen=True)
class Smoothing:
    min_score: float = 0.5
    """Points that score less are dropped."""
    max_gap: float = 0.5
    """Seconds. Gaps of up to this long are bridged by a straight line."""
    window: float = 0.2
    """Seconds from the first to the last frame of each fit. With 0, spikes stay and nothing is smoothed."""
    most_frames: int | None = 7
    """In a fit. A fast camera is there for fast movements, which the whole window would blur."""

    @property
    def reach(self) -> float:
        """Seconds on each side of a frame that, with one more frame, decide its result."""
        return 3 * CLOCK_SLACK * (self.max_gap + self.window)


class Smoothed(NamedTuple):
    points: np.ndarray
    """(frames, ..., 2), NaN in gaps that were too long to bridge."""
    is_bridged: np.ndarray
    """(frames, ...)"""


def smoothed(times: np.ndarray, points: np.ndarray, scores: np.ndarray, smoothing: Smoothing) -> Smoothed:
    """Clean the (frames, ..., 2) points, which have (frames, ...) scores. Each path is cleaned by itself.

    Give a frame in which an individual was not found as NaN: frames that are left out are not taken for a gap.
    """
    is_sure = (scores >= smoothing.min_score) & np.isfinite(points).all(-1)
    places = np.where(is_sure, as_complex(points.astype(float)), NOWHERE)
    paths = places.reshape(len(times), math.prod(scores.shape[1:]))
    is_bridged = np.zeros(paths.shape, bool)
    half_widths = _half_widths(times, smoothing)
    for path, bridges in zip(paths.T, is_bridged.T):
        path[spikes(times, path, smoothing)] = NOWHERE
        was_missing = np.isnan(path)
        path[:] = fitted(times, bridged(times, path, smoothing.max_gap), half_widths)
        bridges[:] = was_missing & ~np.isnan(path)
    return Smoothed(np.stack([paths.real, paths.imag], -1).reshape(points.shape), is_bridged.reshape(scores.shape))


def spikes(times: np.ndarray, path: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """The frames in which the point leaps away and comes back, by Hampel's test."""
    seen = np.flatnonzero(~np.isnan(path))
    if len(seen) <= _SPIKE_NEIGHBOURS or not smoothing.window:
        return seen[:0]

    def around(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values[seen], _SPIKE_NEIGHBOURS, constant_values=np.nan)
        return sliding_window_view(padded, 2 * _SPIKE_NEIGHBOURS + 1)

    is_near = np.abs(around(times) - times[seen, None]) <= CLOCK_SLACK * (smoothing.max_gap + smoothing.window)
    neighbours = np.where(is_near, around(path), NOWHERE)
    counts = is_near.sum(1)
    middles = _medians(neighbours.real, counts) + 1j * _medians(neighbours.imag, counts)
    offsets = np.abs(neighbours - middles[:, None])
    is_far = offsets[:, _SPIKE_NEIGHBOURS] > _SPIKE_FACTOR * _medians(offsets, counts) + _SPIKE_PIXELS
    # Between frames that are far apart, an animal has time to go and come back.
    is_brief = np.gradient(times)[seen] <= CLOCK_SLACK * smoothing.window
    return seen[is_far & is_brief]


def _medians(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median of each row's `counts` values that are not NaN. np.nanmedian takes ten times as long."""
    ordered = np.sort(values, axis=1)
    rows = np.arange(len(values))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2


def bridged(times: np.ndarray, path: np.ndarray, max_gap: float) -> np.ndarray:
    """The path, with a straight line at an even speed across each gap whose frames last at most `max_gap` seconds."""
    is_missing = np.isnan(path)
    seen = np.flatnonzero(~is_missing)
    filled = path.copy()
    if len(seen) < 2:
        return filled
    missing = seen[0] + np.flatnonzero(is_missing[seen[0] : seen[-1]])
    following = np.searchsorted(seen, missing)
    gaps = times[seen[following]] - times[seen[following - 1] + 1]
    short = missing[gaps <= CLOCK_SLACK * max_gap]
    filled[short] = np.interp(times[short], times[seen], path[seen])
    return filled


def _half_widths(times: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """(frames,) how many frames on each side lie within the window."""
    frames = np.arange(len(times))
    half = CLOCK_SLACK * smoothing.window / 2
    before = frames - np.searchsorted(times, times - half)
    after = np.searchsorted(times, times + half, "right") - 1 - frames
    return np.minimum(before, after).clip(max=smoothing.most_frames // 2 if smoothing.most_frames else len(times))


def fitted(times: np.ndarray, path: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
    """Each point, moved onto the parabola in time that best fits it and `half_widths` frames on each side.

    For evenly spaced frames, this is the quadratic Savitzky-Golay filter. Near a gap, both sides of the window shrink.
    """
    frames = np.arange(len(path))
    is_missing = np.isnan(path)
    last_gap = np.maximum.accumulate(np.where(is_missing, frames, -1))
    next_gap = np.minimum.accumulate(np.where(is_missing, frames, len(path))[::-1])[::-1]
    half_widths = np.minimum(half_widths, np.minimum(frames - last_gap, next_gap - frames) - 1)
    result = path.copy()
    for half_width in np.unique(half_widths[half_widths >= _SMALLEST_HALF_WIDTH]).tolist():
        alike = np.flatnonzero(half_widths == half_width)
        for some in batches(range(len(alike)), max(_POINTS_AT_ONCE // half_width, 1)):
            centres = alike[some[0] : some[-1] + 1]
            # (window, centres), so that NumPy's inner loops are long.
            windows = centres + np.arange(-half_width, half_width + 1)[:, None]
            result[centres] = (_parabola_weights(times[windows] - times[centres]) * path[windows]).sum(0)
    return result


def _parabola_weights(offsets: np.ndarray) -> np.ndarray:
    """For (window, n) times, the weights of the values that give their least-squares parabola at time 0.

    They are the first row of the inverse of the normal equations, by its cofactors.
    """
    squares = offsets * offsets
    first, second, third, fourth = (power.sum(0) for power in (offsets, squares, squares * offsets, squares * squares))
    weights = (
        (second * fourth - third * third)
        + (second * third - first * fourth) * offsets
        + (first * third - second * second) * squares
    )
    totals = weights.sum(0)
    # Frames that share a time decide no parabola, and get their mean.
    return np.divide(weights, totals, out=np.full_like(weights, 1 / len(weights)), where=totals > 0)
