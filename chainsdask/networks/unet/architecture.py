"""The network, written once over the few operations that training and inference each provide."""

import dataclasses
from typing import Protocol, TypeVar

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
        """A first convolution of side 2 * STRIDE at STRIDE, and its batch normalisation."""

    def convolve(self, signal: Tensor, channels: int, side: int = 3, stride: int = 1) -> Tensor:
        """A convolution and its batch normalisation. Layers are told apart by the order of the calls."""

    def project(self, signal: Tensor, channels: int) -> Tensor:
        """A last 1 x 1 convolution, with a bias."""

    def add_places(self, signal: Tensor) -> Tensor:
        """Add a learned vector for each cell, since in an aligned crop a place says much about what is there."""

    def rectify(self, signal: Tensor) -> Tensor: ...

    def add(self, first: Tensor, second: Tensor) -> Tensor: ...

    def enlarge(self, signal: Tensor) -> Tensor:
        """To twice the width and height."""


def forward(ops: Operations[Tensor], picture: Tensor, design: Design) -> Tensor:
    """From an RGB picture to its maps, through residual blocks at two coarser strides and back."""

    def layer(signal: Tensor, channels: int, stride: int = 1) -> Tensor:
        return ops.rectify(ops.convolve(signal, channels, stride=stride))

    def stage(signal: Tensor, channels: int) -> Tensor:
        signal = layer(signal, channels, stride=2)
        return ops.rectify(ops.add(signal, ops.convolve(layer(signal, channels), channels)))

    def merge(coarse: Tensor, fine: Tensor) -> Tensor:
        return ops.rectify(ops.add(ops.enlarge(coarse), fine))

    width = design.width
    fine = ops.rectify(ops.embed(picture, width))
    middle = stage(fine, 2 * width)
    coarse = stage(ops.add_places(middle) if design.knows_places else middle, 3 * width)
    middle = merge(ops.convolve(coarse, 2 * width, side=1), middle)
    fine = merge(ops.convolve(middle, width), fine)
    return ops.project(layer(fine, width), design.maps)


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
    design: Design


def cell_centres(count: int) -> np.ndarray:
    """Where a row or a column of the maps' cells lies, in the picture's pixels."""
    return (np.arange(count, dtype=np.float32) + 0.5) * STRIDE - 0.5
