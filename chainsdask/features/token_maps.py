"""Token maps: a network's features of one view, on a coarse grid, which can be read at any point of the image."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from chainsdask.core.storable import Record
from chainsdask.features.quantisation import quantise
from chainsdask.features.views import View

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
# Less keeps points further past the last token, whose features are then those of somewhere else.
_LEAST_COVER = 0.3


@dataclass(frozen=True, eq=False)
class TokenMap:
    matrix: np.ndarray
    """(2, 3) from the image to the grid."""
    grid: np.ndarray
    """(rows, columns) each token's row of `tokens`, or -1 where none was taken."""
    tokens: np.ndarray
    """(n, width) signed bytes."""
    steps: int
    """Quantisation steps to a unit of length."""

    @classmethod
    def of(cls, tokens: np.ndarray, view: View, wanted: np.ndarray, side: int, steps: int) -> "TokenMap":
        """From the (n, width) features of a view's `wanted` (rows, columns) tokens, which are `side` pixels wide.

        Each is scaled to unit length.
        """
        matrix = (view.matrix - np.array([0, 0, (side - 1) / 2])) / side
        grid = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape) - 1, -1)
        lengths = np.linalg.norm(tokens, axis=1, keepdims=True)
        return cls(matrix, grid, quantise(tokens, steps / lengths), steps)

    def covers(self, points: np.ndarray) -> np.ndarray:
        """(n,) which of the image's (n, 2) points are on or beside a token."""
        return self._bilinear_weights(points).sum(1) > _LEAST_COVER

    def at(self, points: np.ndarray) -> np.ndarray:
        """The (n, width) features at covered points of the image."""
        weights = self._bilinear_weights(points)
        return weights @ self.tokens.astype(np.float32) / (self.steps * weights.sum(1)[:, None])

    def _bilinear_weights(self, points: np.ndarray) -> sparse.csr_array:
        """(points, tokens)"""
        places = points @ self.matrix[:, :2].T + self.matrix[:, 2]
        corners = np.floor(places).astype(int)[:, None] + _CORNERS
        padded = np.pad(self.grid, 1, constant_values=-1)
        x, y = np.moveaxis((corners + 1).clip(0, np.array(padded.shape[::-1]) - 1), -1, 0)
        rows = padded[y, x]
        closeness = (1 - np.abs(places[:, None] - corners)).prod(-1)
        weights = np.where(rows >= 0, closeness, 0).astype(np.float32)
        starts = np.arange(len(points) + 1) * len(_CORNERS)
        return sparse.csr_array((weights.ravel(), rows.clip(0).ravel(), starts), (len(points), len(self.tokens)))


@dataclass(frozen=True)
class _Placement:
    """A token map less its tokens, which are rows `start` to `stop` of an array that several maps share."""

    matrix: list[list[float]]
    grid: list[list[int]]
    steps: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class TokenMaps(Record):
    """Several maps of one subject. They share one array, since each stored array costs five files."""

    headings: tuple[float, ...]
    """How far each map's view is turned, in degrees."""
    placements: tuple[_Placement, ...]
    tokens: np.ndarray

    @classmethod
    def of(cls, maps: list[TokenMap], headings: list[float]) -> "TokenMaps":
        placements = []
        start = 0
        for token_map in maps:
            stop = start + len(token_map.tokens)
            placements.append(
                _Placement(token_map.matrix.tolist(), token_map.grid.tolist(), token_map.steps, start, stop)
            )
            start = stop
        return cls(tuple(headings), tuple(placements), np.concatenate([token_map.tokens for token_map in maps]))

    def for_augmentation(self, number: int) -> tuple[TokenMap, float]:
        """The map that an augmentation shares, and its heading."""
        turn = number % len(self.headings)
        placement = self.placements[turn]
        tokens = self.tokens[placement.start : placement.stop]
        token_map = TokenMap(np.array(placement.matrix), np.array(placement.grid), tokens, placement.steps)
        return token_map, self.headings[turn]


def whole_tokens(view: View, side: int) -> tuple[View, np.ndarray]:
    """The view, grown or shrunk evenly to whole tokens of `side` pixels, and their (rows, columns, 2) centres in it."""
    counts = np.maximum(np.rint(np.array(view.size) / side), 1).astype(int)
    growth = counts * side - view.size
    matrix = np.column_stack([view.matrix[:, :2], view.matrix[:, 2] + growth / 2])
    centres = np.stack(np.meshgrid(*map(np.arange, counts)), -1) * side + (side - 1) / 2
    return View(matrix, tuple((counts * side).tolist())), centres
