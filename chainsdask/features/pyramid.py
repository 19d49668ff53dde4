"""Scale pyramids, in tiles, so that memory does not grow with the image."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.features.views import View

_TILE = 1536


class Tile(NamedTuple):
    """Part of a level. Its `core` (left, top, right, bottom, in its own pixels) is shared with no other tile."""

    view: View
    picture: np.ndarray
    core: tuple[float, float, float, float]

    def owns(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points >= self.core[:2]) & (points < self.core[2:])).all(-1))


def zooms_for(shape: tuple[int, ...], window: float, sizes: tuple[float, float], step: float) -> list[float]:
    """The zooms that bring objects of the given range of sizes to the size `window`, up to one that fills the image."""
    least, most = sizes[0], min(sizes[1], 1.15 * math.sqrt(shape[0] * shape[1]))
    return [
        window / (least * step**level) for level in range(max(math.ceil(math.log(most / least, step) - 1e-9), 0) + 1)
    ]


class Pyramid:
    def __init__(self, image: np.ndarray) -> None:
        self._octaves = [image]

    def _octave(self, zoom: float) -> tuple[np.ndarray, int]:
        """The halving of the image that bilinear sampling takes to `zoom` with no pixel skipped, and its factor."""
        level = 0
        while zoom * 2**level < 0.55 and min(self._octaves[level].shape[:2]) >= 2:
            if level + 1 == len(self._octaves):
                height, width = (length // 2 for length in self._octaves[level].shape[:2])
                even = self._octaves[level][: 2 * height, : 2 * width]
                self._octaves.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
            level += 1
        return self._octaves[level], 2**level

    def render(self, view: View) -> np.ndarray:
        octave, factor = self._octave(view.zoom)
        matrix = view.matrix @ np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
        return View(matrix, view.size).render(octave)

    def tiles(self, zoom: float, margin: tuple[int, int], overlap: int) -> Iterator[Tile]:
        """A level, reaching `margin` (x, y) pixels past the image. Tiles reach `overlap` pixels into each other."""
        across, down = (
            list(_spans(round(length * zoom) + 2 * pad, pad + (zoom - 1) / 2, overlap))
            for length, pad in zip(self._octaves[0].shape[1::-1], margin)
        )
        for (y, height, top, bottom), (x, width, left, right) in itertools.product(down, across):
            view = View(np.array([[zoom, 0, x], [0, zoom, y]]), (width, height))
            yield Tile(view, self.render(view), (left, top, right, bottom))


def _spans(length: int, origin: float, overlap: int) -> Iterator[tuple[float, int, float, float]]:
    """Along one side of a level, each tile's place for the image's `origin`, its length, and the ends of its core."""
    for first in range(0, max(length - overlap, 1), _TILE):
        start, stop = max(first - overlap, 0), min(first + _TILE + overlap, length)
        low, high = overlap if start else -math.inf, stop - start - overlap if stop < length else math.inf
        yield origin - start, stop - start, low, high
