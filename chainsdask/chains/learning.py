"""Fitting the encoder.

The network's learned half must say, through one linear layer, in which cell of a small grid each target lies from the
feature. The cells grow with distance, so features close to a target are told apart finely. That layer is then dropped.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from chainsdask.chains.encoder import LEARNED
from chainsdask.index.vectors import DIMENSIONS
from chainsdask.jit import kernel
from chainsdask.method import Bundle, Stacked

_BATCH = 256
_HIDDEN = (128, 128)
_RATE, _DECAY = 4e-3, 0.1
# Descriptor entries vary by about 0.05, and a unit vector's by 0.2: these bring both to the scale of the weights.
_INPUT_GAIN, _OUTPUT_GAIN = np.float32(10), np.float32(6)
_GRID = 7
_CELLS = _GRID * _GRID + 1
_BYTE = np.float32(127)


def lesson_of(descriptors: Sequence[np.ndarray], offsets: Sequence[np.ndarray], gates: Sequence[np.ndarray]) -> Bundle:
    """Features to learn from, with their (n, targets, 2) offsets (NaN if none) and (n, gates) truths, stored small."""
    return {
        "descriptors": np.rint(np.concatenate(descriptors) * _BYTE).clip(-127, 127).astype(np.int8),
        "offsets": np.concatenate(offsets).astype(np.float32),
        "gates": np.concatenate(gates),
    }


def fit_encoder(lessons: Sequence[Bundle], steps: int) -> Bundle:
    """The arrays of an `Encoder`. With no `steps`, it has no network."""
    descriptors = Stacked(lessons, "descriptors").whole()
    sample = descriptors[:: len(descriptors) // 20_000 + 1] / _BYTE
    mean = sample.mean(0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
    kept = DIMENSIONS - LEARNED if steps else DIMENSIONS
    components = axes[:, -kept:] / (np.abs(variances[-kept:]) + 1e-8) ** 0.25  # Half whitened.
    arrays = {"mean": mean, "components": components.astype(np.float32), "layers": 0}
    if not steps:
        return arrays
    offsets, gates = Stacked(lessons, "offsets").whole(), Stacked(lessons, "gates").whole()
    rng = np.random.default_rng(0)
    network = Network(descriptors.shape[1], offsets.shape[1], gates.shape[1], rng)
    for step in range(steps):
        batch = rng.integers(len(descriptors), size=_BATCH)
        signal = descriptors[batch] * (_INPUT_GAIN / _BYTE)
        signal -= mean * _INPUT_GAIN
        network.differentiate(signal, offsets[batch], gates[batch])
        network.descend(_RATE * min((step + 1) / min(100, steps / 10), 1 - step / steps))
    weights, biases = [array.copy() for array in network.weights[:-1]], network.biases[:-1]
    weights[0] *= _INPUT_GAIN
    biases[0] = biases[0] - mean @ weights[0]
    for i, layer in enumerate(zip(weights, biases)):
        arrays[f"weights{i}"], arrays[f"biases{i}"] = layer
    return arrays | {"layers": len(weights)}


class Network:
    """A perceptron in training. Its arrays are views of one vector, so that a step of AdamW is one pass."""

    def __init__(self, inputs: int, targets: int, gates: int, rng: np.random.Generator) -> None:
        shapes = [*pairwise((inputs, *_HIDDEN, LEARNED + gates)), (LEARNED, targets * _CELLS)]
        ends = np.cumsum([rows * columns for rows, columns in shapes] + [columns for _, columns in shapes])
        self.values, self.slopes, self._means, self._squares = np.zeros((4, ends[-1]), np.float32)
        self._decayed = int(ends[len(shapes) - 1])

        def layers(vector: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
            pieces = np.split(vector, ends[:-1])
            return [piece.reshape(shape) for piece, shape in zip(pieces, shapes)], pieces[len(shapes) :]

        self.weights, self.biases = layers(self.values)
        self._weight_slopes, self._bias_slopes = layers(self.slopes)
        for weights in self.weights:
            weights[:] = rng.normal(0, (2 / len(weights)) ** 0.5, weights.shape)
        self.weights[-1] *= 0.2
        self.biases[-1][_CELLS - 1 :: _CELLS] = 5  # Most targets are far from most features.

    def differentiate(self, signal: np.ndarray, offsets: np.ndarray, gates: np.ndarray) -> None:
        """Set `slopes` to the gradient of the batch's cross-entropy, over the cells and over the gates."""
        inputs = [signal]
        for weights, biases in zip(self.weights[:-2], self.biases):
            inputs.append(np.maximum(inputs[-1] @ weights + biases, 0))
        output = inputs[-1] @ self.weights[-2] + self.biases[-2]
        length = np.linalg.norm(output[:, :LEARNED], axis=1, keepdims=True) + np.float32(1e-6)
        direction = output[:, :LEARNED] / length
        errors = (direction * _OUTPUT_GAIN) @ self.weights[-1]
        errors += self.biases[-1]
        np.exp(errors, out=errors)
        _cell_errors(errors.reshape(-1, _CELLS), cell_places(offsets).reshape(-1, 2))
        self._note(-1, direction * _OUTPUT_GAIN, errors)
        slope = errors @ self.weights[-1].T * _OUTPUT_GAIN
        slope = (slope - direction * np.einsum("ij,ij->i", slope, direction)[:, None]) / length
        slope = np.hstack([slope, 0.5 + 0.5 * np.tanh(0.5 * output[:, LEARNED:]) - gates])
        for layer in reversed(range(len(inputs))):
            self._note(layer, inputs[layer], slope)
            if layer:
                slope = slope @ self.weights[layer].T
                slope *= inputs[layer] > 0

    def _note(self, layer: int, signal: np.ndarray, slope: np.ndarray) -> None:
        np.matmul(signal.T, slope, out=self._weight_slopes[layer])
        slope.sum(0, out=self._bias_slopes[layer])

    def descend(self, rate: float) -> None:
        _adam(self.values, self.slopes, self._means, self._squares, self._decayed, np.float32(rate))


