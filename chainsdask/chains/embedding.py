"""What the encoder's network is taught.

Its embedding must say, through one linear layer, in which cell of a small grid each target lies from the feature. The
cells grow with distance, so features close to a target are told apart finely. That layer, the head, is then dropped.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from chainsdask.chains.encoder_training import EMBEDDING_LENGTH
from chainsdask.networks.perceptron import Linear
from chainsdask.networks.perceptron_training import Layer, fitted, outputs_of, random_layers

# A wider second layer fits more poses, and costs time on every feature of every frame.
_SECOND_WIDTH = 128
# A unit vector's entries vary by 0.2: this brings them to the scale of the weights.
_EMBEDDING_GAIN = 6.0
# A finer grid asks more precision of the embedding, and has fewer samples for each cell.
_GRID = 7
_ELSEWHERE = _GRID * _GRID
_CELLS = _ELSEWHERE + 1


class Minibatch(NamedTuple):
    """Rows of `LabelledFeatures`."""

    inputs: np.ndarray
    offsets: np.ndarray
    near: np.ndarray
    labelled: np.ndarray


def initial_layers(inputs: int, width: int, targets: int, logits: int, rng: np.random.Generator) -> list[Layer]:
    """The network's, and then the head."""
    body = random_layers((inputs, width, _SECOND_WIDTH, EMBEDDING_LENGTH + logits), rng)
    (head,) = random_layers((EMBEDDING_LENGTH, targets * _CELLS), rng)
    head.weights[:] *= 0.2
    head.biases[_ELSEWHERE::_CELLS] = 5  # Most targets are far from most features.
    return [*body, head]


def trained(layers: list[Layer], batches: Iterable[Minibatch], steps: int) -> list[Linear]:
    """Without the head."""
    return fitted(layers, loss, batches, steps)[:-1]


def loss(layers: Sequence[Layer], batch: Minibatch, done: Any) -> Any:
    """Softmax cross-entropy over each target's cells, plus binary cross-entropy of the logits.

    A target that is not labelled adds nothing to either.
    """
    *body, head = layers
    embeddings, logits = jnp.split(outputs_of(body, batch.inputs), [EMBEDDING_LENGTH], axis=1)
    directions = embeddings * jax.lax.rsqrt((embeddings**2).sum(1, keepdims=True) + 1e-12)
    cell_logits = outputs_of([head], _EMBEDDING_GAIN * directions).reshape(*batch.labelled.shape, _CELLS)
    # The logits of a unit vector are bounded, so the sum needs no guard against overflow.
    placing = jnp.log(jnp.exp(cell_logits).sum(-1)) - (cell_shares(batch.offsets) * cell_logits).sum(-1)
    is_asked = jnp.pad(batch.labelled, [(0, 0), (0, logits.shape[1] - placing.shape[1])], constant_values=True)
    return (placing * batch.labelled).sum() + (optax.sigmoid_binary_cross_entropy(logits, batch.near) * is_asked).sum()


def cell_shares(offsets: Any) -> Any:
    """From (..., 2) offsets in units to (..., cells) bilinear shares. An offset of NaN is elsewhere.

    A cell is 0.25 units at the centre, and the grid reaches 1.5 units out.
    """
    places = jnp.arcsinh(3.6 * offsets.astype(jnp.float32)) * 1.25 + (_GRID - 1) / 2
    tents = jnp.nan_to_num(jax.nn.relu(1 - jnp.abs(places[..., None] - jnp.arange(_GRID))))
    across, down = tents[..., 0, :], tents[..., 1, :]
    shares = (down[..., None] * across[..., None, :]).reshape(*offsets.shape[:-1], -1)
    return jnp.concatenate([shares, 1 - (across.sum(-1) * down.sum(-1))[..., None]], axis=-1)
