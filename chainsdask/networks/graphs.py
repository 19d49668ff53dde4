"""Building ONNX graphs from stored weights, and running them with ONNX Runtime on one core."""

from collections.abc import Callable
from typing import Any

import numpy as np

_OPSET, _IR_VERSION = 23, 11


class Graph:
    """Tensors go by their names."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, kind: type, shape: tuple[int | None, ...]) -> str:
        """Add the compiled function's next argument, and name it. A side of None may have any length."""
        from onnx import helper

        name = f"input{len(self._inputs)}"
        self._inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape))
        return name

    def node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add an operator, and name its output. An array among the inputs becomes a constant."""
        from onnx import helper, numpy_helper

        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        output = f"signal{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def compiled(self, output: str) -> Callable[..., np.ndarray]:
        """The function from the inputs to that tensor of floats."""
        import onnxruntime
        from onnx import TensorProto, helper

        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "network", self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        names = [one.name for one in self._inputs]
        return lambda *values: session.run([output], dict(zip(names, values)))[0]