def cell_places(offsets: np.ndarray) -> np.ndarray:
    """Offsets in units, as fractional grid cells: 0.25 units a cell at the centre, reaching 1.5 units out."""
    return np.arcsinh(offsets * np.float32(3.6)) * np.float32(1.25) + np.float32((_GRID - 1) / 2)


@kernel
def _cell_errors(odds: np.ndarray, places: np.ndarray) -> None:
    """Turn each row of odds into its softmax less the bilinearly spread truth. The last cell is "elsewhere"."""
    for i in range(len(odds)):
        total = np.float32(0)
        for cell in range(_CELLS):
            total += odds[i, cell]
        total = np.float32(1) / total
        for cell in range(_CELLS):
            odds[i, cell] *= total
        x, y, rest = places[i, 0], places[i, 1], 1.0
        if -1 < x < _GRID and -1 < y < _GRID:
            left, top = int(x + 1) - 1, int(y + 1) - 1
            for v in range(max(top, 0), min(top + 2, _GRID)):
                for u in range(max(left, 0), min(left + 2, _GRID)):
                    share = (1 - abs(x - u)) * (1 - abs(y - v))
                    odds[i, v * _GRID + u] -= share
                    rest -= share
        odds[i, _CELLS - 1] -= rest


@kernel
def _adam(
    values: np.ndarray, slopes: np.ndarray, means: np.ndarray, squares: np.ndarray, decayed: int, rate: np.float32
) -> None:
    tiny = np.float32(1e-16)  # Keeps the averages of dead units from sinking into slow, subnormal numbers.
    for i in range(len(values)):
        means[i] += np.float32(0.1) * (slopes[i] + tiny - means[i])
        squares[i] += np.float32(0.01) * (slopes[i] * slopes[i] + tiny - squares[i])
        decay = np.float32(_DECAY) * values[i] if i < decayed else np.float32(0)
        values[i] -= rate * (means[i] / np.sqrt(squares[i]) + decay)
