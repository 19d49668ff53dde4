"""The network, written once over the few operations that training and inference each provide."""

import dataclasses
from typing import Protocol, TypeVar

import numpy as np

from chainsdask.core.storable import Record

STRIDE = 4
"""Pixels of the crop to a cell of the maps."""

Tensor = TypeVar("Tensor")


class Operations(Protocol[Tensor]):
    def embed(self, crop: Tensor, channels: int) -> Tensor:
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


def forward(ops: Operations[Tensor], crop: Tensor, parts: int, width: int) -> Tensor:
    """From a standardised RGB crop to 2 * `parts` maps: the logits of each part's place, then those of its being seen.

    It is a small U-Net with residual blocks. `width` is the number of channels at the maps' own resolution.
    """

    def layer(signal: Tensor, channels: int, stride: int = 1) -> Tensor:
        return ops.rectify(ops.convolve(signal, channels, stride=stride))

    def stage(signal: Tensor, channels: int) -> Tensor:
        signal = layer(signal, channels, stride=2)
        return ops.rectify(ops.add(signal, ops.convolve(layer(signal, channels), channels)))

    def merge(coarse: Tensor, fine: Tensor) -> Tensor:
        return ops.rectify(ops.add(ops.enlarge(coarse), fine))

    fine = ops.rectify(ops.embed(crop, width))
    middle = stage(fine, 2 * width)
    coarse = stage(ops.add_places(middle), 3 * width)
    middle = merge(ops.convolve(coarse, 2 * width, side=1), middle)
    fine = merge(ops.convolve(middle, width), fine)
    return ops.project(layer(fine, width), 2 * parts)


@dataclasses.dataclass(frozen=True, eq=False)
class Layer(Record):
    """A convolution with its batch normalisation folded in."""

    weights: np.ndarray
    """(side, side, inputs, outputs)"""
    biases: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Network(Record):
    layers: tuple[Layer, ...]
    places: np.ndarray
    """(rows, columns, channels) for `Operations.add_places`."""
    width: int


def standardised(crop: np.ndarray) -> np.ndarray:
    """About its own mean and in its own contrast, so that another lamp changes little. A blank crop stays faint."""
    signal = crop.astype(np.float32)
    signal -= signal.mean()
    signal /= np.sqrt(np.mean(signal * signal)) + np.float32(8)
    return signal


def cell_centres(count: int) -> np.ndarray:
    """Where a row or a column of the maps' cells lies, in the crop's pixels."""
    return (np.arange(count, dtype=np.float32) + 0.5) * STRIDE - 0.5
