"""How a detector of parts crops its subjects: scale, search radius and augmentations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from chainsdask.core import boxes, poses
from chainsdask.core.errors import UsageError
from chainsdask.core.method import TrainingSet
from chainsdask.core.settings import Degrees, Fraction, Positive
from chainsdask.features.views import View, view_of
from chainsdask.training.subjects import Subject, placed, radius_holding

SLIGHT_ROTATION = 6.0
"""In degrees, for a subject that keeps one way up. More allows for more tilt, and spreads the examples thinner."""
REFERENCE = -1
"""In `CropConfig.limbs`, the joint that is the reference and not a part."""
# With no reference, one augmentation in this many shows any part of the frame, at least `_SURROUNDINGS` units around.
# More of them teach more of the background, and less of the subject.
_BACKGROUND_EVERY, _SURROUNDINGS = 4, 9.0
# The usual tolerance: in reference widths, and with no reference in units.
_TOLERANCE_IN_WIDTHS, _TOLERANCE_IN_UNITS = 0.5, 0.4
# The search radius holds this share of labelled poses. All of them would let one wrong label slow every frame.
_POSES_IN_RADIUS = 0.995
# With no reference, the body is this many units long, so that a patch shows a part and little else.
_UNITS_A_BODY = 6
# And the frame's diagonal is within these many units, which keeps its view between 400 and 1,500 pixels.
_FEWEST_UNITS_A_FRAME, _USUAL_UNITS_A_FRAME, _MOST_UNITS_A_FRAME = 20, 30, 70


@dataclass(frozen=True)
class CropConfig:
    scale: float
    """The unit `s`: in reference widths, or in pixels if there is no reference."""
    radius: float | None
    """How far from the reference to search, in its widths. None if there is no reference."""
    rotation: float
    """Augmentations are turned by up to this many degrees."""
    mirror: tuple[int, ...] | None
    """Which part each becomes in a mirrored augmentation, or None if none is mirrored."""
    limbs: tuple[tuple[int, int], ...]
    """The skeleton that features of the object lie along, as pairs of parts or `REFERENCE`."""
    size_jitter: float = 0.08
    """Augmentations are resized by up to this much, in natural logs."""

    def changed(self, settings: Mapping[str, Any]) -> Self:
        if "radius" in settings and self.radius is None:
            raise UsageError("the setting radius needs a --reference to measure from")
        return replace(self, **settings)

    def described(self, parts: Sequence[str]) -> dict[str, Any]:
        """As the settings that would fix it."""
        settings = {
            "scale": self.scale,
            "radius": self.radius,
            "rotation": self.rotation,
            "mirror": self.mirror is not None,
            "pairs": poses.pairs_text(self.mirror, parts),
            "size_jitter": self.size_jitter,
        }
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def tolerance(self) -> float:
        """The error within which a part counts as found: in reference widths, or in pixels if there is no reference."""
        return _TOLERANCE_IN_WIDTHS if self.radius else round(_TOLERANCE_IN_UNITS * self.scale, 1)

    def view(self, shape: tuple[int, ...], reference: np.ndarray | None, unit: float, margin: float) -> View:
        """The view that detection searches, with `unit` pixels to a unit and `margin` pixels to spare."""
        if reference is None or self.radius is None:
            return view_of(shape, unit / self.scale, margin=margin)
        zoom = unit / (self.scale * boxes.widths(reference))
        radius = unit * self.radius / self.scale
        return view_of(shape, zoom, boxes.centres(reference), radius + margin, margin=margin)

    def is_mirrored(self, number: int) -> bool:
        """Whether a subject's augmentation of this number is."""
        return self.mirror is not None and number % 2 == 1

    def in_part_order(self, values: np.ndarray, number: int) -> np.ndarray:
        """A subject's (parts, ...) values as its augmentation has them: left and right swap in a mirrored one."""
        return values[list(self.mirror or ())] if self.is_mirrored(number) else values

    def augmentation(
        self,
        shape: tuple[int, ...],
        subject: Subject,
        number: int,
        rng: np.random.Generator,
        unit: float,
        margin: float,
        around: float,
        heading: float | None = None,
    ) -> tuple[View, np.ndarray]:
        """An augmentation: a turned, resized and perhaps mirrored view of a subject, and its (parts, 2) pose there.

        Number 0 is none of those. With no reference, most show `around` units past the pose, and the rest any part of
        the frame. With a `heading`, in degrees, the view is turned to about that.
        """
        zoom = unit / (self.scale * subject.reference_width)
        degrees = 0.0
        if number:
            zoom *= math.exp(rng.uniform(-1, 1) * self.size_jitter)
            degrees = rng.uniform(-1, 1) * self.rotation

        if subject.reference is not None and self.radius is not None:
            centre = boxes.centres(subject.reference)
            radius = unit * self.radius / self.scale
        else:
            seen = subject.points[subject.visible]
            low, high = (seen.min(0), seen.max(0)) if len(seen) else np.zeros((2, 2))
            centre = (low + high) / 2
            radius = zoom * math.dist(low, high) / 2 + around * unit
            if number % _BACKGROUND_EVERY == 0 or not len(seen):
                degrees = 0.0
                radius = max(radius, _SURROUNDINGS * unit)
                extent = np.array(shape[1::-1])
                inset = np.minimum(radius / zoom, extent / 2)
                centre = rng.uniform(0, extent).clip(inset, extent - inset)

        if heading is not None:
            degrees = heading + degrees * SLIGHT_ROTATION / max(self.rotation, SLIGHT_ROTATION)
        margin += rng.uniform(0, unit / 4)  # So that the grid of features falls anywhere on the subject.
        mirrored = self.is_mirrored(number)
        view = view_of(shape, zoom, centre, radius + margin, degrees=degrees, mirrored=mirrored, margin=margin)
        return view, self.in_part_order(view.from_image(subject.points), number)


