"""When each of a recording's frames was taken, and the stretches in which they are measured."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chainsdask.measures.tallies import Clock

# A longer stretch takes more memory, and repeats less work in its margins.
STRETCH = 4096
# So that a frame at 59.9999999 s, by the rounding of its clock, begins the second minute.
_ROUNDING_SECONDS = 1e-6


class Stretch(NamedTuple):
    numbers: range
    """With the margins."""
    clock: Clock
    own: slice
    """Leaves the margins out."""


class Timeline:
    def __init__(self, frames: range, times: np.ndarray | None, rate: float | None, bin_seconds: float | None) -> None:
        """`times` is of all the recording's frames, by number. If it is None, they come at a steady `rate`."""
        self.frames = frames
        self._times = times
        self._rate = rate or np.inf
        self._bin_seconds = bin_seconds or np.inf
        self.start = float(self._at(np.array(frames[0])))
        """Seconds from the recording's frame 0."""
        self.bins = range(self.bin_of(frames[-1]) + 1)

    def _at(self, numbers: np.ndarray) -> np.ndarray:
        return numbers / self._rate if self._times is None else self._times[numbers]

    def bin_of(self, number: int) -> int:
        return int(self._bins(self._at(np.array(number)) - self.start))

    def _bins(self, times: np.ndarray) -> np.ndarray:
        return np.floor((times + _ROUNDING_SECONDS) / self._bin_seconds).astype(int)

    def _clock(self, numbers: range) -> Clock:
        each = np.arange(numbers.start, numbers.stop, numbers.step)
        times = self._at(each) - self.start
        if len(self.frames) == 1:
            return Clock(times, np.array([1 / self._rate]), self._bins(times))
        # The last frame lasts as long as the one before it.
        following = np.minimum(each + numbers.step, self.frames[-1])
        return Clock(times, self._at(following) - self._at(following - numbers.step), self._bins(times))

    def stretches(self, margin: float) -> Iterator[Stretch]:
        """They are cut by position alone. Each has `margin` seconds and two frames more on each side."""
        frames = self.frames

        def time_of(number: int) -> float:
            return float(self._at(np.array(number)))

        for start in range(0, len(frames), STRETCH):
            stop = min(start + STRETCH, len(frames))
            low = max(bisect.bisect_left(frames, time_of(frames[start]) - margin, key=time_of) - 2, 0)
            high = bisect.bisect_right(frames, time_of(frames[stop - 1]) + margin, key=time_of) + 2
            yield Stretch(frames[low:high], self._clock(frames[low:high]), slice(start - low, stop - low))
