"""One frame's detections against its labels, and the figures of many frames."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.labels import Instance
from chainsdask.core.poses import posed
from chainsdask.core.records import boxes_of, points_of
from chainsdask.evaluation.points import error_summary, match_points, poses_in
from chainsdask.evaluation.ranking import Ranked, class_summary, match_boxes, match_poses, ranking_summary

_UNKNOWN_DIAGONAL = 1000.0


class PartMatches(NamedTuple):
    """(labelled poses, parts) arrays. An error is NaN where there is no label, and infinite where there is no guess."""

    errors: np.ndarray
    right: np.ndarray
    scores: np.ndarray
    diagonal: float
    ranked: Ranked


def match_parts(
    rows: np.ndarray, truths: Sequence[Instance], parts: Sequence[str], size: tuple[int, int] | None
) -> PartMatches:
    found = poses_in(rows, len(parts))
    found = found[np.isfinite(found["x"]).any(1)]
    poses = np.reshape(posed([one for one in truths if not one.crowd]), (-1, len(parts), 2))
    errors, paired = match_points(poses, found)
    ranked = match_poses(points_of(found.ravel()).reshape(*found.shape, 2), found["score"].mean(1), truths, parts)
    diagonal = math.hypot(*size) if size else _UNKNOWN_DIAGONAL
    return PartMatches(errors, errors <= paired["tolerance"], paired["score"], diagonal, ranked)


def part_summary(parts: Sequence[str], frames: Sequence[PartMatches]) -> dict[str, Any]:
    """A point that was not found counts as its image's diagonal."""
    errors, right = np.vstack([frame.errors for frame in frames]), np.vstack([frame.right for frame in frames])
    diagonals = np.repeat([frame.diagonal for frame in frames], [len(frame.errors) for frame in frames])
    oks = ranking_summary([frame.ranked for frame in frames])
    return error_summary(parts, errors, right, diagonals[:, None]) | {
        "oks_ap": oks.get("ap"),
        "oks_ap50": oks.get("ap50"),
    }


def match_objects(rows: np.ndarray, truths: Sequence[Instance], classes: Sequence[str]) -> list[Ranked]:
    of_class = [rows[rows["label"] == label] for label in range(len(classes))]
    return [
        match_boxes(boxes_of(own), own["score"], [one for one in truths if one.name == name])
        for own, name in zip(of_class, classes)
    ]


def frame_summary(finds: str, names: Sequence[str], frames: Sequence[Any]) -> dict[str, Any]:
    return {"frames": len(frames)} | (part_summary if finds == "parts" else class_summary)(names, frames)
