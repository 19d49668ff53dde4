"""Training a perceptron from scratch on stored descriptors, by back-propagation and AdamW."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.core.storable import Record
from chainsdask.features.quantisation import quantise
from chainsdask.networks.perceptron import Linear, Perceptron

BATCH_SIZE = 256
# A higher rate learns more in few steps, until it diverges. More decay fits the labelled frames less closely.
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1
_MOST_WARM_UP_STEPS = 100
# Descriptor entries vary by about 0.05: this brings them to the scale of the weights.
_INPUT_GAIN = np.float32(10)
# Descriptor entries lie from -1 to 1, so none is clipped.
_STEPS = np.float32(127)
# Dropout takes each step's masks from a pool of this many, since drawing them afresh is slow.
_MASKS = 4096
_ROWS_FOR_MOMENTS = 10_000


@dataclass(frozen=True, eq=False)
class Samples(Record):
    """n descriptors to train on. A subclass adds what a network should make of each."""

    descriptors: np.ndarray
    """(n, length), from `as_bytes`."""
    owners: np.ndarray
    """(n,) the number of the subject or the frame that each came from."""


def training_rows(arrays: Sequence[np.ndarray], samples: Sequence[Samples], left_out: Sequence[int]) -> np.ndarray:
    """One array of each of `samples`, end to end, without the rows whose owners are `left_out`."""
    if not left_out:
        return np.concatenate(arrays)
    return np.concatenate([array[~np.isin(some.owners, left_out)] for array, some in zip(arrays, samples)])


def as_bytes(descriptors: np.ndarray) -> np.ndarray:
    return quantise(descriptors, _STEPS)


def rows_for_moments(stored: np.ndarray) -> np.ndarray:
    """Enough of the descriptors from `as_bytes` to estimate their mean and covariance, as floats."""
    return stored[:: len(stored) // _ROWS_FOR_MOMENTS + 1] / _STEPS


class Minibatch(NamedTuple):
    rows: np.ndarray
    """(batch,) which samples it has."""
    inputs: np.ndarray
    """(batch, length) their descriptors, centred and scaled."""
    learning_rate: float


def minibatches(
    stored: np.ndarray, mean: np.ndarray, steps: int, rng: np.random.Generator, dropout: float = 0.0
) -> Iterator[Minibatch]:
    """Of (n, length) descriptors from `as_bytes`. The learning rate rises to its peak, and falls linearly to 0."""
    if dropout:
        kept = rng.random((_MASKS, stored.shape[1]), np.float32) >= dropout
        masks = kept / np.float32(1 - dropout)
    warm_up_steps = min(_MOST_WARM_UP_STEPS, steps / 10)
    for step in range(steps):
        rows = rng.integers(len(stored), size=BATCH_SIZE)
        inputs = stored[rows] * (_INPUT_GAIN / _STEPS)
        inputs -= mean * _INPUT_GAIN
        if dropout:
            first = rng.integers(_MASKS - BATCH_SIZE)
            inputs *= masks[first : first + BATCH_SIZE]
        yield Minibatch(rows, inputs, _LEARNING_RATE * min((step + 1) / warm_up_steps, 1 - step / steps))


class Trainer:
    """A perceptron in training. Its weights and then its biases are views of one vector, so a step is one pass."""

    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        shapes = list(pairwise(widths))
        self._weight_count = sum(inputs * outputs for inputs, outputs in shapes)
        self.parameters = np.zeros(self._weight_count + sum(widths[1:]), np.float32)
        self.gradients = np.zeros_like(self.parameters)
        self._first_moments = np.zeros_like(self.parameters)
        self._second_moments = np.zeros_like(self.parameters)
        self.network = Perceptron(_as_layers(self.parameters, shapes))
        self._layer_gradients = _as_layers(self.gradients, shapes)
        self._activations: list[np.ndarray] = []
        for layer in self.network.layers:
            layer.weights[:] = rng.normal(0, (2 / len(layer.weights)) ** 0.5, layer.weights.shape)  # He et al.

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        self._activations = self.network.activations(inputs)
        return self._activations[-1]

    def backward(self, gradient: np.ndarray) -> None:
        """Set `gradients`, from the loss's (batch, outputs) gradient at the outputs of the last `forward`."""
        for depth in reversed(range(len(self.network.layers))):
            inputs = self._activations[depth]
            np.matmul(inputs.T, gradient, out=self._layer_gradients[depth].weights)
            gradient.sum(0, out=self._layer_gradients[depth].biases)
            if depth > 0:
                gradient = gradient @ self.network.layers[depth].weights.T
                gradient *= inputs > 0

    def step(self, learning_rate: float) -> None:
        moments = self._first_moments, self._second_moments
        _adamw(self.parameters, self.gradients, *moments, self._weight_count, np.float32(learning_rate))

    def finished(self, mean: np.ndarray) -> Perceptron:
        """The network for descriptors as they are: the centring and scaling of `minibatches` is folded into it."""
        first, *rest = self.network.layers
        weights = first.weights * _INPUT_GAIN
        return Perceptron((Linear(weights, first.biases - mean @ weights), *rest))


def _as_layers(vector: np.ndarray, shapes: Sequence[tuple[int, int]]) -> tuple[Linear, ...]:
    sizes = [inputs * outputs for inputs, outputs in shapes] + [outputs for _, outputs in shapes]
    sections = np.split(vector, np.cumsum(sizes)[:-1])
    weights = [section.reshape(shape) for section, shape in zip(sections, shapes)]
    return tuple(map(Linear, weights, sections[len(shapes) :]))


@kernel
def _adamw(
    parameters: np.ndarray,
    gradients: np.ndarray,
    first_moments: np.ndarray,
    second_moments: np.ndarray,
    weight_count: int,
    learning_rate: np.float32,
) -> None:
    """p -= rate (m / sqrt(v) + decay p), with betas of 0.9 and 0.99 and no bias correction. Biases do not decay."""
    tiny = np.float32(1e-16)  # Keeps the averages of dead units from sinking into slow, subnormal numbers.
    for i in range(len(parameters)):
        first_moments[i] += np.float32(0.1) * (gradients[i] + tiny - first_moments[i])
        second_moments[i] += np.float32(0.01) * (gradients[i] * gradients[i] + tiny - second_moments[i])
        decay = np.float32(_WEIGHT_DECAY) * parameters[i] if i < weight_count else np.float32(0)
        parameters[i] -= learning_rate * (first_moments[i] / np.sqrt(second_moments[i]) + decay)
