"""One component of a mixture: a root filter, and perhaps part filters at twice its resolution, on springs.

With its root at a place, and each part i moved by d_i = (dx, dy) from its anchor, a component scores

    root . features + sum_i (part_i . fine features - linear_costs_i . d_i - quadratic_costs_i . d_i^2) + bias

as in Felzenszwalb, Girshick, McAllester and Ramanan (2010). A Dalal-Triggs detector is one component with no parts.
"""

import dataclasses
from functools import cached_property

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.features.hog import CELL, CHANNELS, mirrored
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import places_of, responses_at, responses_from, window

PART_SIDE = 6
"""In the cells of the fine features."""
ROAM = 4
"""How far a part may stray, in those cells. Further makes every patch of fine features larger."""
FLIP_X = np.array([-1, 1])
"""Times an (x, y) offset, gives its mirror image."""
_MOVES = places_of((2 * ROAM + 1, 2 * ROAM + 1)).reshape(-1, 2) - ROAM
# Keeps every spring convex, as the distance transform needs. Less lets a part wander onto clutter.
_LEAST_STIFFNESS = 0.02
# Displacements are far larger than HOG features, and so would be far less regularised.
_MOVE_SCALE = np.float32(0.3)


@dataclasses.dataclass(frozen=True, eq=False)
class Component(Record):
    label: int
    """Its class."""
    extent: np.ndarray
    """The object's (width, height) in pixels of the pyramid's level, centred in the root filter."""
    prefilter: np.ndarray
    """(rows, columns, channels): a root filter trained alone. Parts are tried only where it scores well."""
    prefilter_bias: float
    root: np.ndarray
    """(rows, columns, channels)"""
    bias: float
    parts: np.ndarray
    """(n, PART_SIDE, PART_SIDE, channels)"""
    anchors: np.ndarray
    """(n, 2): each part's (x, y) from the root's corner, in fine cells."""
    linear_costs: np.ndarray
    """(n, 2)"""
    quadratic_costs: np.ndarray
    """(n, 2)"""
    box_regression: np.ndarray
    """(2 n + 1, 4): from the parts' moves and a 1, to the box's (x, y) shift in extents and its (x, y) log stretch."""

    @classmethod
    def rigid(cls, label: int, extent: np.ndarray, root: np.ndarray, bias: float) -> "Component":
        return cls(
            label=label,
            extent=extent,
            prefilter=root,
            prefilter_bias=bias,
            root=root,
            bias=bias,
            parts=np.zeros((0, PART_SIDE, PART_SIDE, CHANNELS), np.float32),
            anchors=np.zeros((0, 2), int),
            linear_costs=np.zeros((0, 2)),
            quadratic_costs=np.zeros((0, 2)),
            box_regression=np.zeros((1, 4)),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The root's rows and columns."""
        return self.root.shape[0], self.root.shape[1]

    @property
    def size(self) -> np.ndarray:
        """The root's (width, height) in cells."""
        return np.array(self.root.shape[1::-1])

    @property
    def has_parts(self) -> bool:
        return len(self.parts) > 0

    def mirror(self) -> "Component":
        anchor_x, anchor_y = self.anchors.T
        input_signs = np.append(np.tile(FLIP_X, len(self.parts)), 1)
        output_signs = np.append(FLIP_X, (1, 1))
        return dataclasses.replace(
            self,
            prefilter=mirrored(self.prefilter),
            root=mirrored(self.root),
            parts=mirrored(self.parts),
            anchors=np.column_stack([2 * self.shape[1] - PART_SIDE - anchor_x, anchor_y]),
            linear_costs=self.linear_costs * FLIP_X,
            box_regression=self.box_regression * input_signs[:, None] * output_signs,
        )

    def best_parts(self, fine: np.ndarray, corner: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """For a (rows, columns) grid of root places: the parts' best total, and their (n, rows, columns, 2) moves.

        The grid's first root has its corner at (x, y) `corner` of the `fine` features, which reach `ROAM` beyond it.
        """
        rows, columns = (2 * (length - 1 + ROAM) + 1 for length in shape)
        scores = responses_from(fine, self.parts, self.anchors + corner - ROAM, (rows, columns))
        # Completing the square: a d^2 + b d = a (d + b / 2a)^2 - b^2 / 4a.
        cheapest = ROAM - self.linear_costs / (2 * self.quadratic_costs)
        refund = np.float32((self.linear_costs**2 / (4 * self.quadratic_costs)).sum())
        best, where = distance_transform(scores, self.quadratic_costs, cheapest, shape, step=2)
        y, x = np.divmod(where, columns)
        moves = np.stack([x, y], -1) - 2 * places_of(shape) - ROAM
        return best.sum(0) + refund, moves

    def best_parts_at(self, fine: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For m scattered roots, at (m, 2) `corners` of `fine`: the parts' best totals, and their (m, n, 2) moves.

        It tries each move up to `ROAM`, and reads no other features. On a grid, `best_parts` can let a part go further.
        """
        rows, columns, _ = fine.shape
        reached = (corners @ (1, columns))[:, None] + _MOVES @ (1, columns)
        # Neighbouring roots reach many of the same cells, and each is scored once.
        is_reached = np.zeros(rows * columns, bool)
        is_reached[reached] = True
        cells = np.flatnonzero(is_reached)
        slots = np.empty(rows * columns, np.intp)
        slots[cells] = np.arange(len(cells))
        scores = responses_at(fine, self.parts, self.anchors, cells).take(slots[reached], axis=1)
        scores -= self._move_costs[:, None]
        return scores.max(2).sum(0), _MOVES[scores.argmax(2).T]

    @cached_property
    def _move_costs(self) -> np.ndarray:
        """(n, moves)"""
        return (self.linear_costs @ _MOVES.T + self.quadratic_costs @ _MOVES.T**2).astype(np.float32)

    @cached_property
    def part_span(self) -> tuple[np.ndarray, np.ndarray]:
        """The (x, y) start and stop, in the root's cells, of the rectangle that holds the parts at their anchors."""
        return self.anchors.min(0) // 2, (self.anchors.max(0) + PART_SIDE + 1) // 2

    def feature_vector(self, coarse: np.ndarray, fine: np.ndarray, corner: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The vector whose product with `weights` is the score of one placement, less the bias.

        `coarse` is the root's window, whose corner is at (x, y) `corner` of the `fine` features. `moves` is (n, 2).
        """
        places = (self.anchors + corner + moves).tolist()
        parts = [window(fine, y, x, (PART_SIDE, PART_SIDE)).ravel() for x, y in places]
        deformation = -_MOVE_SCALE * np.hstack([moves, moves**2]).ravel()
        return np.concatenate([coarse.ravel(), *parts, deformation], dtype=np.float32)

    def mirror_vector(self, vector: np.ndarray) -> np.ndarray:
        """A feature vector of the mirrored component, as one of this."""
        root, parts, linear, quadratic = self._split(vector)
        deformation = np.hstack([linear * FLIP_X, quadratic])
        return np.concatenate([mirrored(root), mirrored(parts), deformation], axis=None, dtype=np.float32)

    @property
    def weights(self) -> np.ndarray:
        """All that the SVM learns but the bias, as one vector."""
        costs = np.hstack([self.linear_costs, self.quadratic_costs]) / _MOVE_SCALE
        return np.concatenate([self.root, self.parts, costs], axis=None, dtype=np.float32)

    def with_weights(self, weights: np.ndarray, bias: float) -> "Component":
        root, parts, linear, quadratic = self._split(weights)
        quadratic_costs = np.maximum((quadratic * _MOVE_SCALE).astype(float), _LEAST_STIFFNESS)
        # A part's cheapest place stays within a cell of its anchor.
        linear_costs = np.clip((linear * _MOVE_SCALE).astype(float), -2 * quadratic_costs, 2 * quadratic_costs)
        changed = dataclasses.replace(
            self, root=root, bias=bias, parts=parts, linear_costs=linear_costs, quadratic_costs=quadratic_costs
        )
        if self.has_parts:
            return changed
        return dataclasses.replace(changed, prefilter=root, prefilter_bias=bias)

    def _split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A vector's root, parts, and (n, 2) linear and quadratic terms."""
        root, parts, deformation = np.split(vector, [self.root.size, self.root.size + self.parts.size])
        linear, quadratic = np.hsplit(deformation.reshape(-1, 4), 2)
        return root.reshape(self.root.shape), parts.reshape(self.parts.shape), linear, quadratic

    def boxes(self, places: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """The (m, 4) boxes, in pixels from the features' corner, of roots at (m, 2) `places`.

        Given the parts' (m, n, 2) `moves`, the boxes are the predicted ones.
        """
        shifts = log_stretches = np.zeros((len(places), 2))
        if moves is not None:
            predicted = regression_inputs(moves) @ self.box_regression
            shifts, log_stretches = predicted[:, :2], predicted[:, 2:]
        centres = (places + self.size / 2) * CELL + shifts * self.extent
        extents = self.extent * np.exp(log_stretches)
        return np.hstack([centres - extents / 2, extents])

    def part_boxes(self, place: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The parts' (n, 4) boxes, in the pixels of `boxes`, for a root at (x, y) `place`."""
        return np.hstack([2 * place + self.anchors + moves, np.full(moves.shape, PART_SIDE)]) * CELL / 2


def regression_inputs(moves: np.ndarray) -> np.ndarray:
    """(m, 2 n + 1) from (m, n, 2) moves."""
    count, parts, _ = moves.shape
    return np.column_stack([moves.reshape(count, 2 * parts), np.ones(count)])
