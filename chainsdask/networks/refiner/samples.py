"""What the refiner learns from: a stored patch around each subject, and augmented crops of those."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core.storable import Record, in_memory
from chainsdask.features.views import View, composed
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.refiner.sighting import exposure_of
from chainsdask.networks.unet.architecture import Design
from chainsdask.networks.unet.training import MapLoss
from chainsdask.training import crowding
from chainsdask.training.augmentation import Lighting, cover, defocused, relit
from chainsdask.training.clutter import clutter
from chainsdask.training.subjects import Subject, images_of

_WIDTH = 32
# A patch shows this many times as far as its crop, and this many times as finely, so that any augmentation of it is
# as sharp as a crop from the frame.
_PATCH_REACH, _PATCH_ZOOM = 1.5, 1.3
# Standard deviations of the misalignment: in lengths, natural logs and degrees. More is slower to learn. With less,
# the network trusts the alignment, which in training comes from the very labels that it is to find. Now and then they
# are larger, as the first stage's errors are.
_SHIFT, _RESIZING, _TURNING, _STRETCHING = 0.04, 0.12, 9.0, 0.07
_WILD_SHARE, _WILD_FACTOR = 0.12, 1.7
_LIGHTING = Lighting(exposure=0.2, gamma=0.25, white_balance=0.05)
# The share of crops with something laid over the subject.
_COVERED_SHARE = 0.35
# The shares of crops that are of no subject, and of one that is turned by at least so many degrees. Both are taught to
# show no part. More teach more of what a wrong first stage gives, and leave less time for the parts.
_EMPTY_SHARE, _TURNED_SHARE, _LEAST_WRONG_TURN = 0.06, 0.04, 70
# And of drawn clutter. A lab's own empty places are too much alike to teach what else is no subject.
_CLUTTER_SHARE = 0.03
_SUBJECTS_AN_EMPTY_PATCH, _TRIES_FOR_EMPTY_PATCH = 4, 20
# In lengths: how far an empty patch is from every subject's middle; and from the border, where there are several and
# so some may not be labelled.
_CLEARANCE = 0.5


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


_Place = tuple[Patches, int]
"""A subject, by its row."""


class Targets(NamedTuple):
    points: np.ndarray
    """(parts, 2)"""
    placed: np.ndarray
    """(parts,) 1 where a part is labelled, and inside the crop."""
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
    subjects: Sequence[Subject], template: Template, mirror: tuple[int, ...] | None, with_empty: bool
) -> Patches:
    """`with_empty` adds patches of other places in the frames, whose points are all NaN."""
    template = in_memory(template)
    patches = []
    for number, (subject, image) in enumerate(zip(subjects, images_of(subjects))):
        sides = [None] if mirror is None else [None, mirror]
        crops, orders = zip(*(template.around(subject.points, side) for side in sides))
        view = _widened(crops[0])
        to_image = cv2.invertAffineTransform(view.matrix)
        matrices = np.array([composed(crop.matrix, to_image) for crop in crops])
        points = view.from_image(subject.points)
        patches.append(_Patch(view.render(image), points, subject.labelled, matrices, np.array(orders)))
        if with_empty and number % _SUBJECTS_AN_EMPTY_PATCH == 0:
            step = _step_elsewhere(subject, template.zoom / crops[0].zoom, image.shape)
            if step is not None:
                moved = View(composed(view.matrix, np.column_stack([np.eye(2), -step])), view.size)
                patches.append(patches[-1]._replace(pixels=moved.render(image), points=np.full_like(points, np.nan)))
    return Patches(*(np.array(column) for column in zip(*patches)))


def _step_elsewhere(subject: Subject, length: float, shape: tuple[int, ...]) -> np.ndarray | None:
    """(2,) from the subject to a random place in its frame that is clear of all subjects. None if none is found."""
    rng = np.random.default_rng(subject.seed)
    middles = np.array([np.nanmean(subject.points, 0), *subject.neighbours])
    inset = np.minimum(_CLEARANCE * length if subject.neighbours else 0, np.array(shape[1::-1]) / 2)
    for place in rng.uniform(inset, shape[1::-1] - inset, (_TRIES_FOR_EMPTY_PATCH, 2)):
        if np.linalg.norm(middles - place, axis=1).min() > _CLEARANCE * length:
            return place - middles[0]
    return None


def _widened(crop: View) -> View:
    size = np.array(crop.size)
    room = (_PATCH_REACH - 1) * size.max() / 2
    matrix = crop.matrix + np.array([0, 0, room])
    width, height = np.rint((size + 2 * room) * _PATCH_ZOOM).astype(int).tolist()
    return View(matrix * _PATCH_ZOOM, (width, height))


@dataclasses.dataclass(frozen=True)
class RefinerSamples:
    """It fits `SampleSource`."""

    chunks: Sequence[Patches]
    template: Template
    searches: bool
    """Whether it must find its subjects, and so is taught to tell a wrong heading, and a scene that it has not seen."""
    has_several: bool

    @property
    def design(self) -> Design:
        return Design(self.template.size, 2 * len(self.template.flip_order), _WIDTH, knows_places=True)

    def loss(self) -> MapLoss:
        from chainsdask.networks.refiner.loss import loss

        return loss

    def samples(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Targets]]:
        """Every subject is taken once before any is taken again."""
        template = in_memory(self.template)
        subjects: list[_Place] = []
        empties: list[_Place] = []
        for chunk in map(in_memory, self.chunks):
            for row, points in enumerate(chunk.points):
                (empties if np.isnan(points).all() else subjects).append((chunk, row))
        can_turn = self.searches and len(template.points) > 1
        can_crowd = self.has_several and len(template.points) >= crowding.FEWEST_PARTS
        while True:
            for position in rng.permutation(len(subjects)):
                is_crowded = can_crowd and rng.random() < crowding.CROWDED_SHARE
                neighbour = subjects[rng.integers(len(subjects))] if is_crowded else None
                yield _augmented(subjects[position], template, rng, is_turned=False, neighbour=neighbour)
                if empties and rng.random() < _EMPTY_SHARE:
                    yield _augmented(empties[rng.integers(len(empties))], template, rng, is_turned=rng.random() < 0.5)
                if self.searches and rng.random() < _CLUTTER_SHARE:
                    yield _of_clutter(template, rng)
                if can_turn and rng.random() < _TURNED_SHARE:
                    yield _augmented(subjects[rng.integers(len(subjects))], template, rng, is_turned=True)


def _augmented(
    place: _Place, template: Template, rng: np.random.Generator, is_turned: bool, neighbour: _Place | None = None
) -> tuple[np.ndarray, Targets]:
    patches, row = place
    way = int(rng.integers(patches.matrices.shape[1]))
    order = patches.orders[row, way]
    crop, points = _cropped(place, way, _misalignment(template, is_turned, rng), template)
    if neighbour is not None:
        beside = _misalignment(template, is_turned=rng.random() < 0.5, rng=rng)
        beside[:, 2] += crowding.step_to_neighbour(template.zoom, rng)
        crop = crowding.crowded(crop, points[None], *_cropped(neighbour, way, beside, template), template.zoom)
    is_inside = (points > -2) & (points < np.add(template.size, 1))
    placed = np.all(is_inside, axis=1) & (not is_turned)
    seen = placed.copy()
    if rng.random() < _COVERED_SHARE:
        seen &= ~cover(crop, patches.pixels[rng.integers(len(patches.pixels))], points, template.zoom, rng)
    return _signal(crop, rng), Targets(np.nan_to_num(points), placed, seen, patches.asked[row, order])


def _cropped(place: _Place, way: int, misalignment: np.ndarray, template: Template) -> tuple[np.ndarray, np.ndarray]:
    """A subject's crop, as it is or in a mirror, and its (parts, 2) points there."""
    patches, row = place
    matrix = composed(misalignment, patches.matrices[row, way])
    crop = cv2.warpAffine(patches.pixels[row], matrix, template.size, borderMode=cv2.BORDER_REPLICATE)
    return crop, patches.points[row, patches.orders[row, way]] @ matrix[:, :2].T + matrix[:, 2]


