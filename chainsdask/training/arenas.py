"""Drawn animals seen from above, with exact poses: scattered in still images, or living in an arena over time.

Points are complex numbers, x + iy. A place on an animal is in its lengths, from the middle of its back: the real part
is toward its nose, and the imaginary part toward its right.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.training.synthetic import Scene, backdrop, save_scenes
from chainsdask.training.wandering import Lives, wander

PARTS = ("nose", "left_ear", "right_ear", "back", "tail_base")
SKELETON = (("nose", "left_ear"), ("nose", "right_ear"), ("nose", "back"), ("back", "tail_base"))
_PART_PLACES = np.array([0.5, 0.27 - 0.15j, 0.27 + 0.15j, 0, -0.5])
_SPINE = np.array([-0.5, -0.46, -0.38, -0.25, -0.1, 0.05, 0.18, 0.3, 0.4, 0.47, 0.5])
_HALF_WIDTHS = np.array([0.02, 0.1, 0.16, 0.19, 0.18, 0.15, 0.12, 0.11, 0.07, 0.035, 0.01])
_BODY = np.concatenate([_SPINE + 1j * _HALF_WIDTHS, (_SPINE - 1j * _HALF_WIDTHS)[::-1]])
_TAIL = np.array([-0.48 + 0.025j, -0.62 + 0.02j, -0.8, -0.62 - 0.02j, -0.48 - 0.025j])
_CIRCLE = np.exp(2j * np.pi * np.arange(10) / 10)
_FUR, _SKIN, _EYE, _DYE, _ROOF = (72, 60, 54), (222, 160, 160), (10, 10, 10), (205, 200, 190), (120, 140, 110)
# Where a marked animal may have a spot of dye.
_SPOT_PLACES = np.array([0.1, -0.08 - 0.08j, -0.08 + 0.08j, -0.25, -0.38])
_FRACTION_BITS = 4
_NOISE_PATTERNS = 7


class Body(NamedTuple):
    """One animal at one moment."""

    place: complex
    heading: float
    """In radians, clockwise in the image, from the x axis."""
    bend: float
    """The radians through which its spine turns from tail to nose."""
    length: float
    """In pixels, from the nose to the base of the tail."""
    mark: int = 0
    """Its bits say which spots of dye it has. Animals with the same mark are exactly alike."""

    def in_image(self, places: np.ndarray) -> np.ndarray:
        """Where these places on the animal are, in pixels."""
        turns = self.bend * places.real
        spine = places.real * np.sinc(turns / (2 * np.pi)) * np.exp(0.5j * turns)
        bent = spine + 1j * places.imag * np.exp(1j * turns)
        return self.place + self.length * np.exp(1j * self.heading) * bent

    @property
    def pose(self) -> np.ndarray:
        """(parts, 2)"""
        return _as_points(self.in_image(_PART_PLACES))


def _as_points(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], -1)


@functools.cache
def _outlines(mark: int) -> tuple[np.ndarray, list[tuple[slice, Sequence[int]]]]:
    """The corners of all of an animal's shapes, end to end; and each shape's corners and colour, from the lowest."""
    nose, left_ear, right_ear, _, _ = _PART_PLACES
    spots = [(place, 0.055, _DYE) for bit, place in enumerate(_SPOT_PLACES) if mark >> bit & 1]
    face = [(left_ear, 0.06, _SKIN), (right_ear, 0.06, _SKIN), (nose - 0.02, 0.025, _SKIN)]
    eyes = [(0.38 - 0.045j, 0.018, _EYE), (0.38 + 0.045j, 0.018, _EYE)]
    discs = [(centre + radius * _CIRCLE, colour) for centre, radius, colour in (*spots, *face, *eyes)]
    outlines, colours = zip((_TAIL, _SKIN), (_BODY, _FUR), *discs)
    bounds = itertools.pairwise([0, *itertools.accumulate(map(len, outlines))])
    return np.concatenate(outlines), [(slice(*ends), colour) for ends, colour in zip(bounds, colours)]


def draw_animal(image: np.ndarray, body: Body) -> None:
    places, shapes = _outlines(body.mark)
    corners = np.rint(_as_points(body.in_image(places)) * 2**_FRACTION_BITS).astype(np.int32)
    for own, colour in shapes:
        cv2.fillPoly(image, [corners[own]], colour, cv2.LINE_AA, _FRACTION_BITS)


def _scene(image: np.ndarray, poses: np.ndarray, length: float) -> Scene:
    """Each box is a little wider than its pose. An animal that is wholly out of sight has NaN for both."""
    corners = np.fmin.reduce(poses, 1) - 0.1 * length
    return Scene(image, np.hstack([corners, np.fmax.reduce(poses, 1) + 0.1 * length - corners]), poses)


def animals(
    rng: np.random.Generator,
    count: int = 3,
    length: float = 40,
    size: tuple[int, int] = (320, 240),
    apart: float = 0.6,
    marked: bool = False,
) -> Scene:
    """A still image of `size` (width, height), in which the animals' backs are at least `apart` lengths apart.

    Below about 1.2, they may touch and overlap. A part under another animal keeps its true place.
    """
    image = backdrop(rng, *size)
    places: list[complex] = []
    for _ in range(1000 * count):
        place = complex(*rng.uniform(0.6 * length, np.array(size) - 0.6 * length))
        if len(places) < count and all(abs(place - other) >= apart * length for other in places):
            places.append(place)
        if len(places) == count:
            break
    else:
        if count:
            raise ValueError(f"{count} animals of {length} pixels do not fit in {size}")
    poses = np.empty((count, len(PARTS), 2))
    for i, place in enumerate(places):
        own_length = length * rng.uniform(0.92, 1.08)
        body = Body(place, rng.uniform(-np.pi, np.pi), rng.normal(0, 0.6), own_length, i + 1 if marked else 0)
        draw_animal(image, body)
        poses[i] = body.pose
    return _scene(image, poses, length)


@dataclasses.dataclass(frozen=True)
class Arena:
    """A video of animals that cross, huddle, and hide under a roof. Any frame can be drawn at any time."""

    lives: Lives
    length: float
    marks: Sequence[int]
    floors: Sequence[np.ndarray]
    """The empty arena, under each pattern of the camera's noise."""

    @classmethod
    def filmed(
        cls,
        rng: np.random.Generator,
        count: int,
        frames: int,
        length: float = 40,
        marked: int = 0,
        hiding: bool = True,
        huddling: bool = True,
    ) -> "Arena":
        """The first `marked` animals each have a mark of their own, and the rest are alike. More get more room."""
        side = 16 * round(length * (4 + 1.6 * count**0.5) / 16)
        floor = backdrop(rng, side, side)
        floors = [(floor + rng.normal(0, 2, floor.shape)).clip(0, 255).astype(np.uint8) for _ in range(_NOISE_PATTERNS)]
        lives = wander(rng, count, frames, side / length, hiding, huddling)
        return cls(lives, length, [i + 1 if i < marked else 0 for i in range(count)], floors)

    def __len__(self) -> int:
        return len(self.lives.places)

    @property
    def size(self) -> tuple[int, int]:
        height, width, _ = self.floors[0].shape
        return width, height

    def bodies(self, number: int) -> list[Body]:
        lives = self.lives
        moments = zip(lives.places[number], lives.headings[number], lives.bends[number], self.marks)
        return [Body(place * self.length, heading, bend, self.length, mark) for place, heading, bend, mark in moments]

    def poses(self, number: int) -> np.ndarray:
        """(animals, parts, 2), with NaN for the parts under the roof."""
        places = np.array([body.in_image(_PART_PLACES) for body in self.bodies(number)])
        is_hidden = np.maximum(places.real, places.imag) < self.lives.shelter * self.length
        return np.where(is_hidden[..., None] & bool(self.lives.shelter), np.nan, _as_points(places))

    def image(self, number: int) -> np.ndarray:
        image = self.floors[number % len(self.floors)].copy()
        for body in self.bodies(number):
            draw_animal(image, body)
        roof = round(self.lives.shelter * self.length)
        image[:roof, :roof] = _ROOF
        return image

    def scene(self, number: int) -> Scene:
        return _scene(self.image(number), self.poses(number), self.length)


def save_animals(scenes: Sequence[Scene], labels: Path) -> Path:
    """Write the scenes' images, in a folder named after the COCO file `labels`. Hidden animals are left out."""
    in_sight = []
    for scene in scenes:
        assert scene.poses is not None
        is_seen = np.isfinite(scene.boxes).all(1)
        in_sight.append(Scene(scene.image, scene.boxes[is_seen], scene.poses[is_seen]))
    coco = json.loads(save_scenes(in_sight, labels).read_text(encoding="utf-8"))
    skeleton = [[PARTS.index(end) + 1 for end in ends] for ends in SKELETON]
    coco["categories"] = [{"id": 1, "name": "animal", "keypoints": PARTS, "skeleton": skeleton}]
    for annotation in coco["annotations"]:
        points = np.reshape(annotation["keypoints"], (-1, 3))
        points[np.isnan(points).any(1)] = 0
        _, _, width, height = annotation["bbox"]
        annotation |= {"keypoints": points.ravel().tolist(), "area": width * height}
    labels.write_text(json.dumps(coco), encoding="utf-8")
    return labels
