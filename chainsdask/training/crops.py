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
from chainsdask.training.subjects import (
    Subject,
    placed,
    radius_holding,
)

SLIGHT_ROTATION = 6.0
# In units: the least radius of a copy that samples the surroundings.
_SURROUNDINGS = 9.0


@dataclass(frozen=True)
class CropConfig:
    scale: float
    """The unit `s`: in reference widths, or in pixels if there is no reference."""
    radius: float | None
    """How far from the reference to search, in its widths. None if there is no reference."""
    rotation: float
    """Training copies are turned by up to this many degrees."""
    mirror: tuple[int, ...] | None
    """Which part each becomes in a mirrored copy, or None for no such copies."""
    limbs: tuple[tuple[int, int], ...]
    """The skeleton that features of the object lie along. -1 is the reference."""
    size_jitter: float = 0.08
    """Training copies are resized by up to this much, in natural logs."""

    def changed(self, settings: Mapping[str, Any]) -> Self:
        if "radius" in settings and self.radius is None:
            raise UsageError("the setting radius needs a --reference to measure from")
        return replace(self, **settings)

    def described(self, parts: Sequence[str]) -> dict[str, Any]:
        """As the settings that would fix it."""
        own = {"scale": self.scale} | ({"radius": self.radius} if self.radius else {}) | {"rotation": self.rotation}
        return own | {
            "mirror": self.mirror is not None,
            "pairs": poses.pairs_text(self.mirror, parts),
            "size_jitter": self.size_jitter,
        }

    @property
    def tolerance(self) -> float:
        """The error, in rulers, within which a part counts as found: half a reference's width, or else 0.4 units."""
        return 0.5 if self.radius else round(0.4 * self.scale, 1)

    def view(self, shape: tuple[int, ...], reference: np.ndarray | None, unit: float, margin: float) -> View:
        """The view that detection searches, with `unit` pixels to a unit and `margin` pixels to spare."""
        if reference is None or self.radius is None:
            return view_of(shape, unit / self.scale, margin=margin)
        zoom = unit / (self.scale * reference[2])
        return view_of(shape, zoom, boxes.centres(reference), unit * self.radius / self.scale + margin, margin=margin)

    def copy(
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
        """A turned, resized and perhaps mirrored view of a subject, and its pose there. Copy 0 is none of those.

        With no reference, three copies in four show `around` units past the pose, and the fourth any part of the frame.
        With a `heading`, in degrees, the copy is turned to about that.
        """
        zoom, degrees = unit / (self.scale * subject.reference_width), 0.0
        mirrored = self.mirror is not None and number % 2 == 1
        if number:
            zoom, degrees = zoom * math.exp(rng.uniform(-1, 1) * self.size_jitter), rng.uniform(-1, 1) * self.rotation
        if subject.reference is not None and self.radius is not None:
            middle, radius = boxes.centres(subject.reference), unit * self.radius / self.scale
        else:
            seen = subject.points[np.isfinite(subject.points[:, 0])]
            low, high = (seen.min(0), seen.max(0)) if len(seen) else np.zeros((2, 2))
            middle, radius = (low + high) / 2, zoom * math.dist(low, high) / 2 + around * unit
            if number % 4 == 0 or not len(seen):
                radius, degrees, extent = max(radius, _SURROUNDINGS * unit), 0.0, np.array(shape[1::-1])
                inset = np.minimum(radius / zoom, extent / 2)
                middle = rng.uniform(0, extent).clip(inset, extent - inset)
        if heading is not None:
            degrees = heading + degrees * SLIGHT_ROTATION / max(self.rotation, SLIGHT_ROTATION)
        margin += rng.uniform(0, unit / 4)
        view = view_of(shape, zoom, middle, radius + margin, degrees=degrees, mirrored=mirrored, margin=margin)
        pose = view.from_image(subject.points)
        return view, pose[list(self.mirror or ())] if mirrored else pose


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
    return {
        **given,
        "mirror": poses.chosen_order(training_set.parts, given.get("pairs"), training_set.mirror_order)
        if given.get("mirror", True)
        else None,
    }


def first_guess(subjects: Sequence[Subject], training_set: TrainingSet) -> CropConfig:
    """The framing that the labels suggest."""
    parts, shape = training_set.parts, training_set.examples[0].shape
    subjects = [subject for subject in subjects if np.isfinite(subject.points).any()]
    shapes, referenced = placed(subjects), subjects[0].reference is not None
    joints = np.concatenate([shapes, np.zeros((len(shapes), 1, 2))], axis=1) if referenced else shapes
    lengths = poses.median(poses.distances(joints))
    limbs = tuple((a if a < len(parts) else -1, b if b < len(parts) else -1) for a, b in poses.spanning_tree(lengths))
    free, order = poses.turns_freely(shapes), training_set.mirror_order
    runs = np.array([subject.group for subject in subjects])
    # A sixth of the body shows a part and little else. The bounds keep a frame's view between 400 and 1,500 pixels.
    diagonal = float(np.hypot(*shape))
    unaided = np.clip(np.nanmax(lengths) / 6 or diagonal / 30, diagonal / 70, diagonal / 20)
    return CropConfig(
        scale=1.0 if referenced else round(float(unaided), 1),
        radius=radius_holding(0.995, subjects) if referenced else None,
        rotation=180.0 if free else SLIGHT_ROTATION,
        mirror=order if order and poses.looks_right_mirrored(shapes, runs, order, free) else None,
        limbs=limbs,
    )
