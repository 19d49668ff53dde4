"""The vectors that an index holds: 64 signed bytes, so that each is one cache line."""

import numpy as np

DIMENSIONS = 64
STEPS = 200
"""Integer steps to a unit of length. Vectors are about one unit long, so a component is seldom clipped."""


def quantised(vectors: np.ndarray) -> np.ndarray:
    """(n, 64) int8, from floats."""
    return np.rint(vectors * STEPS).clip(-127, 127).astype(np.int8)
