"""Kernel density estimates over nearest neighbours."""

import numpy as np


def neighbour_weights(squared: np.ndarray, width: float) -> np.ndarray:
    """Each neighbour's share of the Gaussian density at its query: the softmax of (n, k) `-squared / width`.

    Distances count from the nearest neighbour's, so that the shares do not underflow far from all training data.
    A neighbour at infinite distance is absent.
    """
    nearest = np.minimum(squared.min(1, keepdims=True, initial=np.inf), 1e9)
    weights = np.exp((nearest - squared) / np.float32(width))
    # The nearest has a weight of 1, so a sum is less only where there is no neighbour.
    return weights / np.maximum(weights.sum(1, keepdims=True), 1)
