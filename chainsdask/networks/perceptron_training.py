"""Training perceptrons from scratch, by AdamW."""

import functools
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from chainsdask.networks.descent import Descent, Loss
from chainsdask.networks.perceptron import Linear

# A higher rate learns more in few steps, until it diverges. More decay fits the labelled frames less closely.
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1


class Layer(NamedTuple):
    """A `Linear` in training."""

    weights: Any
    biases: Any


def random_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    """As He et al. start them."""
    return [
        Layer(rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in pairwise(widths)
    ]


def outputs_of(layers: Sequence[Layer], inputs: Any) -> Any:
    """What a `Perceptron` of these layers gives."""
    *hidden, last = layers
    for layer in hidden:
        inputs = jax.nn.relu(inputs @ layer.weights + layer.biases)
    return inputs @ last.weights + last.biases


def own_output_loss(layers: Sequence[Layer], batch: tuple[Any, Any, Any], done: Any) -> Any:
    """Binary cross-entropy, for a batch of inputs, the one output that each is taught at, and its truth there."""
    inputs, taught, truths = batch
    logits = outputs_of(layers, inputs)[np.arange(len(taught)), taught]
    return optax.sigmoid_binary_cross_entropy(logits, truths).sum()


def fitted(layers: list[Layer], loss: Loss, batches: Iterable[Any], steps: int) -> list[Linear]:
    descent = _descent_of(loss)
    state = descent.run(descent.start(layers), batches, range(steps), steps)
    return [Linear(np.asarray(layer.weights), np.asarray(layer.biases)) for layer in state.parameters]


@functools.cache
def _descent_of(loss: Loss) -> Descent:
    def decayed(layers: Sequence[Layer]) -> list[Layer]:
        return [Layer(weights=True, biases=False) for _ in layers]

    return Descent(loss, optax.adamw(_LEARNING_RATE, b2=0.99, weight_decay=_WEIGHT_DECAY, mask=decayed))
