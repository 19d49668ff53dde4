"""A drawn street in which walkers pass behind a sign, wait there, or turn back, for testing the tracker."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.training.synthetic import backdrop

_WIDTH, _HEIGHT = 400, 160
_SIGN_LEFT, _SIGN_WIDTH = 170, 60
_WALKER = (28, 70)


class Street(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    """(walkers, 4), hidden or not."""
    shown: np.ndarray
    """(walkers,) the share of each that is in sight."""


def _patches(rng: np.random.Generator, columns: int, rows: int, size: tuple[int, int], spread: float) -> np.ndarray:
    colours = rng.normal(rng.uniform(50, 200, 3), spread, (rows, columns, 3)).clip(0, 255).astype(np.uint8)
    return cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST)


def _journey(rng: np.random.Generator, way: int, frames: int) -> np.ndarray:
    """A walker's left edge in each frame. It sets out in the direction `way`, 1 or -1."""
    behind = _SIGN_LEFT + (_SIGN_WIDTH - _WALKER[0]) / 2
    speed = rng.uniform(1.5, 3)
    arrival = rng.integers(35, 50)
    departure = arrival + rng.choice([0, 15, 40])
    onward = way if departure == arrival else rng.choice([way, -way])
    times = np.arange(frames)
    places = behind + speed * (way * (times - arrival).clip(max=0) + onward * (times - departure).clip(0))
    return places.clip(5, _WIDTH - _WALKER[0] - 5)


def street(rng: np.random.Generator, walkers: int = 1, frames: int = 140) -> Iterator[Street]:
    """Walkers come from either side in turn, and meet at the sign. Those lower in the frame pass in front."""
    world = backdrop(rng, _WIDTH, _HEIGHT) // 2 + _patches(rng, 16, 4, (_WIDTH, _HEIGHT), 40) // 2
    sign = _patches(rng, 4, 6, (_SIGN_WIDTH, 110), 50)
    behind_sign = np.s_[25 : 25 + len(sign), _SIGN_LEFT : _SIGN_LEFT + _SIGN_WIDTH]
    width, height = _WALKER
    # Each changes slowly from its first clothes to a partly different look, as a person does who turns.
    looks = [[_patches(rng, 2, 4, _WALKER, 35) for _ in range(2)] for _ in range(walkers)]
    outline = np.zeros((height, width), np.uint8)
    cv2.ellipse(outline, (width // 2, 42), (12, 27), 0, 0, 360, 1, -1)
    cv2.circle(outline, (width // 2, 9), 8, 1, -1)
    is_body = outline.astype(bool)
    lefts = np.rint([_journey(rng, (-1) ** i, frames) for i in range(walkers)]).astype(int)
    tops = 35 + 8 * np.arange(walkers)
    for number in range(frames):
        image = world.copy()
        owners = np.full((_HEIGHT, _WIDTH), -1)
        turned = 0.3 * number / frames
        for i, (left, top, (first, last)) in enumerate(zip(lefts[:, number], tops, looks)):
            place = np.s_[top : top + height, left : left + width]
            image[place][is_body] = cv2.addWeighted(first, 1 - turned, last, turned, 0)[is_body]
            owners[place][is_body] = i
        image[behind_sign] = sign
        owners[behind_sign] = -1
        found = np.column_stack([lefts[:, number], tops, np.tile(_WALKER, (walkers, 1))]).astype(float)
        noisy = (image + rng.integers(-4, 5, image.shape)).clip(0, 255).astype(np.uint8)
        yield Street(noisy, found, np.bincount(owners[owners >= 0], minlength=walkers) / is_body.sum())
