"""What an individual looks like: a small picture of it, laid straight by its pose, with its size."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from chainsdask.core import poses
from chainsdask.core.storable import Record
from chainsdask.linking.sightings import Sightings

# Cells along the body and across it. More show finer marks, and are stored for every individual in every frame.
_ALONG, _ACROSS = 14, 6
_SAMPLES_A_CELL = 3
LOOK_BYTES = 3 * _ALONG * _ACROSS + 1
# In lengths. Further takes in more of a broad animal, and more of the floor.
_LEAST_HALF_WIDTH, _MOST_HALF_WIDTH = 0.16, 0.3
# In lengths: how near a part must be to bend the picture. Less follows a bend better, and a misplaced part too.
_STIFFNESS = 0.3
# The last byte is 128 plus this many times the logarithm of the size. More weighs size higher, and fills sooner.
_SIZE_LEVELS = 250
_PROCRUSTES_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Body(Record):
    """The usual pose, along the x axis and one length long."""

    shape: np.ndarray
    """(parts, 2)"""
    firmness: np.ndarray
    """(parts,) from 0 to 1: high for a part of the trunk, and low for one that swings about."""
    length: float
    """In pixels."""

    @functools.cached_property
    def _blend(self) -> np.ndarray:
        """(parts, samples) complex weights that place each sample, by Schaefer's moving least squares."""
        shape = poses.as_complex(self.shape)
        trunk = shape[self.firmness >= np.median(self.firmness) / 2]
        half_width = np.clip(np.abs(trunk.imag).max(), _LEAST_HALF_WIDTH, _MOST_HALF_WIDTH)
        samples = _grid(min(trunk.real.min(), -0.3), max(trunk.real.max(), 0.3), -half_width, half_width)
        weights = self.firmness[:, None] / (np.abs(shape[:, None] - samples) ** 2 + _STIFFNESS**2) ** 2
        weights /= weights.sum(0)
        middles = shape @ weights
        offsets = shape[:, None] - middles
        return weights * (1 + (samples - middles) * offsets.conj() / (weights * np.abs(offsets) ** 2).sum(0))

    def samples(self, seen: Sightings) -> tuple[np.ndarray, np.ndarray]:
        """(n, samples) places in the image, and (n,) sizes as multiples of the usual one."""
        shape = poses.as_complex(self.shape)
        rigid, turns = _fitted(shape, seen.points, seen.weights * self.firmness)
        # A doubtful part is drawn toward where the rest of the body would have it.
        points = rigid + (2 * seen.weights).clip(max=1) * (seen.points - rigid)
        return points @ self._blend, np.abs(turns) / self.length


def _grid(left: float, right: float, top: float, bottom: float) -> np.ndarray:
    """The samples of a rectangle, column by column."""
    along, across = ((np.arange(n) + 0.5) / n for n in (_ALONG * _SAMPLES_A_CELL, _ACROSS * _SAMPLES_A_CELL))
    return np.ravel((left + (right - left) * along)[:, None] + 1j * (top + (bottom - top) * across))


_UNIT_GRID = _grid(0.05, 0.95, 0.1, 0.9)


def _fitted(shape: np.ndarray, points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (parts,) shape, moved, turned and scaled onto each of the (n, parts) poses; and the (n,) factors."""
    weights = weights / weights.sum(1, keepdims=True)
    offsets = shape - (weights @ shape)[:, None]
    turns = (weights * points * offsets.conj()).sum(1) / ((weights * np.abs(offsets) ** 2).sum(1) + 1e-12)
    return (weights * points).sum(1, keepdims=True) + turns[:, None] * offsets, turns


def body_of(labelled: np.ndarray) -> Body | None:
    """From (n, parts, 2) poses with NaN for hidden parts. None unless some have two parts apart."""
    spans = np.fmax.reduce(poses.distances(labelled), (1, 2), initial=0)
    if not (spans > 0).any():
        return None
    labelled = labelled[spans > 0]
    is_seen = np.isfinite(labelled).all(-1)
    points = np.nan_to_num(poses.as_complex(labelled))
    fullest = is_seen.sum(1).argmax()
    shape = np.where(is_seen[fullest], points[fullest] - points[fullest, is_seen[fullest]].mean(), 0)
    firmness = np.where(is_seen[fullest], 1, 1e-3)
    for _ in range(_PROCRUSTES_ROUNDS):
        shape = shape / np.abs(shape[:, None] - shape).max()
        rigid, turns = _fitted(shape, points, is_seen * firmness)
        errors = np.where(is_seen, (points - rigid) / (turns[:, None] + 1e-9), np.nan)
        shape = shape + np.nan_to_num(poses.median(errors.real) + 1j * poses.median(errors.imag))
        firmness = (is_seen.mean(0) + 1e-3) / (np.nan_to_num(poses.median(np.abs(errors)), nan=1) + 0.04) ** 2
        firmness /= firmness.max()
    shape = shape - np.average(shape, weights=firmness)
    shape = shape * np.exp(-0.5j * np.angle(firmness @ shape**2))
    shape = shape * np.copysign(1, shape[0].real)
    return Body(np.column_stack([shape.real, shape.imag]), firmness, float(np.median(np.abs(turns))))


def describe(image: np.ndarray, seen: Sightings, body: Body | None) -> np.ndarray:
    """(n, LOOK_BYTES) looks of sightings in an RGB image. With no `body`, each is of an upright box, with no size."""
    count = len(seen.times)
    if not count:
        return np.empty((0, LOOK_BYTES), np.uint8)
    if body is None:
        corners = np.stack([seen.points.real, seen.points.imag])
        (left, top), (width, height) = corners.min(2, keepdims=True), np.ptp(corners, 2, keepdims=True)
        places = left + width * _UNIT_GRID.imag + 1j * (top + height * _UNIT_GRID.real)
        sizes = np.ones(count)
    else:
        places, sizes = body.samples(seen)
    points = places.astype(np.complex64).view(np.float32).reshape(count, -1, 2)
    samples = cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    pictures = samples.reshape(-1, _ACROSS * _SAMPLES_A_CELL, 3)
    cells = cv2.resize(pictures, (_ACROSS, count * _ALONG), interpolation=cv2.INTER_AREA)
    size_bytes = (128 + _SIZE_LEVELS * np.log(sizes + 1e-9)).clip(0, 255).astype(np.uint8)
    return np.column_stack([cells.reshape(count, -1), size_bytes])
