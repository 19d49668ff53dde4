"""Fitting the encoder: its principal components, and its network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.index.vectors import DIMENSIONS, STEPS
from chainsdask.networks.descriptor_samples import (
    Samples,
    as_bytes,
    for_plain_descriptors,
    minibatches,
    rows_for_moments,
    training_rows,
)

EMBEDDING_LENGTH = DIMENSIONS // 2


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
    embedding_length = EMBEDDING_LENGTH if config.steps else 0
    mean, components = _principal_components(rows_for_moments(descriptors), DIMENSIONS - embedding_length)
    if not config.steps:
        return Encoder(mean, components, None, embedding_length, STEPS)

    from chainsdask.chains import embedding  # It imports JAX.

    offsets = training_rows([some.offsets for some in samples], samples, left_out)
    near = training_rows([some.near for some in samples], samples, left_out)
    labelled = training_rows([some.labelled for some in samples], samples, left_out)
    rng = np.random.default_rng(0)
    start = embedding.initial_layers(descriptors.shape[1], config.width, offsets.shape[1], near.shape[1], rng)
    batches = (
        embedding.Minibatch(inputs, offsets[rows], near[rows], labelled[rows])
        for rows, inputs in minibatches(descriptors, mean, rng, config.dropout)
    )
    network = for_plain_descriptors(embedding.trained(start, batches, config.steps), mean)
    return Encoder(mean, components, network, embedding_length, STEPS)


def _principal_components(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (length,) mean and the (length, count) axes, half whitened: each is divided by its variance^(1/4)."""
    if rows.shape[1] < count:
        raise ValueError(f"a descriptor needs at least {count} entries, and these have {rows.shape[1]}")
    mean = rows.mean(0)
    centred = rows - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    components = axes[:, -count:] / (np.abs(variances[-count:]) + 1e-8) ** 0.25
    return mean, components.astype(np.float32)
