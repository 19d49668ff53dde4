"""Random changes of light, for augmentation."""

import cv2
import numpy as np

# Standard deviations, in natural logs. Wider ones prepare a model for other lighting, and blunt its use of colour.
_EXPOSURE_SPREAD = 0.15
_GAMMA_SPREAD = _EXPOSURE_SPREAD / 2
_WHITE_BALANCE_SPREAD = _EXPOSURE_SPREAD / 4


def relit(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The uint8 RGB picture under another light: a level v of channel c, from 0 to 1, becomes gain[c] * v^gamma."""
    log_exposure = rng.normal(0, _EXPOSURE_SPREAD)
    gains = np.exp(log_exposure + rng.normal(0, _WHITE_BALANCE_SPREAD, 3))
    gamma = np.exp(rng.normal(0, _GAMMA_SPREAD))
    levels = np.linspace(0, 1, 256)[:, None, None] ** gamma
    return cv2.LUT(picture, np.rint(255 * levels * gains).clip(0, 255).astype(np.uint8))
