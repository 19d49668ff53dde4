"""Running totals of a quantity that each frame has, in time bins."""

from typing import NamedTuple

import numpy as np


class Clock(NamedTuple):
    """(frames,) arrays."""

    times: np.ndarray
    """Seconds from the first frame that is measured."""
    durations: np.ndarray
    """Seconds until the next frame."""
    bins: np.ndarray

    def cut(self, frames: slice) -> "Clock":
        return Clock(*(values[frames] for values in self))


class Tally:
    """Its arrays have a value for each of its `bins`. Frames whose value is NaN are left out."""

    def __init__(self, bins: range) -> None:
        self.bins = bins
        self.seconds = np.zeros(len(bins))
        self.total = np.zeros(len(bins))
        self.integral = np.zeros(len(bins))
        """Over time. For a quantity that is 0 or 1, the seconds for which it was 1."""
        self.least = np.full(len(bins), np.nan)
        self.greatest = np.full(len(bins), np.nan)
        self.first = np.full(len(bins), np.nan)
        """The time at which it was first other than 0."""

    def add(self, clock: Clock, values: np.ndarray) -> None:
        known = np.flatnonzero(~np.isnan(values))
        if not len(known):
            return
        values = values[known]
        durations = clock.durations[known]
        bins = clock.bins[known] - self.bins.start
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        at = bins[starts]
        self.seconds[at] += np.add.reduceat(durations, starts)
        self.total[at] += np.add.reduceat(values, starts)
        self.integral[at] += np.add.reduceat(values * durations, starts)
        self.least[at] = np.fmin(self.least[at], np.minimum.reduceat(values, starts))
        self.greatest[at] = np.fmax(self.greatest[at], np.maximum.reduceat(values, starts))
        times = np.where(values != 0, clock.times[known], np.nan)
        self.first[at] = np.fmin(self.first[at], np.fmin.reduceat(times, starts))

    def whole(self) -> "Tally":
        """With all its bins as one."""
        merged = Tally(range(1))
        merged.seconds[0] = self.seconds.sum()
        merged.total[0] = self.total.sum()
        merged.integral[0] = self.integral.sum()
        merged.least[0] = np.fmin.reduce(self.least)
        merged.greatest[0] = np.fmax.reduce(self.greatest)
        merged.first[0] = np.fmin.reduce(self.first)
        return merged

    def if_seen(self, values: np.ndarray) -> np.ndarray:
        """NaN for the bins with no frame: an animal that was never seen did not travel 0 cm."""
        return np.where(np.isnan(self.least), np.nan, values)

    @property
    def mean(self) -> np.ndarray:
        return quotient(self.integral, self.seconds)


def quotient(amounts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """NaN where the whole is 0."""
    return amounts / np.where(wholes > 0, wholes, np.nan)
