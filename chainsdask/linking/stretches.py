"""Cutting a stream of frames into overlapping stretches, so that memory does not grow with the video."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

# A longer stretch takes more memory, and repeats less work in its margins. Rival paths merge within a few frames, so a
# stretch with this margin has the path that the whole video would.
_STRETCH, _MARGIN = 10_000, 250

_Item = TypeVar("_Item")


def stretches(frames: Iterable[_Item]) -> Iterator[tuple[list[_Item], slice]]:
    """Each stretch of the frames between margins of its neighbours, and the slice that leaves those out."""
    remaining = iter(frames)
    held: list[_Item] = []
    start = 0  # The first stretch has no margin before it.
    while True:
        held = [*held, *itertools.islice(remaining, start + _STRETCH + _MARGIN - len(held))]
        if len(held) <= start:
            return
        yield held, slice(start, start + _STRETCH)
        held = held[start + _STRETCH - _MARGIN :]
        start = _MARGIN
