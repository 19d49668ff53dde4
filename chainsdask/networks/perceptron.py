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
        """(n, inputs) to (n, outputs)."""
        return self.activations(inputs)[-1]

    def activations(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Each layer's input, and then the output: h[i + 1] = max(h[i] W[i] + b[i], 0), but the last is linear."""
        activations = [inputs]
        for layer in self.layers[:-1]:
            hidden = layer(activations[-1])
            activations.append(np.maximum(hidden, 0, out=hidden))
        activations.append(self.layers[-1](activations[-1]))
        return activations
