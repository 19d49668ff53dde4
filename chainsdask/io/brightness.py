"""Pixels of any depth as 8-bit RGB.

A file does not say how many of its 16 bits the camera used, so that is judged from the pixels.
"""

from collections.abc import Iterable

import cv2
import numpy as np

SAMPLED_FRAMES = 32
"""How many frames of a recording choose its white. More would catch briefer bright spells, and slow indexing."""

_CAMERA_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))


def as_rgb(pixels: np.ndarray, white: float | None = None) -> np.ndarray:
    """(height, width, 3) uint8, from grey, RGB or either with alpha, at any depth.

    Deep pixels become min(255, 255 * value / white). With no `white`, this picture alone chooses it.
    """
    pixels = _without_alpha(pixels)
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(_as_floats(pixels), alpha=255 / (white or white_of([pixels]) or 255))
    pixels = np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def white_of(pictures: Iterable[np.ndarray]) -> float | None:
    """The top of the least of 8, 10, 12, 14 or 16 bits that holds the pictures' brightest patch.

    Floats up to 1 have white at 1. None if no picture is deep.
    """
    return max((_white(_without_alpha(pixels)) for pixels in pictures if pixels.dtype != np.uint8), default=None)


def _white(pixels: np.ndarray) -> float:
    brightest = _brightest_patch(_as_floats(pixels))
    if pixels.dtype.kind in "fb" and brightest <= 1:
        return 1.0
    return float(next((white for white in _CAMERA_WHITES if white >= brightest), brightest))


def _brightest_patch(values: np.ndarray) -> float:
    """The greatest 3 x 3 median, which a stuck pixel, a cluster of four, or a stuck row or column cannot raise."""
    if min(values.shape[:2]) < 3:
        return float(values.max())
    # The border is left out, since the filter counts its pixels twice.
    return float(cv2.medianBlur(values, 3)[1:-1, 1:-1].max())


def _as_floats(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels.astype(np.float32, order="C"), copy=False, posinf=0).clip(0)


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(f"an image is (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}")
    if not pixels.size:
        raise ValueError("the image has no pixels")
    if pixels.ndim == 2:
        return pixels
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
