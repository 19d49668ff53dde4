"""From descriptors to the vectors that the index holds, and to the gates that say which are worth a search.

Half of a vector is the descriptor's principal components. The other half comes from a small network, which was taught
to tell where the targets lie from a feature. Each half alone finds worse neighbours than the two together.
"""

import numpy as np

from chainsdask.core.method import Bundle
from chainsdask.index.vectors import DIMENSIONS, quantised
from chainsdask.networks.perceptron import Perceptron

LEARNED = DIMENSIONS // 2


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-6))


class Encoder:
    """The arrays from `learning.fit_encoder`. With no network among them, vectors are principal components alone."""

    def __init__(self, arrays: Bundle) -> None:
        self._mean, self._components = arrays["mean"], arrays["components"]
        self._network = Perceptron(arrays)

    @property
    def gates(self) -> int:
        return len(self._network.layers[-1][1]) - LEARNED

    def respond(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The learned half of each vector, and the (n, gates) log odds that the feature is near each target."""
        signal = self._network(descriptors) if self._network.layers else descriptors[:, :0]
        return signal[:, :LEARNED], signal[:, LEARNED:]

    def vectors(self, descriptors: np.ndarray, learned: np.ndarray) -> np.ndarray:
        plain = unit_rows((descriptors - self._mean) @ self._components)
        return quantised(np.hstack([plain, unit_rows(learned)]) * np.float32(0.5**0.5) if learned.shape[1] else plain)
