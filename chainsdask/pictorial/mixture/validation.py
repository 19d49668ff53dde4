"""The tasks that try a mixture of parts on held-out frames, to choose its weight and calibrate its scores."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.evaluation.points import NOT_FOUND, error_summary
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pictorial.mixture.model import MixtureModel
from chainsdask.training.calibration import fit_part_curve
from chainsdask.training.subjects import Subject, error_losses

# The cues of a frame with no subject: every filter a little beyond its margin.
_EMPTY_FRAME_CUES = (-1.2, -1.2)


@dataclasses.dataclass(frozen=True, eq=False)
class Trials(Record):
    """n subjects, each found under several weights."""

    errors: np.ndarray
    """(n, weights, parts) in pixels, and NaN where a part has no label."""
    cues: np.ndarray
    """(n, weights, parts, 2)"""
    reference_widths: np.ndarray
    """(n,)"""
    counted: np.ndarray
    """(n, parts) whether the labels say where the part is, or that it is hidden."""


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment(Record):
    weight: float
    curve: np.ndarray
    validation: dict[str, Any]


def try_weights(subjects: Sequence[Subject], model: MixtureModel, weights: Sequence[float]) -> Trials:
    detector = TreeDetector(model)
    part_count = model.tree.part_count
    errors = []
    cues = []
    for subject in subjects:
        appearance = detector.appearance(subject.read(), subject.reference)
        found = [detector.best_pose(appearance, weight) for weight in weights]
        points = np.nan_to_num([pose.points[:part_count] for pose in found], nan=NOT_FOUND)
        errors.append(np.linalg.norm(points - subject.points, axis=-1))
        cues.append([pose.cues[:part_count] for pose in found])
    return Trials(
        errors=np.array(errors),
        cues=np.array(cues),
        reference_widths=np.array([subject.reference_width for subject in subjects]),
        counted=np.array([subject.labelled for subject in subjects]),
    )


def assess(trials: Sequence[Trials], weights: Sequence[float], tolerance: float, parts: Sequence[str]) -> Assessment:
    """The weight of least loss, and the curve and the figures that it gives."""
    errors = np.concatenate([some.errors for some in trials])
    cues = np.concatenate([some.cues for some in trials])
    reference_widths = np.concatenate([some.reference_widths for some in trials])
    counted = np.concatenate([some.counted for some in trials])

    in_tolerances = errors / (reference_widths[:, None, None] * tolerance)
    best = int(error_losses(in_tolerances).sum(0).argmin())
    right = in_tolerances[:, best] <= 1
    curve = fit_part_curve(cues[:, best], right, _EMPTY_FRAME_CUES, counted)
    return Assessment(weights[best], curve, error_summary(parts, errors[:, best], right))
