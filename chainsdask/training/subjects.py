"""What every detector of parts does alike: pairing poses with references, and framing views of them."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from chainsdask.core import boxes, poses
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle, Example
from chainsdask.training.splits import split_groups

# Room for a pose that reaches a little further than any labelled one, and for the features around its last part.
_RADIUS_MARGIN = 0.75
_WORST_ERROR = 20.0


@dataclass(frozen=True, eq=False)
class Subject:
    """One pose to learn from, with its reference box if the model has references."""

    read: Callable[[], np.ndarray]
    points: np.ndarray
    reference: np.ndarray | None
    group: int
    example: int = 0
    impressions: Bundle | None = None
    """What a backbone made of its copies, if the model has one."""
    unlabelled: tuple[int, ...] = ()
    """The parts that were never asked for, as against those that are hidden."""

    @property
    def seed(self) -> int:
        """Of its copies. It comes from the label alone, so that other frames can be added around it."""
        return zlib.crc32(self.points.tobytes() + (b"" if self.reference is None else self.reference.tobytes()))

    @property
    def reference_width(self) -> float:
        """The length, in pixels, that `CropConfig.scale` and `CropConfig.radius` multiply."""
        return 1.0 if self.reference is None else float(self.reference[2])


def error_losses(relative: np.ndarray) -> np.ndarray:
    """Each pose's loss, from its (..., parts) errors in tolerances. Logs keep a few wild misses from deciding."""
    return np.nansum(np.log1p(2 * np.minimum(relative, _WORST_ERROR)), -1)


def subjects_of(examples: Sequence[Example], parts: int) -> list[Subject]:
    """Each pose, with its reference. With no references, an empty frame is a pose with nothing visible."""
    subjects = []
    for number, example in enumerate(examples):
        points = poses.posed(example.instances)
        unlabelled = tuple(sorted({part for one in example.instances for part in one.unlabelled}))
        if example.references is None:
            subjects += [
                Subject(example.read, pose, None, example.group, number, unlabelled=unlabelled)
                for pose in points or [np.full((parts, 2), np.nan)]
            ]
        else:
            pairs = poses.pair_with_references(points, example.references)
            subjects += [
                Subject(example.read, points[i], example.references[j], example.group, number, unlabelled=unlabelled)
                for i, j in pairs
            ]
    return subjects


def placed(subjects: Sequence[Subject]) -> np.ndarray:
    """The poses in rulers, about their reference or else about their own middle."""
    if subjects[0].reference is None:
        return poses.centred(np.array([subject.points for subject in subjects]))
    return np.array([(s.points - boxes.centres(np.asarray(s.reference))) / s.reference_width for s in subjects])


def radius_holding(share: float, subjects: Sequence[Subject]) -> float:
    """The search radius that takes in this share of whole poses."""
    furthest = np.nanmax(np.linalg.norm(placed(subjects), axis=-1), axis=1)
    return round(float(np.quantile(furthest, share)) + _RADIUS_MARGIN, 2)


def split_subjects(subjects: Sequence[Subject]) -> tuple[list[Subject], list[Subject]]:
    """The subjects to fit on, and those to validate on."""
    groups = split_groups(subjects)
    if not all(any(np.isfinite(subject.points).any() for subject in group) for group in groups):
        raise UsageError("too few labelled frames to learn from and validate on; label at least 10")
    return groups
