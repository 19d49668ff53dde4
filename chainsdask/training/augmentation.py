"""Random changes of light and focus, and covers, for augmentation."""

from typing import NamedTuple

import cv2
import numpy as np

_BLURRED_SHARE, _GREY_SHARE = 0.2, 0.15
# In lengths: the sides of what is laid over a subject.
_COVER_SIDES = (0.1, 0.35)


class Lighting(NamedTuple):
    """Standard deviations, in natural logs. Wider ones prepare a model for other lamps, and blunt its use of colour."""

    exposure: float
    gamma: float
    white_balance: float

    def table(self, rng: np.random.Generator) -> np.ndarray:
        """(256, 1, 3) for `cv2.LUT`: a level v of channel c, from 0 to 1, becomes gain[c] * v^gamma."""
        log_exposure = rng.normal(0, self.exposure)
        gains = np.exp(log_exposure + rng.normal(0, self.white_balance, 3))
        levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, self.gamma))
        return np.rint(255 * levels * gains).clip(0, 255).astype(np.uint8)


_MILD = Lighting(exposure=0.15, gamma=0.075, white_balance=0.0375)


def relit(picture: np.ndarray, rng: np.random.Generator, lighting: Lighting = _MILD) -> np.ndarray:
    """The uint8 RGB picture under another light."""
    return cv2.LUT(picture, lighting.table(rng))


def defocused(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The uint8 RGB picture as another camera might take it: now and then blurred, or grey."""
    if rng.random() < _BLURRED_SHARE:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.4))
    if rng.random() < _GREY_SHARE:
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return picture


def cover(
    crop: np.ndarray, other: np.ndarray, points: np.ndarray, length: float, rng: np.random.Generator
) -> np.ndarray:
    """Paint a box over the crop, plain or with the corner of an `other` patch. Returns which points are under it."""
    size = np.array(crop.shape[1::-1])
    extent = np.minimum(rng.uniform(*_COVER_SIDES, 2) * length + 1, size / 2).astype(int)
    left, top = corner = rng.integers(0, size - extent + 1)
    width, height = extent
    if rng.random() < 0.5:
        crop[top : top + height, left : left + width] = rng.uniform(0, 255) * rng.uniform(0.8, 1, 3)
    else:
        crop[top : top + height, left : left + width] = other[:height, :width]
    return ((points >= corner) & (points < corner + extent)).all(1)
