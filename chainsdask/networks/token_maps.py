"""Impressions: a backbone's features of one view, which can be read off at any point of the image."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from chainsdask.features.views import View
from chainsdask.networks.dinov2 import TOKEN, Backbone

# Tokens are of unit length, and few of their entries pass a quarter of that.
_STEPS = 500
_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True)
class Impression:
    matrix: np.ndarray
    """(2, 3), from the image to the grid of tokens."""
    grid: np.ndarray
    """(rows, columns): each token's row of `tokens`, or -1 where none was taken."""
    tokens: np.ndarray
    """(n, width) signed bytes."""

    def covers(self, points: np.ndarray) -> np.ndarray:
        return self._shares(points).sum(1) > 0.3

    def at(self, points: np.ndarray) -> np.ndarray:
        """The (n, width) features at covered points of the image, interpolated bilinearly."""
        shares = self._shares(points)
        return shares @ self.tokens.astype(np.float32) / (_STEPS * shares.sum(1)[:, None])

    def _shares(self, points: np.ndarray) -> sparse.csr_array:
        places = points @ self.matrix[:, :2].T + self.matrix[:, 2]
        corners = np.floor(places).astype(int)[:, None] + _CORNERS
        x, y = np.moveaxis((corners + 1).clip(0, np.array(self.grid.shape[::-1]) + 1), -1, 0)
        rows = np.pad(self.grid, 1, constant_values=-1)[y, x]
        shares = ((1 - np.abs(places[:, None] - corners)).prod(-1) * (rows >= 0)).astype(np.float32)
        starts = np.arange(len(points) + 1) * len(_CORNERS)
        return sparse.csr_array((shares.ravel(), rows.clip(0).ravel(), starts), (len(points), len(self.tokens)))


def whole_tokens(view: View) -> tuple[View, np.ndarray]:
    """The view, grown or shrunk evenly to the nearest whole tokens, and their (rows, columns, 2) centres in it."""
    counts = np.maximum(np.rint(np.array(view.size) / TOKEN), 1).astype(int)
    matrix = np.column_stack([view.matrix[:, :2], view.matrix[:, 2] + (counts * TOKEN - view.size) / 2])
    centres = np.stack(np.meshgrid(*map(np.arange, counts)), -1) * TOKEN + (TOKEN - 1) / 2
    return View(matrix, tuple((counts * TOKEN).tolist())), centres


def impression_of(image: np.ndarray, view: View, wanted: np.ndarray, backbone: Backbone) -> Impression:
    """Of the `wanted` (rows, columns) tokens of a view from `whole_tokens`."""
    tokens = backbone.tokens(view.render(image), wanted)
    tokens *= _STEPS / np.linalg.norm(tokens, axis=1, keepdims=True)
    matrix = (view.matrix - np.array([0, 0, (TOKEN - 1) / 2])) / TOKEN
    grid = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape) - 1, -1)
    return Impression(matrix, grid, np.rint(tokens).clip(-127, 127).astype(np.int8))