@dataclass(frozen=True, kw_only=True)
class CropSettings:
    """What a user may fix of a `CropConfig`. `pairs` swap in a mirror, as in "ear1:ear2,paw1:paw2"."""

    scale: Positive | None = None
    radius: Positive | None = None
    rotation: Degrees | None = None
    mirror: bool | None = None
    pairs: str | None = None
    size_jitter: Fraction | None = None
    tolerance: Positive | None = None


def fixed_crop(given: Mapping[str, Any], training_set: TrainingSet) -> dict[str, Any]:
    """The user's settings, with `mirror` as a `CropConfig` has it."""
    if "mirror" not in given and "pairs" not in given:
        return dict(given)
    if not given.get("mirror", True):
        return {**given, "mirror": None}
    return {**given, "mirror": poses.chosen_order(training_set.parts, given.get("pairs"), training_set.mirror_order)}


def first_guess(subjects: Sequence[Subject], training_set: TrainingSet) -> CropConfig:
    """The crops that the labels suggest."""
    subjects = [subject for subject in subjects if subject.visible.any()]
    has_reference = subjects[0].reference is not None
    shapes = placed(subjects)

    # The reference, which is at the origin, is one more joint after the parts.
    joints = np.concatenate([shapes, np.zeros((len(shapes), 1, 2))], axis=1) if has_reference else shapes
    joint_numbers = [*range(len(training_set.parts)), REFERENCE]
    lengths = poses.median(poses.distances(joints))
    limbs = tuple((joint_numbers[start], joint_numbers[end]) for start, end in poses.spanning_tree(lengths))

    turns_freely = poses.turns_freely(shapes)
    order = training_set.mirror_order
    groups = np.array([subject.group for subject in subjects])
    can_mirror = order and poses.looks_right_mirrored(shapes, groups, order, turns_freely)
    return CropConfig(
        scale=1.0 if has_reference else _unit_in_pixels(np.nanmax(lengths), training_set.examples[0].shape),
        radius=radius_holding(_POSES_IN_RADIUS, subjects) if has_reference else None,
        rotation=180.0 if turns_freely else SLIGHT_ROTATION,
        mirror=order if can_mirror else None,
        limbs=limbs,
    )


def _unit_in_pixels(body_length: float, shape: tuple[int, int]) -> float:
    """A body of one part has no length, and there the frame alone decides."""
    diagonal = float(np.hypot(*shape))
    unit = body_length / _UNITS_A_BODY if body_length else diagonal / _USUAL_UNITS_A_FRAME
    return round(float(np.clip(unit, diagonal / _MOST_UNITS_A_FRAME, diagonal / _FEWEST_UNITS_A_FRAME)), 1)
