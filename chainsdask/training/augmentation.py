"""Random changes of light for training copies."""

import cv2
import numpy as np

_SPREAD = 0.15


def relit(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The RGB picture under another exposure, gamma and white balance."""
    gains = np.exp(rng.normal(0, _SPREAD) + rng.normal(0, _SPREAD / 4, 3))
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, _SPREAD / 2))
    return cv2.LUT(picture, np.rint(255 * levels * gains).clip(0, 255).astype(np.uint8))
