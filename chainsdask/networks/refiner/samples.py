"""What the refiner learns from: a stored patch around each subject, and augmented crops of those."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core.storable import Record, in_memory
from chainsdask.features.views import View
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.refiner.architecture import standardised
from chainsdask.training.subjects import Subject

BATCH = 8
# A patch shows this many times as far as its crop, and this many times as finely, so that any augmentation of it is
# as sharp as a crop from the frame.
_PATCH_REACH, _PATCH_ZOOM = 1.5, 1.3
# Standard deviations of the misalignment: in lengths, natural logs and degrees. More forgives a worse first stage, and
# is slower to learn. Now and then they are larger, as the first stage's errors are.
_SHIFT, _RESIZING, _TURNING, _STRETCHING = 0.025, 0.07, 5.0, 0.04
_WILD_SHARE, _WILD_FACTOR = 0.12, 2.2
_BLURRED_SHARE, _GREY_SHARE, _COVERED_SHARE = 0.2, 0.15, 0.35
# In lengths: the sides of what is laid over a subject.
_COVER_SIDES = (0.1, 0.35)
# More empty patches teach more of what is no subject, and leave less time for what is.
_SUBJECTS_AN_EMPTY_PATCH, _TRIES_FOR_EMPTY_PATCH = 16, 20


@dataclasses.dataclass(frozen=True, eq=False)
class Patches(Record):
    pixels: np.ndarray
    """(subjects, rows, columns, 3)"""
    points: np.ndarray
    """(subjects, parts, 2) in those pixels; NaN if hidden."""
    asked: np.ndarray
    """(subjects, parts) whether the part's being hidden or seen is known."""
    matrices: np.ndarray
    """(subjects, 1 or 2, 2, 3) from a patch to its crop, and to its mirrored crop if there is one."""
    orders: np.ndarray
    """(subjects, 1 or 2, parts) which part each of those crops has in each position."""


class Minibatch(NamedTuple):
    crops: np.ndarray
    """(BATCH, rows, columns, 3)"""
    points: np.ndarray
    """(BATCH, parts, 2)"""
    placed: np.ndarray
    """(BATCH, parts) 1 where a part is labelled, and inside the crop."""
    seen: np.ndarray
    """1 where it is also not covered."""
    asked: np.ndarray


class _Patch(NamedTuple):
    """One subject's row of each array of `Patches`."""

    pixels: np.ndarray
    points: np.ndarray
    asked: np.ndarray
    matrices: np.ndarray
    orders: np.ndarray


def cut_patches(
    subjects: Sequence[Subject], template: Template, mirror: tuple[int, ...] | None, alone: bool
) -> Patches:
    """If each subject is `alone` in its frame, some patches of the empty rest of the frame are added."""
    template = in_memory(template)
    patches = []
    for number, subject in enumerate(subjects):
        image = subject.read()
        crops = [_crop_of(subject.points, template, None)]
        if mirror is not None:
            crops.append(_crop_of(subject.points, template, mirror))
        view = _widened(crops[0].view)
        to_image = cv2.invertAffineTransform(view.matrix)
        matrices = np.array([_composed(crop.view.matrix, to_image) for crop in crops])
        orders = np.array([crop.order for crop in crops])
        patch = _Patch(view.render(image), view.from_image(subject.points), subject.labelled, matrices, orders)
        patches.append(patch)
        if alone and number % _SUBJECTS_AN_EMPTY_PATCH == 0 and (empty := _elsewhere(view, subject, image.shape)):
            patches.append(patch._replace(pixels=empty.render(image), points=np.full_like(patch.points, np.nan)))
    return Patches(*(np.array(column) for column in zip(*patches)))


def _elsewhere(view: View, subject: Subject, shape: tuple[int, ...]) -> View | None:
    """The view, moved to a random place in the frame where it shows no part of the subject. None if none is found."""
    rng = np.random.default_rng(subject.seed)
    middle = view.to_image(np.array(view.size) / 2)
    for centre in rng.uniform(0, shape[1::-1], (_TRIES_FOR_EMPTY_PATCH, 2)):
        moved = View(_composed(view.matrix, np.column_stack([np.eye(2), middle - centre])), view.size)
        points = moved.from_image(subject.points)
        if not ((points > 0) & (points < view.size)).all(1).any():
            return moved
    return None


