"""Looking at a level of a pyramid: its edge features, and which of them may be on an object."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.chains.encoder import Encoder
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


class Gated(NamedTuple):
    """Features, at pixel `points` of a view, with (n, classes) log odds of being on an object of its size."""

    points: np.ndarray
    descriptors: np.ndarray
    learned: np.ndarray
    gates: np.ndarray

    def only(self, which: np.ndarray) -> "Gated":
        return Gated(*(array[which] for array in self))


class Level:
    """The edge features of one view of an image of `shape`."""

    def __init__(
        self, picture: np.ndarray, view: View, shape: tuple[int, ...], recipe: Recipe, stride: int = STRIDE
    ) -> None:
        self._lattice, self._recipe, self._size, self._stride = Lattice(picture), recipe, view.size, stride
        self.points = self._lattice.edge_points(stride)
        self.points = self.points[view.shows_image(self.points, shape)]

    def describe(self, points: np.ndarray) -> np.ndarray:
        return self._lattice.describe(points, self._recipe.context, self._recipe.colour)

    def respond(self, points: np.ndarray, encoder: Encoder) -> Gated:
        descriptors = self.describe(points)
        return Gated(points, descriptors, *encoder.respond(descriptors))

    def gated(self, encoder: Encoder) -> Gated:
        """The features worth a search. One in four is tried first, and the rest only beside those that show promise."""
        if self._recipe.paper:
            return self.respond(self.points, encoder)
        across, down = (self.points // self._stride).T
        sparse = (across % 2 == 0) & (down % 2 == 0)
        first = self.respond(self.points[sparse], encoder)
        promising = np.zeros((self._size[1] // self._stride + 1, self._size[0] // self._stride + 1), np.uint8)
        promising[down[sparse], across[sparse]] = first.gates.max(1) > _FIRST_GATE
        beside = cv2.dilate(promising, np.ones((3, 3), np.uint8))[down, across].astype(bool)
        second = self.respond(self.points[beside & ~sparse], encoder)
        both = Gated(*map(np.concatenate, zip(*(some.only(some.gates.max(1) > _GATE) for some in (first, second)))))
        return both.only(
            np.argsort(-both.gates.max(1), kind="stable")[: _MOST_GATED * (1 + len(self.points) // 20_000)]
        )
