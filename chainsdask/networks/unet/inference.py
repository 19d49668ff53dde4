"""Running a trained U-Net with ONNX Runtime."""

import numpy as np

from chainsdask.networks.graphs import INPUT, Graph
from chainsdask.networks.unet.architecture import COLOURS, STRIDE, Network, forward


class _Operations:
    """They write ONNX nodes, on the names of (1, channels, rows, columns) tensors."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self._layers = iter(network.layers)
        self._places = network.places
        self._graph = graph

    def embed(self, picture: str, channels: int) -> str:
        return self._convolution(picture, STRIDE, STRIDE // 2)

    def convolve(self, signal: str, channels: int, side: int = 3, stride: int = 1) -> str:
        return self._convolution(signal, stride, side // 2)

    def _convolution(self, signal: str, stride: int, padding: int) -> str:
        layer = next(self._layers)
        weights = layer.weights.transpose(3, 2, 0, 1)
        return self._graph.node("Conv", signal, weights, layer.biases, pads=[padding] * 4, strides=[stride] * 2)

    def project(self, signal: str, channels: int) -> str:
        return self.convolve(signal, channels, side=1)

    def add_places(self, signal: str) -> str:
        assert self._places is not None
        return self._graph.node("Add", signal, self._places.transpose(2, 0, 1)[None])

    def rectify(self, signal: str) -> str:
        return self._graph.node("Relu", signal)

    def add(self, first: str, second: str) -> str:
        return self._graph.node("Add", first, second)

    def enlarge(self, signal: str) -> str:
        scales = np.array([1, 1, 2, 2], np.float32)
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self._graph.node("Resize", signal, "", scales, **rounding)


class UNet:
    def __init__(self, network: Network) -> None:
        """The network must be in memory."""
        graph = Graph()
        design = network.design
        maps = forward(_Operations(network, graph), INPUT, design)
        width, height = design.size if design.knows_places else (None, None)
        self._run = graph.compiled(maps, (1, COLOURS, height, width))

    def maps(self, picture: np.ndarray) -> np.ndarray:
        """(maps, rows / STRIDE, columns / STRIDE), from (rows, columns, 3) floats. Sides are multiples of 16."""
        return self._run(picture.transpose(2, 0, 1)[None])[0]
