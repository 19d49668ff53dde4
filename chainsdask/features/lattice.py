"""A picture's edge points, and the dense maps that SIFT descriptors and strips are read from."""

from functools import cached_property

import cv2
import numpy as np

from chainsdask.features import sift
from chainsdask.features.edges import FAINTEST, edge_nodes
from chainsdask.features.strips import STRIP_LENGTH, sample_strips

UNIT = 24
"""Pixels of a view to the model's unit of length, `s`. More show finer detail, at the square of the cost."""
STEP = 3
"""Pixels between nodes. Fewer place features more exactly, and make larger maps to pool."""
BIN_WIDTHS = (6, 18, 48)
"""Of SIFT's spatial bins, in pixels. A patch is 4 bins wide, so these patches are 1, 3 and 8 units wide."""


class Lattice:
    """The dense maps of one RGB picture, on nodes `step` pixels apart (1 or 3). Each is made when first needed."""

    def __init__(self, picture: np.ndarray, step: int = STEP, bin_widths: tuple[int, ...] = BIN_WIDTHS) -> None:
        self._picture = picture
        self._step = step
        self._nodes_per_bin = [width // step for width in bin_widths]
        self._pooled_by_width: dict[int, np.ndarray] = {}

    @cached_property
    def _gradients(self) -> np.ndarray:
        return sift.orientation_maps(cv2.cvtColor(self._picture, cv2.COLOR_RGB2GRAY), self._step)

    @cached_property
    def _colours(self) -> np.ndarray:
        return sift.pool(sift.colour_maps(self._picture, self._step), self._nodes_per_bin[0])

    def _pooled(self, width: int) -> np.ndarray:
        if width not in self._pooled_by_width:
            self._pooled_by_width[width] = sift.pool(self._gradients, width)
        return self._pooled_by_width[width]

    def edge_points(self, spacing: float, faintest: float = FAINTEST) -> np.ndarray:
        """(n, 2) pixel positions: the strongest edge node in each square of `spacing` pixels."""
        nodes = edge_nodes(self._gradients, max(spacing / self._step, 1.0), faintest)
        return nodes * self._step + self._step // 2

    def describe(self, points: np.ndarray, context: int, colour: bool) -> np.ndarray:
        """(n, length) for (n, 2) pixel positions: SIFT of each patch and of `context` wider ones, then colours."""
        widths = self._nodes_per_bin[: context + 1]
        sift_length = len(widths) * sift.SIFT_LENGTH
        colour_length = sift.COLOUR_LENGTH if colour else 0
        descriptors = np.empty((len(points), sift_length + colour_length), np.float32)
        if not len(points):
            return descriptors
        nodes = (points // self._step).astype(np.int32)
        for patch, width in enumerate(widths):
            sift.sample_sift(self._pooled(width), nodes, width, descriptors, patch * sift.SIFT_LENGTH)
        if colour:
            sift.sample_colour(self._colours, nodes, widths[0], descriptors, sift_length)
        return descriptors

    def colour_at(self, point: np.ndarray) -> np.ndarray:
        """(3,) the mean colour of the 3 x 3 nodes around a pixel position."""
        rows, columns = self._colours.shape[:2]
        x, y = (point // self._step).clip(0, [columns - 1, rows - 1]).astype(int)
        return self._colours[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].mean((0, 1))

    def strips(self, starts: np.ndarray, ends: np.ndarray, tint: np.ndarray, unit: int = UNIT) -> np.ndarray:
        """(n, length): the strip between each pair of (n, 2) pixel positions, with `tint` taken from its colours."""
        strips = np.empty((len(starts), STRIP_LENGTH), np.float32)
        gradients = self._pooled(self._nodes_per_bin[0])
        nodes_per_unit = np.float32(unit / self._step)
        sample_strips(
            gradients, self._colours, self._in_nodes(starts), self._in_nodes(ends), nodes_per_unit, tint, strips
        )
        return strips

    def _in_nodes(self, points: np.ndarray) -> np.ndarray:
        return ((points - self._step // 2) / self._step).astype(np.float32)
