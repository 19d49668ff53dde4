"""One component of a mixture: a root filter, and perhaps part filters at twice its resolution, on springs.

A Dalal-Triggs detector is a single component with no parts.
"""

import dataclasses
from typing import Any

import numpy as np

from chainsdask.core.method import Bundle
from chainsdask.features.hog import CELL, CHANNELS, mirrored
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import places_of, responses, window

PART_SIDE = 6
FIRST_STIFFNESS, _LEAST_STIFFNESS = 0.1, 0.02
# Displacements are far larger than HOG features, and so would be far less regularised.
_MOVE_SCALE = np.float32(0.3)


@dataclasses.dataclass(frozen=True, eq=False)
class Component:
    kind: int
    """Its class."""
    extent: np.ndarray
    """The object's (width, height) in pixels of the level, centred in the root filter."""
    gate: np.ndarray
    """(rows, columns, 32): a root filter trained alone. Parts are tried only where it scores well."""
    gate_bias: float
    root: np.ndarray
    bias: float
    parts: np.ndarray
    """(n, 6, 6, 32)"""
    anchors: np.ndarray
    """(n, 2): each part's (x, y) from the root's corner, in its own cells."""
    costs: np.ndarray
    """(n, 4): of moving from the anchor, on dx, dy, dx^2 and dy^2."""
    corrections: np.ndarray
    """(2 n + 1, 4): from the parts' moves and a constant to the box's shift and log stretch."""

    @classmethod
    def rigid(cls, kind: int, extent: np.ndarray, root: np.ndarray, bias: float) -> "Component":
        no_parts = np.zeros((0, PART_SIDE, PART_SIDE, CHANNELS), np.float32), np.zeros((0, 2), int), np.zeros((0, 4))
        return cls(kind, extent, root, bias, root, bias, *no_parts, np.zeros((1, 4)))

    @classmethod
    def from_arrays(cls, arrays: Bundle) -> "Component":
        return cls(**arrays)

    @property
    def shape(self) -> tuple[int, int]:
        return self.root.shape[0], self.root.shape[1]

    def mirror(self) -> "Component":
        anchors = np.column_stack([2 * self.shape[1] - PART_SIDE - self.anchors[:, 0], self.anchors[:, 1]])
        moves = np.append(np.tile([-1, 1], len(self.parts)), 1)[:, None]
        filters: dict[str, Any] = {name: mirrored(getattr(self, name)) for name in ("gate", "root", "parts")}
        corrections = self.corrections * moves * (-1, 1, 1, 1)
        return dataclasses.replace(
            self, **filters, anchors=anchors, costs=self.costs * (-1, 1, 1, 1), corrections=corrections
        )

    def sprung_parts(
        self, fine: np.ndarray, corner: np.ndarray, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The parts' best total for a grid of root places, and their (n, rows, columns, 2) moves.

        The grid's first root has its corner at (x, y) `corner` of the `fine` features.
        """
        scores, (linear, square) = responses(fine, self.parts), (self.costs[:, :2], self.costs[:, 2:])
        rests = self.anchors + corner
        best, where = distance_transform(scores, square, rests - linear / (2 * square), shape, step=2)
        grid = 2 * places_of(shape)
        moves = np.stack(np.divmod(where, scores.shape[2])[::-1], -1) - grid - rests[:, None, None]
        return best.sum(0) + np.float32((linear**2 / (4 * square)).sum()), moves

    def example(self, root: np.ndarray, fine: np.ndarray, corner: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The vector whose product with `weights` is the score of one configuration, less the bias."""
        parts = [
            window(fine, y, x, (PART_SIDE, PART_SIDE)).ravel() for x, y in (self.anchors + corner + moves).tolist()
        ]
        return np.concatenate(
            [root.ravel(), *parts, -_MOVE_SCALE * np.hstack([moves, moves**2]).ravel()], dtype=np.float32
        )

    def mirror_example(self, example: np.ndarray) -> np.ndarray:
        """An example of the mirrored component, as one of this."""
        root, parts, moves = self._split(example)
        return np.concatenate([mirrored(root), mirrored(parts), moves * (-1, 1, 1, 1)], axis=None, dtype=np.float32)

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([self.root, self.parts, self.costs / _MOVE_SCALE], axis=None, dtype=np.float32)

    def with_weights(self, weights: np.ndarray, bias: float) -> "Component":
        root, parts, costs = self._split(weights)
        costs = np.maximum(costs * _MOVE_SCALE, (-np.inf, -np.inf, _LEAST_STIFFNESS, _LEAST_STIFFNESS))
        costs[:, :2] = np.clip(costs[:, :2], -2 * costs[:, 2:], 2 * costs[:, 2:])
        gate: dict[str, Any] = {} if len(parts) else {"gate": root, "gate_bias": bias}
        return dataclasses.replace(self, root=root, bias=bias, parts=parts, costs=costs, **gate)

    def _split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        root, parts, rest = np.split(vector, [self.root.size, self.root.size + self.parts.size])
        return root.reshape(self.root.shape), parts.reshape(self.parts.shape), rest.reshape(-1, 4)

    def boxes(self, places: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """The (m, 4) boxes, in pixels from the features' corner, of roots at (x, y) `places`.

        Given the parts' (m, n, 2) `moves`, the boxes are the predicted ones.
        """
        change = np.zeros((len(places), 4))
        if moves is not None:
            change = (
                np.column_stack([moves.reshape(len(places), 2 * len(self.parts)), np.ones(len(places))])
                @ self.corrections
            )
        extents = self.extent * np.exp(change[:, 2:])
        return np.hstack(
            [(places + np.array(self.shape[::-1]) / 2) * CELL + change[:, :2] * self.extent - extents / 2, extents]
        )

    def part_boxes(self, place: np.ndarray, moves: np.ndarray) -> np.ndarray:
        return np.hstack([2 * place + self.anchors + moves, np.full(moves.shape, PART_SIDE)]) * CELL / 2
