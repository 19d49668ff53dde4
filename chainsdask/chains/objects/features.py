"""Looking at a level of a pyramid: its edge features, and which of them may be on an object."""

from dataclasses import dataclass

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.gating import Gated, sparse_first
from chainsdask.chains.selection import Selection
from chainsdask.features.lattice import UNIT, Lattice
from chainsdask.features.views import View

STRIDE = 6
MARGIN = 9
_FIRST_GATE, _GATE = -1.5, -1.0
_MOST_GATED = 1200


@dataclass(frozen=True)
class Recipe:
    span: float
    """An object's size, the square root of its area, in units."""
    sizes: tuple[float, float]
    """The least and the most size to search for, in pixels."""
    context: int = 0
    colour: bool = False
    mirror: bool = True
    rotation: float = 0.0
    scale_step: float = 1.25
    overlap: float = 0.4
    """Of two boxes that share more of their union than this, one is suppressed."""
    clipped: bool = False
    """Whether boxes stop at the image's border."""
    selection: Selection = "near"
    paper: bool = False

    @property
    def window(self) -> float:
        return self.span * UNIT


def _promising(gates: np.ndarray) -> np.ndarray:
    return gates.max(1) > _FIRST_GATE


class Level:
    """The edge features of one view of an image of `shape`."""

    def __init__(
        self, picture: np.ndarray, view: View, shape: tuple[int, ...], recipe: Recipe, stride: int = STRIDE
    ) -> None:
        self._lattice, self._recipe, self._stride = Lattice(picture), recipe, stride
        self.points = self._lattice.edge_points(stride)
        self.points = self.points[view.shows_image(self.points, shape)]

    def describe(self, points: np.ndarray) -> np.ndarray:
        return self._lattice.describe(points, self._recipe.context, self._recipe.colour)

    def respond(self, points: np.ndarray, encoder: Encoder) -> Gated:
        descriptors = self.describe(points)
        return Gated(points, descriptors, *encoder.respond(descriptors))

    def gated(self, encoder: Encoder) -> Gated:
        """The features worth a search. Their gates are each class's log odds of an object of this level's size."""
        if self._recipe.paper:
            return self.respond(self.points, encoder)
        both = sparse_first(
            self.points, self._stride, lambda some: self.respond(self.points[some], encoder), _promising
        )
        both = both.only(both.gates.max(1) > _GATE)
        return both.only(
            np.argsort(-both.gates.max(1), kind="stable")[: _MOST_GATED * (1 + len(self.points) // 20_000)]
        )
