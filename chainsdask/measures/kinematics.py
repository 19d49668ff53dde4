"""Distance, speed, stillness and angles. Points are x + iy, NaN where there is none, and times are rising seconds."""

import math
from typing import NamedTuple

import numpy as np

from chainsdask.measures.smoothing import CLOCK_SLACK, NOWHERE

# Seconds. A shorter pause is not stillness. Less counts the turning point of a quick dash as a rest.
SHORTEST_REST = 0.5
# Jitter has the whole of a rest in which to reach the smallest move by chance, so there it must go this much further.
STILL_FACTOR = 2


def walked(places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(frames,) the path that the steps alone make, in the frames that have a place."""
    return np.where(np.isnan(places), NOWHERE, np.nancumsum(steps))


def speeds(times: np.ndarray, path: np.ndarray) -> np.ndarray:
    """(frames,) by central differences as in np.gradient, and by one-sided ones beside a gap."""
    spans = np.diff(times)
    velocities = np.diff(path) / np.where(spans > 0, spans, np.inf)
    before = np.concatenate([[np.nan], velocities])
    after = np.concatenate([velocities, [np.nan]])
    span_before = np.concatenate([[0], spans])
    span_after = np.concatenate([spans, [0]])
    central = (before * span_after + after * span_before) / np.maximum(span_before + span_after, 1e-12)
    return np.abs(np.where(np.isnan(before), after, np.where(np.isnan(after), before, central)))


def stillness(times: np.ndarray, path: np.ndarray, still_speed: float) -> np.ndarray:
    """(frames,) whether each lies in some SHORTEST_REST seconds in which the path keeps within a small box.

    The box's diagonal is as far as `still_speed` goes in that time.
    """
    frames = np.arange(len(path))
    is_missing = np.isnan(path)
    next_gap = np.minimum.accumulate(np.where(is_missing, frames, len(path))[::-1])[::-1]
    wanted_ends = np.searchsorted(times, times + SHORTEST_REST / CLOCK_SLACK)
    ends = np.minimum(wanted_ends, next_gap - 1).clip(min=frames)
    # A sighting that is shorter than a rest is judged as a whole.
    is_whole = (ends == wanted_ends) | np.concatenate([[True], is_missing[:-1]])
    bounds = np.column_stack([frames, ends + 1]).ravel()

    def extents(values: np.ndarray) -> np.ndarray:
        padded = np.append(values, 0)
        return (np.maximum.reduceat(padded, bounds) - np.minimum.reduceat(padded, bounds))[::2]

    furthest = still_speed * np.maximum(times[ends] - times, SHORTEST_REST)
    is_rest = is_whole & (np.hypot(extents(path.real), extents(path.imag)) <= furthest)
    return np.maximum.accumulate(np.where(is_rest, ends, -1)) >= frames


class Travel(NamedTuple):
    distances: np.ndarray
    """(frames,) from the waypoint before, at each waypoint, and 0 elsewhere."""
    waypoints: np.ndarray
    """The frames at which a move was counted, or at which the animal came into sight."""


class Odometer:
    """Counts a move only once the animal is `min_move` from where one was last counted, so that jitter adds nothing.

    A slow walk is still counted in full, in fewer and longer steps.
    """

    def __init__(self, min_move: float) -> None:
        self._min_move = min_move
        self._last_waypoint = NOWHERE
        self._uncounted = 0j

    def advance(self, times: np.ndarray, places: np.ndarray, steps: np.ndarray, own: slice) -> Travel:
        """Count the `own` frames of these (frames,) places and steps. The step of a frame after a gap is NaN.

        A place leaps a little when a part comes or goes, and the sum of the steps drifts. A true move shows in both.
        """
        longer = STILL_FACTOR * self._min_move
        is_resting = stillness(times, walked(places, steps), longer / SHORTEST_REST)
        smallest = np.where(is_resting, longer, self._min_move)
        frames = np.flatnonzero(~np.isnan(places[own]))
        waypoints, lengths = [], []
        for frame, place, step, enough in zip(
            frames.tolist(), *(values[own][frames].tolist() for values in (places, steps, smallest))
        ):
            self._uncounted = min(self._uncounted + step, place - self._last_waypoint, key=abs)
            length = abs(self._uncounted)
            if length >= enough or math.isnan(length):
                waypoints.append(frame)
                lengths.append(length)
                self._last_waypoint = place
                self._uncounted = 0j
        distances = np.zeros(len(places[own]))
        distances[waypoints] = np.nan_to_num(lengths)
        return Travel(distances, np.array(waypoints, int))


def angles(first: np.ndarray, vertex: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Degrees at the vertex, from 0 when folded to 180 when straight. NaN if it coincides with another point."""
    turns = (last - vertex) * (first - vertex).conj()
    return np.where(turns == 0, np.nan, np.abs(np.angle(turns, deg=True)))
