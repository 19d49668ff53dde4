"""Fitting the encoder.

The network's embedding must say, through one linear layer, in which cell of a small grid each target lies from the
feature. The cells grow with distance, so features close to a target are told apart finely. That layer is then dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.core.jit import kernel
from chainsdask.index.vectors import DIMENSIONS, STEPS
from chainsdask.networks.trainer import Samples, Trainer, as_bytes, minibatches, rows_for_moments, training_rows
from chainsdask.training.calibration import logistic

_EMBEDDING_LENGTH = DIMENSIONS // 2
# A wider second layer fits more poses, and costs time on every feature of every frame.
_SECOND_WIDTH = 128
# A unit vector's entries vary by 0.2: this brings them to the scale of the weights.
_EMBEDDING_GAIN = np.float32(6)
# A finer grid asks more precision of the embedding, and has fewer samples for each cell.
_GRID = 7
_ELSEWHERE = _GRID * _GRID
_CELLS = _ELSEWHERE + 1


class LabelledFeatures(NamedTuple):
    """n features of one view, with what the encoder should make of them."""

    descriptors: np.ndarray
    """(n, length)"""
    offsets: np.ndarray
    """(n, targets, 2) from the feature to each target, in units. NaN if the view has no such target."""
    near: np.ndarray
    """(n, logits) the truth of each logit. The first are the targets'."""
    labelled: np.ndarray
    """(targets,) false where the labels say nothing of a target, not even that it is absent."""
    owner: int
    """The number of the subject or the frame."""


@dataclass(frozen=True, eq=False)
class EncoderSamples(Samples):
    """`LabelledFeatures` end to end, in few bytes, with a row of `labelled` for each feature."""

    offsets: np.ndarray
    near: np.ndarray
    labelled: np.ndarray

    @classmethod
    def of(cls, views: Sequence[LabelledFeatures]) -> "EncoderSamples":
        counts = [len(view.descriptors) for view in views]
        return cls(
            descriptors=as_bytes(np.concatenate([view.descriptors for view in views])),
            owners=np.repeat(np.array([view.owner for view in views], np.uint32), counts),
            offsets=np.concatenate([view.offsets for view in views]).astype(np.float16),
            near=np.concatenate([view.near for view in views]),
            labelled=np.repeat([view.labelled for view in views], counts, axis=0),
        )


@dataclass(frozen=True)
class EncoderConfig:
    steps: int
    """Minibatches to train the network on. With 0, there is no network."""
    width: int
    """Of its first layer."""
    dropout: float = 0.0


def fit_encoder(samples: Sequence[EncoderSamples], config: EncoderConfig, left_out: Sequence[int] = ()) -> Encoder:
    """On the samples whose owners are not `left_out`."""
    descriptors = training_rows([some.descriptors for some in samples], samples, left_out)
    embedding_length = _EMBEDDING_LENGTH if config.steps else 0
    mean, components = _principal_components(rows_for_moments(descriptors), DIMENSIONS - embedding_length)
    if not config.steps:
        return Encoder(mean, components, None, embedding_length, STEPS)

    offsets = training_rows([some.offsets for some in samples], samples, left_out)
    near = training_rows([some.near for some in samples], samples, left_out)
    labelled = training_rows([some.labelled for some in samples], samples, left_out)
    places = cell_places(offsets.astype(np.float32))
    rng = np.random.default_rng(0)
    body, head = trainers_for(descriptors.shape[1], config.width, places.shape[1], near.shape[1], rng)
    for batch in minibatches(descriptors, mean, config.steps, rng, config.dropout):
        set_gradients(body, head, batch.inputs, places[batch.rows], near[batch.rows], labelled[batch.rows])
        body.step(batch.learning_rate)
        head.step(batch.learning_rate)
    return Encoder(mean, components, body.finished(mean), embedding_length, STEPS)