class _Crop(NamedTuple):
    view: View
    order: np.ndarray
    """Which part it has in each position."""


def _crop_of(points: np.ndarray, template: Template, mirror: tuple[int, ...] | None) -> _Crop:
    """Aligned to a pose, or to its mirror image."""
    order = np.arange(len(points)) if mirror is None else np.array(mirror)
    across = 1 if mirror is None else -1
    alignment = template.fit(points[order] * (across, 1), np.ones(len(points)))
    view = template.view(alignment)
    if alignment.flipped:
        order = order[list(template.flip_order)]
    return _Crop(View(view.matrix * (across, 1, 1), view.size), order)


def _widened(crop: View) -> View:
    size = np.array(crop.size)
    room = (_PATCH_REACH - 1) * size.max() / 2
    matrix = crop.matrix + np.array([0, 0, room])
    width, height = np.rint((size + 2 * room) * _PATCH_ZOOM).astype(int).tolist()
    return View(matrix * _PATCH_ZOOM, (width, height))


def _composed(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Of two (2, 3) affine transforms."""
    return second @ np.vstack([first, (0, 0, 1)])


def minibatches(chunks: Sequence[Patches], template: Template, rng: np.random.Generator) -> Iterator[Minibatch]:
    """Without end. Every subject is taken once before any is taken again."""
    chunks = [in_memory(chunk) for chunk in chunks]
    places = [(chunk, row) for chunk in chunks for row in range(len(chunk.points))]
    samples = []
    while True:
        for position in rng.permutation(len(places)):
            chunk, row = places[position]
            samples.append(_augmented(chunk, row, template, rng))
            if len(samples) == BATCH:
                yield Minibatch(*(np.array(column, np.float32) for column in zip(*samples)))
                samples = []


def _augmented(patches: Patches, row: int, template: Template, rng: np.random.Generator) -> Minibatch:
    """One sample, with the fields of a minibatch."""
    way = rng.integers(patches.matrices.shape[1])
    order = patches.orders[row, way]
    matrix = _composed(_misalignment(template, rng), patches.matrices[row, way])
    crop = cv2.warpAffine(patches.pixels[row], matrix, template.size, borderMode=cv2.BORDER_REPLICATE)
    points = patches.points[row, order] @ matrix[:, :2].T + matrix[:, 2]
    placed = ((points > -2) & (points < np.add(template.size, 1))).all(1)
    seen = placed.copy()
    if rng.random() < _COVERED_SHARE:
        seen &= ~_cover(crop, patches.pixels[rng.integers(len(patches.pixels))], points, template.zoom, rng)
    return Minibatch(standardised(_relit(crop, rng)), np.nan_to_num(points), placed, seen, patches.asked[row, order])


def _misalignment(template: Template, rng: np.random.Generator) -> np.ndarray:
    """A (2, 3) transform of the crop about its centre."""
    factor = _WILD_FACTOR if rng.random() < _WILD_SHARE else 1.0
    centre = (np.array(template.size) - 1) / 2
    degrees, zoom = rng.normal(0, factor * _TURNING), math.exp(rng.normal(0, factor * _RESIZING))
    linear = cv2.getRotationMatrix2D((0, 0), degrees, zoom)[:, :2] @ (np.eye(2) + rng.normal(0, _STRETCHING, (2, 2)))
    shift = rng.normal(0, factor * _SHIFT * template.zoom, 2)
    return np.column_stack([linear, centre + shift - linear @ centre])


def _cover(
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


def _relit(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Under another focus, colour, exposure and gamma."""
    if rng.random() < _BLURRED_SHARE:
        crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.5, 1.4))
    if rng.random() < _GREY_SHARE:
        crop = cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    gains = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.05, 3))
    levels = np.linspace(0, 1, 256)[:, None, None] ** math.exp(rng.normal(0, 0.25))
    return cv2.LUT(crop, np.rint(255 * levels * gains).clip(0, 255).astype(np.uint8))
