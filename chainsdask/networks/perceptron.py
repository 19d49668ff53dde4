"""Small perceptrons, with a rectifier between their layers."""

from dataclasses import dataclass

import numpy as np

from chainsdask.core.storable import Record


@dataclass(frozen=True, eq=False)
class Linear(Record):
    weights: np.ndarray
    """(inputs, outputs)"""
    biases: np.ndarray
    """(outputs,)"""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs @ self.weights
        outputs += self.biases
        return outputs


@dataclass(frozen=True, eq=False)
class Perceptron(Record):
    layers: tuple[Linear, ...]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(n, inputs) to (n, outputs): h[i + 1] = max(h[i] W[i] + b[i], 0), but the last layer is linear."""
        *hidden, last = self.layers
        for layer in hidden:
            inputs = layer(inputs)
            np.maximum(inputs, 0, out=inputs)
        return last(inputs)
