"""From descriptors to the vectors that the index holds, and to the logits that say which are worth a search.

Half of a vector is the descriptor's principal components. The other half is an embedding from a small network, which
was taught to tell where the targets lie from a feature. Each half alone finds worse neighbours than the two together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.features.quantisation import quantise
from chainsdask.networks.perceptron import Perceptron


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / (lengths[:, None] + np.float32(1e-6))


class EncodedFeatures(NamedTuple):
    points: np.ndarray
    """(n, 2) in the view's pixels."""
    descriptors: np.ndarray
    """(n, length)"""
    embeddings: np.ndarray
    """(n, embedding length)"""
    logits: np.ndarray
    """(n, logits) that the feature is near each target. A model of parts has one more, for the body."""

    def only(self, rows: np.ndarray) -> "EncodedFeatures":
        return EncodedFeatures(*(array.take(rows, axis=0) for array in self))


@dataclass(frozen=True, eq=False)
class Encoder(Record):
    mean: np.ndarray
    """(length,) of the descriptors."""
    components: np.ndarray
    """(length, 64 less the embedding's length)"""
    network: Perceptron | None
    """Gives the embedding, and then the logits. With none, both are empty, and every feature is searched for."""
    embedding_length: int
    steps: int
    """Quantisation steps to a vector's unit of length."""

    def encode(self, points: np.ndarray, descriptors: np.ndarray) -> EncodedFeatures:
        outputs = descriptors[:, :0] if self.network is None else self.network(descriptors)
        embeddings = outputs[:, : self.embedding_length]
        logits = outputs[:, self.embedding_length :]
        return EncodedFeatures(points, descriptors, embeddings, logits)

    def vectors(self, features: EncodedFeatures) -> np.ndarray:
        """(n, 64) signed bytes: [unit((descriptor - mean) components), unit(embedding)] / sqrt(2)."""
        vectors = unit_rows((features.descriptors - self.mean) @ self.components)
        if self.network is not None:
            vectors = np.hstack([vectors, unit_rows(features.embeddings)]) * np.float32(0.5**0.5)
        return quantise(vectors, self.steps)
