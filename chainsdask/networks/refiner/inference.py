"""Running a trained network with ONNX Runtime, and reading parts off its maps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.networks.refiner.alignment import Alignment, Template
from chainsdask.networks.refiner.architecture import STRIDE, Network, cell_centres, forward, standardised

# In the crop's pixels: a part is the mean of its map this near the peak. Further would take in a rival peak.
_PEAK_RADIUS = 9.0
_OPSET, _IR_VERSION = 17, 8


class _Graph:
    """Operations that write ONNX nodes, on the names of (1, channels, rows, columns) tensors."""

    def __init__(self, network: Network) -> None:
        self._layers = iter(network.layers)
        self._places = network.places
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        from onnx import helper, numpy_helper

        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        output = f"signal{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def embed(self, crop: str, channels: int) -> str:
        return self._convolution(crop, STRIDE, STRIDE // 2)

    def convolve(self, signal: str, channels: int, side: int = 3, stride: int = 1) -> str:
        return self._convolution(signal, stride, side // 2)

    def _convolution(self, signal: str, stride: int, padding: int) -> str:
        layer = next(self._layers)
        weights = layer.weights.transpose(3, 2, 0, 1)
        return self._node("Conv", signal, weights, layer.biases, pads=[padding] * 4, strides=[stride] * 2)

    def project(self, signal: str, channels: int) -> str:
        return self.convolve(signal, channels, side=1)

    def add_places(self, signal: str) -> str:
        return self._node("Add", signal, self._places.transpose(2, 0, 1)[None])

    def rectify(self, signal: str) -> str:
        return self._node("Relu", signal)

    def add(self, first: str, second: str) -> str:
        return self._node("Add", first, second)

    def enlarge(self, signal: str) -> str:
        scales = np.array([1, 1, 2, 2], np.float32)
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self._node("Resize", signal, "", scales, **rounding)


class Sighting(NamedTuple):
    """What one network makes of one crop, with the parts in the image's own order."""

    points: np.ndarray
    """(parts, 2) in the image."""
    shares: np.ndarray
    """(parts,) the share of each map that is near its peak."""
    seen_logits: np.ndarray
    """(parts,) that the part is in view there."""
    maps: np.ndarray
    """(parts, rows, columns), each summing to 1."""
    alignment: Alignment


class Runner:
    def __init__(self, network: Network, template: Template) -> None:
        import onnxruntime
        from onnx import TensorProto, helper

        self._template = template
        self._parts = len(template.points)
        graph = _Graph(network)
        maps = forward(graph, "crop", self._parts, network.width)
        crop = helper.make_tensor_value_info("crop", TensorProto.FLOAT, (1, 3, *template.size[::-1]))
        output = helper.make_tensor_value_info(maps, TensorProto.FLOAT, None)
        model = helper.make_model(
            helper.make_graph(graph.nodes, "refiner", [crop], [output], graph.constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def logits(self, crop: np.ndarray) -> np.ndarray:
        """(2 * parts, rows, columns), from a standardised (rows, columns, 3) crop."""
        return self._session.run(None, {"crop": np.ascontiguousarray(crop.transpose(2, 0, 1)[None])})[0][0]

    def sight(self, image: np.ndarray, alignment: Alignment) -> Sighting:
        view = self._template.view(alignment)
        logits = self.logits(standardised(view.render(image)))
        order: Sequence[int] = list(self._template.flip_order) if alignment.flipped else range(self._parts)
        placing, seeing = logits[: self._parts][order], logits[self._parts :][order]
        maps = np.exp(placing - placing.max((1, 2), keepdims=True))
        maps /= maps.sum((1, 2), keepdims=True)
        _, rows, columns = maps.shape
        across, down = cell_centres(columns), cell_centres(rows)
        row, column = np.divmod(maps.reshape(self._parts, -1).argmax(1), columns)
        squared = (down - down[row, None])[:, :, None] ** 2 + (across - across[column, None])[:, None] ** 2
        near = maps * (squared <= _PEAK_RADIUS**2)
        shares = near.sum((1, 2))
        by_column, by_row = near.sum(1) / shares[:, None], near.sum(2) / shares[:, None]
        x, y = by_column @ across, by_row @ down
        points = view.to_image(np.column_stack([x, y]).astype(float))
        return Sighting(points, shares, (maps * seeing).sum((1, 2)), maps, alignment)
