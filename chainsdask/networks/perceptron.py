"""Small rectified perceptrons, trained from scratch by AdamW."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.core.method import Bundle

BATCH = 256
_RATE, _DECAY = 4e-3, 0.1
# Descriptor entries vary by about 0.05: this brings them to the scale of the weights.
_INPUT_GAIN = np.float32(10)
_BYTE = np.float32(127)
_MASKS = 4096


class Perceptron:
    """The arrays from `Trainee.arrays`."""

    def __init__(self, arrays: Bundle) -> None:
        self.layers = [(arrays[f"weights{i}"], arrays[f"biases{i}"]) for i in range(arrays["layers"])]

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        for i, (weights, biases) in enumerate(self.layers):
            if i:
                np.maximum(signal, 0, out=signal)
            signal = signal @ weights
            signal += biases
        return signal


def stored_small(descriptors: np.ndarray) -> np.ndarray:
    return np.rint(descriptors * _BYTE).clip(-127, 127).astype(np.int8)


def sample_of(stored: np.ndarray) -> np.ndarray:
    """Enough of the descriptors to estimate their moments."""
    return stored[:: len(stored) // 10_000 + 1] / _BYTE


def course(
    stored: np.ndarray, mean: np.ndarray, steps: int, rng: np.random.Generator, dropout: float = 0.0
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each step's rows, their inputs with the share `dropout` of entries struck out, and its learning rate."""
    masks = (rng.random((_MASKS * bool(dropout), stored.shape[1]), np.float32) >= dropout) / np.float32(1 - dropout)
    for step in range(steps):
        rows = rng.integers(len(stored), size=BATCH)
        signal = stored[rows] * (_INPUT_GAIN / _BYTE)
        signal -= mean * _INPUT_GAIN
        if dropout:
            signal *= masks[rng.integers(_MASKS - BATCH) :][:BATCH]
        yield rows, signal, _RATE * min((step + 1) / min(100, steps / 10), 1 - step / steps)


class Trainee:
    """A perceptron in training. Its arrays are views of one vector, so that a step is one pass."""

    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        shapes = list(pairwise(widths))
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

    def forward(self, signal: np.ndarray) -> np.ndarray:
        self._inputs = []
        for i, (weights, biases) in enumerate(zip(self.weights, self.biases)):
            self._inputs.append(np.maximum(signal, 0, out=signal) if i else signal)
            signal = signal @ weights
            signal += biases
        return signal

    def backward(self, slope: np.ndarray) -> None:
        """Set `slopes` from the loss's slope at the last `forward`'s outputs."""
        for layer, signal in reversed(list(enumerate(self._inputs))):
            np.matmul(signal.T, slope, out=self._weight_slopes[layer])
            slope.sum(0, out=self._bias_slopes[layer])
            if layer:
                slope = slope @ self.weights[layer].T
                slope *= signal > 0

    def descend(self, rate: float) -> None:
        _adam(self.values, self.slopes, self._means, self._squares, self._decayed, np.float32(rate))

    def arrays(self, mean: np.ndarray) -> Bundle:
        """Of a `Perceptron` that takes descriptors as they are, if this one was taught a `course` about `mean`."""
        weights, biases = [self.weights[0] * _INPUT_GAIN, *self.weights[1:]], list(self.biases)
        biases[0] = biases[0] - mean @ weights[0]
        named = {"weights": weights, "biases": biases}
        return {f"{name}{i}": own for name in named for i, own in enumerate(named[name])} | {"layers": len(weights)}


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
