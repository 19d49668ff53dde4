"""One frame's detections against its labels, and the figures of many frames."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.labels import Instance
from chainsdask.core.poses import posed
from chainsdask.core.records import boxes_of
from chainsdask.evaluation.points import error_summary, match_points, points_in, poses_in
from chainsdask.evaluation.ranking import Ranked, class_summary, match_boxes, match_poses, ranking_summary

# In pixels, for a frame that could not be read.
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
    """One frame's point rows against its labels. `size` is the frame's width and height."""
    found = poses_in(rows, len(parts))
    found = found[np.isfinite(found["x"]).any(1)]
    poses = np.reshape(posed([truth for truth in truths if not truth.crowd]), (-1, len(parts), 2))
    errors, paired = match_points(poses, found)
    ranked = match_poses(points_in(found), found["score"].mean(1), truths, parts)
    diagonal = math.hypot(*size) if size else _UNKNOWN_DIAGONAL
    return PartMatches(errors, errors <= paired["tolerance"], paired["score"], diagonal, ranked)


def part_summary(parts: Sequence[str], frames: Sequence[PartMatches]) -> dict[str, Any]:
    """A point that was not found counts as its image's diagonal."""
    errors = np.vstack([frame.errors for frame in frames])
    right = np.vstack([frame.right for frame in frames])
    diagonals = np.repeat([frame.diagonal for frame in frames], [len(frame.errors) for frame in frames])
    oks = ranking_summary([frame.ranked for frame in frames])
    return error_summary(parts, errors, right, diagonals[:, None]) | {
        "oks_ap": oks.get("ap"),
        "oks_ap50": oks.get("ap50"),
    }


def match_objects(rows: np.ndarray, truths: Sequence[Instance], classes: Sequence[str]) -> list[Ranked]:
    """One frame's box rows against its labels, for each class."""
    matches = []
    for label, name in enumerate(classes):
        found = rows[rows["label"] == label]
        matches.append(match_boxes(boxes_of(found), found["score"], [truth for truth in truths if truth.name == name]))
    return matches


def frame_summary(finds: str, names: Sequence[str], frames: Sequence[Any]) -> dict[str, Any]:
    """The figures of many frames, from the `match_parts` or the `match_objects` of each."""
    figures = part_summary(names, frames) if finds == "parts" else class_summary(names, frames)
    return {"frames": len(frames)} | figures


def recordings_summary(finds: str, names: Sequence[str], recordings: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The figures of all the frames, and under "recordings" the main figures of each, from the worst."""
    each = {}
    for recording, frames in recordings.items():
        figures = frame_summary(finds, names, frames)
        each[recording] = {key: value for key, value in figures.items() if not isinstance(value, dict | list)}
    worst_first = sorted(each.items(), key=lambda item: _badness(item[1]), reverse=True)
    pooled = frame_summary(finds, names, [frame for frames in recordings.values() for frame in frames])
    return pooled | {"recordings": dict(worst_first)}


def _badness(figures: Mapping[str, Any]) -> float:
    """Lowest for a recording in which nothing is labelled."""
    if "mean_px" in figures:
        return figures["mean_px"]
    return -1.0 if figures.get("ap50") is None else 1 - figures["ap50"]
