"""Covering many rectangles with a few, so that features are computed once where they overlap."""

import numpy as np

from chainsdask.core.jit import inlined, kernel

_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)


def covering_patches(starts: np.ndarray, stops: np.ndarray, padding: int) -> tuple[np.ndarray, np.ndarray]:
    """The (k, 2) starts and stops of patches that hold each of the rectangles from (m, 2) `starts` to `stops`.

    A patch costs its area with `padding` added to its width and its height. Two become one wherever that costs less.
    """
    patches = np.hstack([starts, stops + padding], dtype=np.int64)
    count = _merge(patches)
    patch_starts, padded_stops = np.hsplit(patches[:count], 2)
    return patch_starts, padded_stops - padding


@inlined
def _area(these: np.ndarray, i: int, j: int) -> int:
    """Of the least rectangle that holds both."""
    width = max(these[i, _RIGHT], these[j, _RIGHT]) - min(these[i, _LEFT], these[j, _LEFT])
    height = max(these[i, _BOTTOM], these[j, _BOTTOM]) - min(these[i, _TOP], these[j, _TOP])
    return width * height


@kernel
def _merge(patches: np.ndarray) -> int:
    """Each in turn absorbs the earlier one that saves most, while any does. Those left come first, and are counted."""
    count = 0
    for new in range(len(patches)):
        while True:
            best = -1
            most_saved = 0
            for old in range(count):
                saved = _area(patches, old, old) + _area(patches, new, new) - _area(patches, old, new)
                if saved > most_saved:
                    best = old
                    most_saved = saved
            if best < 0:
                break
            for side in (_LEFT, _TOP):
                patches[new, side] = min(patches[new, side], patches[best, side])
            for side in (_RIGHT, _BOTTOM):
                patches[new, side] = max(patches[new, side], patches[best, side])
            count -= 1
            for side in range(4):
                patches[best, side] = patches[count, side]
        for side in range(4):
            patches[count, side] = patches[new, side]
        count += 1
    return count