def _signal(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    crop = relit(defocused(crop, rng), rng, _LIGHTING)
    return exposure_of(crop).signal(crop)


def _of_clutter(template: Template, rng: np.random.Generator) -> tuple[np.ndarray, Targets]:
    parts = len(template.points)
    nothing = Targets(np.zeros((parts, 2)), np.zeros(parts, bool), np.zeros(parts, bool), np.ones(parts, bool))
    return _signal(clutter(template.size, rng), rng), nothing


def _misalignment(template: Template, is_turned: bool, rng: np.random.Generator) -> np.ndarray:
    """A (2, 3) transform of the crop about the subject's centre."""
    factor = _WILD_FACTOR if rng.random() < _WILD_SHARE else 1.0
    centre = -template.zoom * np.array(template.corner)
    degrees = rng.uniform(_LEAST_WRONG_TURN, 360 - _LEAST_WRONG_TURN) if is_turned else rng.normal(0, factor * _TURNING)
    zoom = math.exp(rng.normal(0, factor * _RESIZING))
    linear = cv2.getRotationMatrix2D((0, 0), degrees, zoom)[:, :2] @ (np.eye(2) + rng.normal(0, _STRETCHING, (2, 2)))
    shift = rng.normal(0, factor * _SHIFT * template.zoom, 2)
    return np.column_stack([linear, centre + shift - linear @ centre])
