"""The network, written once over the few operations that training and inference each provide."""

import dataclasses
import functools
from typing import NamedTuple, Protocol, TypeVar

import cv2
import numpy as np

from chainsdask.core.storable import Record

STRIDE = 4
"""Pixels of a picture to a cell of its maps."""
SIDE_MULTIPLE = 16
"""The network halves a picture four times."""
COLOURS = 3

Tensor = TypeVar("Tensor")


@dataclasses.dataclass(frozen=True)
class Design:
    size: tuple[int, int]
    """The width and height of the pictures that it is trained on."""
    maps: int
    width: int
    """The number of channels at the maps' own resolution."""
    knows_places: bool
    """Whether it is told where in the picture each cell is. It then takes only pictures of its own size."""


class Operations(Protocol[Tensor]):
    def embed(self, picture: Tensor, channels: int) -> Tensor:
        """A first convolution of side 2 * STRIDE at STRIDE, batch-normalised and rectified."""

    def convolve(self, signal: Tensor, channels: int, side: int = 3, stride: int = 1, rectified: bool = True) -> Tensor:
        """A batch-normalised convolution. Layers are told apart by the order of the calls."""

    def project(self, signal: Tensor, channels: int) -> Tensor:
        """A last 1 x 1 convolution, with a bias."""

    def add_places(self, signal: Tensor) -> Tensor:
        """Add a learned vector for each cell, since in an aligned crop a place says much about what is there."""

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        """Their rectified sum."""

    def enlarge(self, signal: Tensor) -> Tensor:
        """To twice the width and height."""


def forward(ops: Operations[Tensor], picture: Tensor, design: Design) -> Tensor:
    """From an RGB picture to its maps, through residual blocks at two coarser strides and back."""

    def stage(signal: Tensor, channels: int) -> Tensor:
        signal = ops.convolve(signal, channels, stride=2)
        return ops.add(signal, ops.convolve(ops.convolve(signal, channels), channels, rectified=False))

    width = design.width
    fine = ops.embed(picture, width)
    middle = stage(fine, 2 * width)
    coarse = stage(ops.add_places(middle) if design.knows_places else middle, 3 * width)
    middle = ops.add(ops.enlarge(ops.convolve(coarse, 2 * width, side=1, rectified=False)), middle)
    fine = ops.add(ops.enlarge(ops.convolve(middle, width, rectified=False)), fine)
    return ops.project(ops.convolve(fine, width), design.maps)


class Exposure(NamedTuple):
    """A network sees a picture's grey levels as (value - level) / contrast."""

    level: float
    contrast: float

    def signal(self, picture: np.ndarray) -> np.ndarray:
        return cv2.addWeighted(picture, 1 / self.contrast, picture, 0, -self.level / self.contrast, dtype=cv2.CV_32F)


@dataclasses.dataclass(frozen=True, eq=False)
class Layer(Record):
    """A convolution with its batch normalisation folded in."""

    weights: np.ndarray
    """(side, side, inputs, outputs)"""
    biases: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Network(Record):
    layers: tuple[Layer, ...]
    places: np.ndarray | None
    """(rows, columns, channels) for `Operations.add_places`."""
    ranges: np.ndarray
    """(signals, 2) the least and the most that training saw of each convolution and each sum, in order."""
    design: Design


@functools.lru_cache(maxsize=256)
def cell_centres(count: int) -> np.ndarray:
    """Where a row or a column of the maps' cells lies, in the picture's pixels."""
    return (np.arange(count, dtype=np.float32) + 0.5) * STRIDE - 0.5
