"""The stored descriptors that perceptrons learn from, and minibatches of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.features.quantisation import quantise
from chainsdask.networks.perceptron import Linear, Perceptron

_BATCH_SIZE = 256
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


def minibatches(
    stored: np.ndarray, mean: np.ndarray, rng: np.random.Generator, dropout: float = 0.0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Without end: which of the descriptors from `as_bytes` each has, and those descriptors, centred and scaled."""
    if dropout:
        kept = rng.random((_MASKS, stored.shape[1]), np.float32) >= dropout
        masks = kept / np.float32(1 - dropout)
    while True:
        rows = rng.integers(len(stored), size=_BATCH_SIZE)
        inputs = stored[rows] * (_INPUT_GAIN / _STEPS)
        inputs -= mean * _INPUT_GAIN
        if dropout:
            first = rng.integers(_MASKS - _BATCH_SIZE)
            inputs *= masks[first : first + _BATCH_SIZE]
        yield rows, inputs


def for_plain_descriptors(layers: Sequence[Linear], mean: np.ndarray) -> Perceptron:
    """The network of layers that were trained on `minibatches`, with their centring and scaling folded into it."""
    first, *rest = layers
    weights = first.weights * _INPUT_GAIN
    return Perceptron((Linear(weights, first.biases - mean @ weights), *rest))
