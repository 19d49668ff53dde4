"""Scale pyramids, in tiles, so that memory does not grow with the image."""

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
        matrix = np.column_stack([view.matrix[:, :2] * factor, view.from_image(np.full(2, (factor - 1) / 2))])
        return View(matrix, view.size).render(octave)

    def tiles(self, zoom: float, margin: tuple[int, int], overlap: int) -> Iterator[Tile]:
        """A level, reaching `margin` (x, y) pixels past the image. Tiles reach `overlap` pixels into each other."""
        width, height = (round(length * zoom) + 2 * pad for length, pad in zip(self._octaves[0].shape[1::-1], margin))
        for top in range(0, max(height - overlap, 1), _TILE):
            for left in range(0, max(width - overlap, 1), _TILE):
                start = np.maximum(np.array([left, top]) - overlap, 0)
                stop = np.minimum(np.array([left, top]) + _TILE + overlap, (width, height))
                low = np.where(start > 0, overlap, -np.inf)
                high = np.where(stop < (width, height), stop - start - overlap, np.inf)
                shift = np.array(margin) + (zoom - 1) / 2 - start
                view = View(
                    np.column_stack([zoom * np.eye(2), shift]), (int(stop[0] - start[0]), int(stop[1] - start[1]))
                )
                yield Tile(view, self.render(view), (low[0], low[1], high[0], high[1]))
