"""Cutting a stream of frames into overlapping windows, so that memory does not grow with the video."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

# A longer window takes more memory, and repeats less work in its margins.
_MOST_SIGHTINGS, _FEWEST_FRAMES, _MOST_FRAMES = 80_000, 500, 10_000

_Item = TypeVar("_Item")


def window_length(crowd: float) -> int:
    """In frames, for a video with about so many individuals in each."""
    return min(max(int(_MOST_SIGHTINGS / max(crowd, 1)), _FEWEST_FRAMES), _MOST_FRAMES)


def windows(frames: Iterable[_Item], length: int, before: int, after: int) -> Iterator[tuple[list[_Item], slice]]:
    """Each `length` frames between margins of their neighbours, and the slice that leaves those out."""
    remaining = iter(frames)
    held: list[_Item] = []
    start = 0  # The first window has no margin before it.
    while True:
        held = [*held, *itertools.islice(remaining, start + length + after - len(held))]
        if len(held) <= start:
            return
        yield held, slice(start, start + length)
        held = held[start + length - before :]
        start = before
