"""Running a trained U-Net with ONNX Runtime, in 8-bit integers, which takes half the time that floats do."""

from typing import NamedTuple

import numpy as np

from chainsdask.networks.graphs import Graph
from chainsdask.networks.unet.architecture import COLOURS, STRIDE, Exposure, Network, forward

# Weights get 7 bits. With 8, a sum of two products can overflow on CPUs that have AVX2 and no VNNI.
_MOST_WEIGHT = 63
_INT32 = 6
"""ONNX's number for that type."""


class _Bytes(NamedTuple):
    """A (1, channels, rows, columns) tensor whose values are (byte - zero) * step. Text is a tensor's name."""

    name: str
    step: np.ndarray | str
    zero: np.ndarray | str


def _grid(least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """The step and the zero of bytes that span a range. One from 0 rectifies, since lower values are clipped."""
    least = min(least, 0)
    step = max(most - least, 1e-6) / 255
    return np.array(step, np.float32), np.array(min(round(-least / step), 255), np.uint8)


class _Operations:
    """They write ONNX nodes."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self._layers = iter(network.layers)
        self._grids = (_grid(least, most) for least, most in network.ranges.tolist())
        self._places = network.places
        self._node = graph.node

    def embed(self, picture: _Bytes, channels: int) -> _Bytes:
        return self._convolution(picture, STRIDE, STRIDE // 2)

    def convolve(self, signal: _Bytes, channels: int, side: int = 3, stride: int = 1, rectified: bool = True) -> _Bytes:
        return self._convolution(signal, stride, side // 2)

    def _convolution(self, signal: _Bytes, stride: int, padding: int) -> _Bytes:
        layer = next(self._layers)
        weights = layer.weights.transpose(3, 2, 0, 1)
        steps = np.abs(weights).max((1, 2, 3)).clip(min=1e-6) / np.float32(_MOST_WEIGHT)
        whole = np.rint(weights / steps[:, None, None, None]).astype(np.int8)
        # The picture's step is known only when it comes. The other layers' biases are worked out once.
        biases = self._node("Round", self._node("Div", layer.biases / steps, signal.step))
        grid = next(self._grids)
        inputs = (*signal, whole, steps, np.zeros(len(steps), np.int8), *grid, self._node("Cast", biases, to=_INT32))
        return _Bytes(self._node("QLinearConv", *inputs, pads=[padding] * 4, strides=[stride] * 2), *grid)

    def project(self, signal: _Bytes, channels: int) -> _Bytes:
        """Its result is floats, since bytes would be too coarse for places."""
        layer = next(self._layers)
        maps = self._node("Conv", self._floats(signal), layer.weights.transpose(3, 2, 0, 1), layer.biases)
        return _Bytes(maps, "", "")

    def add_places(self, signal: _Bytes) -> _Bytes:
        assert self._places is not None
        grid = _grid(float(self._places.min()), float(self._places.max()))
        places = self._node("QuantizeLinear", self._places.transpose(2, 0, 1)[None], *grid)
        return self.add(signal, _Bytes(places, *grid))

    def add(self, first: _Bytes, second: _Bytes) -> _Bytes:
        grid = next(self._grids)
        total = self._node("Add", self._floats(first), self._floats(second))  # The runtime fuses these four nodes.
        return _Bytes(self._node("QuantizeLinear", total, *grid), *grid)

    def enlarge(self, signal: _Bytes) -> _Bytes:
        scales = np.array([1, 1, 2, 2], np.float32)
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return signal._replace(name=self._node("Resize", signal.name, "", scales, **rounding))

    def _floats(self, signal: _Bytes) -> str:
        return self._node("DequantizeLinear", *signal)


class UNet:
    def __init__(self, network: Network) -> None:
        """The network must be in memory."""
        graph = Graph()
        design = network.design
        width, height = design.size if design.knows_places else (None, None)
        pixels = graph.node("Transpose", graph.input(np.uint8, (1, height, width, COLOURS)), perm=[0, 3, 1, 2])
        picture = _Bytes(pixels, graph.input(np.float32, ()), graph.input(np.uint8, ()))
        self._run = graph.compiled(forward(_Operations(network, graph), picture, design).name)

    def maps(self, picture: np.ndarray, exposure: Exposure) -> np.ndarray:
        """(maps, rows / STRIDE, columns / STRIDE), from (rows, columns, 3) bytes. Sides are multiples of 16."""
        step = np.array(1 / exposure.contrast, np.float32)
        return self._run(picture[None], step, np.array(round(exposure.level), np.uint8))[0]
