"""Scale pyramids, in tiles, so that memory does not grow with the image."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chainsdask.features.views import View, halved, needs_halving

# A tile's side in pixels. A larger one needs more memory, and repeats less work where tiles overlap.
_TILE = 1536
# The largest object that is sought, as a multiple of the image's size: one that the frame crops a little.
_LARGEST_OBJECT = 1.15


class Tile(NamedTuple):
    """Part of a level. Its `core` (left, top, right, bottom, in its own pixels) is shared with no other tile."""

    view: View
    picture: np.ndarray
    core: tuple[float, float, float, float]

    def owns(self, points: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.core
        return np.asarray(((points >= (left, top)) & (points < (right, bottom))).all(-1))


def zooms_for(shape: tuple[int, ...], window: float, sizes: tuple[float, float], step: float) -> list[float]:
    """The zooms that bring objects of the given range of sizes to the size `window`, up to one that fills the image."""
    least, most = sizes
    most = min(most, _LARGEST_OBJECT * math.sqrt(shape[0] * shape[1]))
    last_level = max(math.ceil(math.log(most / least, step) - 1e-9), 0)
    return [window / (least * step**level) for level in range(last_level + 1)]


class Pyramid:
    """An image, with its octaves kept, so that many views of it do not each halve it again."""

    def __init__(self, image: np.ndarray) -> None:
        self._octaves = [image]

    def render(self, view: View) -> np.ndarray:
        octave = 0
        while needs_halving(self._octaves[octave], view.zoom * 2**octave):
            octave += 1
            if octave == len(self._octaves):
                self._octaves.append(halved(self._octaves[-1]))
        factor = 2**octave
        octave_to_image = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
        return View(view.matrix @ octave_to_image, view.size).render(self._octaves[octave])

    def tiles(self, zoom: float, margin: tuple[int, int], overlap: int) -> Iterator[Tile]:
        """A level, reaching `margin` (x, y) pixels past the image. Tiles reach `overlap` pixels into each other."""
        height, width = self._octaves[0].shape[:2]
        margin_x, margin_y = margin
        for down, across in itertools.product(
            _spans(height, zoom, margin_y, overlap), _spans(width, zoom, margin_x, overlap)
        ):
            view = View(np.array([[zoom, 0, across.origin], [0, zoom, down.origin]]), (across.length, down.length))
            core = (across.core_start, down.core_start, across.core_stop, down.core_stop)
            yield Tile(view, self.render(view), core)


class _Span(NamedTuple):
    """One side of a tile, in its pixels."""

    origin: float
    """Where the image's first pixel falls."""
    length: int
    core_start: float
    core_stop: float


def _spans(image_length: int, zoom: float, margin: int, overlap: int) -> Iterator[_Span]:
    """The tiles along one side of a level."""
    level_length = round(image_length * zoom) + 2 * margin
    origin = margin + (zoom - 1) / 2
    for first in range(0, max(level_length - overlap, 1), _TILE):
        start = max(first - overlap, 0)
        stop = min(first + _TILE + overlap, level_length)
        core_start = overlap if start > 0 else -math.inf
        core_stop = stop - start - overlap if stop < level_length else math.inf
        yield _Span(origin - start, stop - start, core_start, core_stop)
