"""A picture's edge points and their descriptors."""

from functools import cached_property

import cv2
import numpy as np

from chainsdask.features import sift
from chainsdask.features.edges import FAINTEST, edge_nodes
from chainsdask.features.strips import STRIP_LENGTH, sample_strips

UNIT = 24
"""Pixels of a view to the model's unit of length, `s`."""

# Bin widths in pixels. The patches are 1, 3 and 8 units wide.
_BIN_WIDTHS = (6, 18, 48)


def descriptor_length(context: int, colour: bool) -> int:
    return (context + 1) * sift.SIFT_LENGTH + colour * sift.COLOUR_LENGTH


class Lattice:
    """The dense maps of one RGB picture, on nodes `step` pixels apart (1 or 3)."""

    def __init__(self, picture: np.ndarray, step: int = 3) -> None:
        self._picture, self._step = picture, step
        self._pools: dict[int, np.ndarray] = {}

    @cached_property
    def _maps(self) -> np.ndarray:
        return sift.orientation_maps(cv2.cvtColor(self._picture, cv2.COLOR_RGB2GRAY), self._step)

    def edge_points(self, spacing: float) -> np.ndarray:
        """(n, 2) pixel positions: the strongest edge node in each square of `spacing` pixels."""
        nodes = edge_nodes(self._maps, max(spacing / self._step, 1.0), FAINTEST)
        return nodes * self._step + self._step // 2

    def _pooled(self, width: int) -> np.ndarray:
        if width not in self._pools:
            self._pools[width] = sift.pool(self._maps, width)
        return self._pools[width]

    @cached_property
    def _colours(self) -> np.ndarray:
        return sift.pool(sift.colour_maps(self._picture, self._step), _BIN_WIDTHS[0] // self._step)

    def describe(self, points: np.ndarray, context: int, colour: bool, spare: int = 0) -> np.ndarray:
        """SIFT of each point's patch and of `context` wider ones, then its colours, then `spare` unset columns."""
        out = np.empty((len(points), descriptor_length(context, colour) + spare), np.float32)
        if not len(points):
            return out
        nodes = (points // self._step).astype(np.int32)
        widths = [width // self._step for width in _BIN_WIDTHS[: context + 1]]
        for level, width in enumerate(widths):
            sift.sample_sift(self._pooled(width), nodes, width, out, level * sift.SIFT_LENGTH)
        if colour:
            sift.sample_colour(self._colours, nodes, widths[0], out, len(widths) * sift.SIFT_LENGTH)
        return out

    def colour_at(self, point: np.ndarray) -> np.ndarray:
        x, y = (point // self._step).clip(0, np.array(self._colours.shape[1::-1]) - 1).astype(int)
        return self._colours[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].mean((0, 1))

    def strips(self, starts: np.ndarray, ends: np.ndarray, tint: np.ndarray) -> np.ndarray:
        """The strip between each pair of pixel positions, with `tint` taken from its colours."""
        out = np.empty((len(starts), STRIP_LENGTH), np.float32)
        starts, ends = (((points - self._step // 2) / self._step).astype(np.float32) for points in (starts, ends))
        gradients = self._pooled(_BIN_WIDTHS[0] // self._step)
        sample_strips(gradients, self._colours, starts, ends, np.float32(UNIT / self._step), tint, out)
        return out