def _principal_components(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (length,) mean and the (length, count) axes, half whitened: each is divided by its variance^(1/4)."""
    if rows.shape[1] < count:
        raise ValueError(f"a descriptor needs at least {count} entries, and these have {rows.shape[1]}")
    mean = rows.mean(0)
    centred = rows - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    components = axes[:, -count:] / (np.abs(variances[-count:]) + 1e-8) ** 0.25
    return mean, components.astype(np.float32)


def trainers_for(
    inputs: int, width: int, targets: int, logits: int, rng: np.random.Generator
) -> tuple[Trainer, Trainer]:
    """The body, which is the encoder's network, and the head: the layer from its embedding to each target's cells."""
    body = Trainer((inputs, width, _SECOND_WIDTH, _EMBEDDING_LENGTH + logits), rng)
    head = Trainer((_EMBEDDING_LENGTH, targets * _CELLS), rng)
    (layer,) = head.network.layers
    layer.weights[:] *= 0.2
    layer.biases[_ELSEWHERE::_CELLS] = 5  # Most targets are far from most features.
    return body, head


def set_gradients(
    body: Trainer, head: Trainer, inputs: np.ndarray, places: np.ndarray, near: np.ndarray, labelled: np.ndarray
) -> None:
    """Of the minibatch's loss: softmax cross-entropy over each target's cells, plus binary cross-entropy of the logits.

    `inputs` is (n, length), `places` (n, targets, 2) from `cell_places`, and `near` (n, logits). A target that is not
    `labelled` (n, targets) adds nothing to either loss.
    """
    outputs = body.forward(inputs)
    embeddings = outputs[:, :_EMBEDDING_LENGTH]
    lengths = np.linalg.norm(embeddings, axis=1, keepdims=True) + np.float32(1e-6)
    directions = embeddings / lengths

    cell_gradient = head.forward(directions * _EMBEDDING_GAIN)
    np.exp(cell_gradient, out=cell_gradient)
    _softmax_less_truth(cell_gradient.reshape(-1, _CELLS), places.reshape(-1, 2))
    cell_gradient.reshape(*labelled.shape, _CELLS)[~labelled] = 0
    head.backward(cell_gradient)

    direction_gradient = cell_gradient @ head.network.layers[0].weights.T * _EMBEDDING_GAIN
    along = np.einsum("ij,ij->i", direction_gradient, directions)[:, None]
    embedding_gradient = (direction_gradient - directions * along) / lengths
    logit_gradient = logistic(outputs[:, _EMBEDDING_LENGTH:]) - near
    logit_gradient[:, : labelled.shape[1]][~labelled] = 0
    body.backward(np.hstack([embedding_gradient, logit_gradient]))


def cell_places(offsets: np.ndarray) -> np.ndarray:
    """Offsets in units, as fractional grid cells: 0.25 units a cell at the centre, reaching 1.5 units out."""
    return np.arcsinh(offsets * np.float32(3.6)) * np.float32(1.25) + np.float32((_GRID - 1) / 2)


@kernel
def _softmax_less_truth(odds: np.ndarray, places: np.ndarray) -> None:
    """Turn each row of (n, cells) exponentiated logits into its softmax less the bilinearly spread truth, in place."""
    for i in range(len(odds)):
        total = np.float32(0)
        for cell in range(_CELLS):
            total += odds[i, cell]
        scale = np.float32(1) / total
        for cell in range(_CELLS):
            odds[i, cell] *= scale
        x, y = places[i, 0], places[i, 1]
        off_the_grid = 1.0
        if -1 < x < _GRID and -1 < y < _GRID:
            left, top = int(x + 1) - 1, int(y + 1) - 1
            for v in range(max(top, 0), min(top + 2, _GRID)):
                for u in range(max(left, 0), min(left + 2, _GRID)):
                    share = (1 - abs(x - u)) * (1 - abs(y - v))
                    odds[i, v * _GRID + u] -= share
                    off_the_grid -= share
        odds[i, _ELSEWHERE] -= off_the_grid
