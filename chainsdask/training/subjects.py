"""Subjects: the poses that a detector of parts learns from, each paired with its reference."""

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chainsdask.core import boxes, poses
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Example
from chainsdask.features.token_maps import TokenMaps
from chainsdask.training.splits import split_groups

# Room for a pose that reaches a little further than any labelled one, and for the features around its last part.
_RADIUS_MARGIN = 0.75
# In tolerances. Past this a miss is simply a miss, and one with no guess at all costs no more.
_WORST_ERROR = 20.0


@dataclass(frozen=True, eq=False)
class Subject:
    """One pose to learn from, with its reference box if the model has references."""

    read: Callable[[], np.ndarray]
    points: np.ndarray
    """(parts, 2), NaN where a part is hidden or unlabelled."""
    reference: np.ndarray | None
    group: int
    """Its frame group: frames that may be near duplicates."""
    example: int = 0
    """The number of its frame in the training set."""
    token_maps: TokenMaps | None = None
    """What a backbone made of it, if the model has one."""
    unlabelled: tuple[int, ...] = ()
    """The parts that were never asked for, as against those that are hidden."""
    neighbours: tuple[tuple[float, float], ...] = ()
    """The middles of the other individuals in its frame."""

    @property
    def seed(self) -> int:
        """Of its augmentations. It comes from the label alone, so that other frames can be added around it."""
        reference = b"" if self.reference is None else self.reference.tobytes()
        return zlib.crc32(self.points.tobytes() + reference)

    @property
    def reference_width(self) -> float:
        """The length, in pixels, that `CropConfig.scale` and `CropConfig.radius` multiply."""
        return reference_width(self.reference)

    @property
    def visible(self) -> np.ndarray:
        """(parts,) which have a place."""
        return np.isfinite(self.points).all(1)

    @property
    def labelled(self) -> np.ndarray:
        """(parts,) which the labels speak of, by placing them or by leaving them hidden."""
        return self.visible | ~np.isin(np.arange(len(self.points)), self.unlabelled)


def reference_width(reference: np.ndarray | None) -> float:
    """In pixels. With no reference, lengths are in pixels already."""
    return 1.0 if reference is None else float(boxes.widths(reference))


def error_losses(errors: np.ndarray) -> np.ndarray:
    """Each pose's loss, sum log(1 + 2 e), from its (..., parts) errors e in tolerances, which are NaN if unknown.

    Logs keep a few wild misses from deciding.
    """
    return np.nansum(np.log1p(2 * np.minimum(errors, _WORST_ERROR)), -1)


def subjects_of(examples: Sequence[Example], parts: int) -> list[Subject]:
    """Each pose, with its reference. With no references, an empty frame is a pose with nothing visible."""
    subjects = []
    for number, example in enumerate(examples):
        points = poses.posed(example.instances)
        middles = [tuple(np.nanmean(pose, 0).tolist()) for pose in points]
        unlabelled = tuple(sorted({part for instance in example.instances for part in instance.unlabelled}))
        pairs: list[tuple[np.ndarray, np.ndarray | None]]
        if example.references is not None:
            pairs = [
                (points[i], example.references[j]) for i, j in poses.pair_with_references(points, example.references)
            ]
        elif points:
            pairs = [(pose, None) for pose in points]
        else:
            pairs = [(np.full((parts, 2), np.nan), None)]
        for pose, reference in pairs:
            subject = Subject(example.read, pose, reference, example.group, number, unlabelled=unlabelled)
            others = tuple(middle for other, middle in zip(points, middles) if other is not pose)
            subjects.append(replace(subject, neighbours=others))
    return subjects


def images_of(subjects: Sequence[Subject]) -> Iterator[np.ndarray]:
    """Each subject's frame. Subjects that follow each other in one frame share one reading of it."""
    for read, of_frame in itertools.groupby(subjects, lambda subject: subject.read):
        yield from itertools.repeat(read(), len(list(of_frame)))


def placed(subjects: Sequence[Subject]) -> np.ndarray:
    """The (subjects, parts, 2) poses: in reference widths from their references, or in pixels from their means."""
    if subjects[0].reference is None:
        return poses.centred(np.array([subject.points for subject in subjects]))
    return np.array(
        [
            (subject.points - boxes.centres(np.asarray(subject.reference))) / subject.reference_width
            for subject in subjects
        ]
    )


def radius_holding(share: float, subjects: Sequence[Subject]) -> float:
    """The search radius that takes in this share of whole poses."""
    furthest = np.nanmax(np.linalg.norm(placed(subjects), axis=-1), axis=1)
    return round(float(np.quantile(furthest, share)) + _RADIUS_MARGIN, 2)


def split_subjects(subjects: Sequence[Subject]) -> tuple[list[Subject], list[Subject]]:
    """The subjects to fit on, and those to validate on."""
    fitted, held = split_groups(subjects)
    for some in (fitted, held):
        if not any(subject.visible.any() for subject in some):
            raise UsageError("too few labelled frames to learn from and validate on; label at least 10")
    return fitted, held
