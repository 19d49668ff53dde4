"""Storing features as signed bytes."""

import numpy as np


def quantise(values: np.ndarray, steps: float | np.floating | np.ndarray) -> np.ndarray:
    """round(values * steps), as int8. More `steps` keep finer differences, and clip more of the large values."""
    return np.rint(values * steps).clip(-127, 127).astype(np.int8)
