"""How a part model looks at images, and the first guess at that from the labels alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from chainsdask import boxes, poses
from chainsdask.method import Example

Selection = Literal["near", "ratio", "all"]

# Room for a pose that reaches a little further than any labelled one, and for the features around its last part.
_RADIUS_MARGIN = 0.75
SLIGHT_ROTATION = 6.0


@dataclass(frozen=True, eq=False)
class Subject:
    """One pose to learn from, with its reference box if the model has references."""

    read: Callable[[], np.ndarray]
    points: np.ndarray
    reference: np.ndarray | None
    run: int

    @property
    def ruler(self) -> float:
        """The length, in pixels, that `Recipe.scale` and `Recipe.radius` multiply."""
        return 1.0 if self.reference is None else float(self.reference[2])


@dataclass(frozen=True)
class Recipe:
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
    context: int = 0
    """How many wider SIFT patches are added to the first."""
    selection: Selection = "near"
    paper: bool = False
    """Grey SIFT at the paper's spacing, with no learned embedding and no gate."""
    size_jitter: float = 0.08
    """Training copies are resized by up to this much, in natural logs."""


def subjects_of(examples: Sequence[Example], parts: int) -> list[Subject]:
    """Each pose, with its reference. With no references, a frame that shows no object is a pose with nothing visible."""
    subjects = []
    for example in examples:
        points = poses.posed(example.instances)
        if example.references is None:
            subjects += [Subject(example.read, pose, None, example.run) for pose in points or [np.full((parts, 2), np.nan)]]
        else:
            pairs = poses.pair_with_references(points, example.references)
            subjects += [Subject(example.read, points[i], example.references[j], example.run) for i, j in pairs]
    return subjects


def placed(subjects: Sequence[Subject]) -> np.ndarray:
    """The poses in rulers, about their reference or else about their own middle."""
    if subjects[0].reference is None:
        return poses.centred(np.array([subject.points for subject in subjects]))
    return np.array([(s.points - boxes.centres(np.asarray(s.reference))) / s.ruler for s in subjects])


def radius_holding(share: float, subjects: Sequence[Subject]) -> float:
    """The search radius that takes in this share of whole poses."""
    furthest = np.nanmax(np.linalg.norm(placed(subjects), axis=-1), axis=1)
    return round(float(np.quantile(furthest, share)) + _RADIUS_MARGIN, 2)


def first_guess(subjects: Sequence[Subject], parts: Sequence[str], shape: tuple[int, int]) -> Recipe:
    """The recipe that the labels suggest, for frames of about `shape`."""
    subjects = [subject for subject in subjects if np.isfinite(subject.points).any()]
    shapes, referenced = placed(subjects), subjects[0].reference is not None
    joints = np.concatenate([shapes, np.zeros((len(shapes), 1, 2))], axis=1) if referenced else shapes
    lengths = poses.median(poses.distances(joints))
    limbs = tuple((a if a < len(parts) else -1, b if b < len(parts) else -1) for a, b in poses.spanning_tree(lengths))
    free, order = poses.turns_freely(shapes), poses.mirror_order(parts)
    runs = np.array([subject.run for subject in subjects])
    # A sixth of the body shows a part and little else. The bounds keep a frame's view between 400 and 1,500 pixels.
    diagonal = float(np.hypot(*shape))
    unaided = np.clip(np.nanmax(lengths) / 6 or diagonal / 30, diagonal / 70, diagonal / 20)
    return Recipe(
        scale=1.0 if referenced else round(float(unaided), 1),
        radius=radius_holding(0.995, subjects) if referenced else None,
        rotation=180.0 if free else SLIGHT_ROTATION,
        mirror=order if order and poses.looks_right_mirrored(shapes, runs, order, free) else None,
        limbs=limbs,
    )
