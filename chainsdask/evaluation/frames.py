"""One frame's detections against its labels, and the figures of many frames."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.labels import Instance
from chainsdask.core.poses import posed
from chainsdask.core.records import boxes_of
from chainsdask.evaluation.candidates import pose_candidates, posed_truths
from chainsdask.evaluation.identities import Candidates, IdentityCounts, best_pairs, count_identities
from chainsdask.evaluation.points import error_summary, point_errors, points_in, poses_in
from chainsdask.evaluation.ranking import Ranked, class_summary, match_boxes, match_poses, ranking_summary

# In pixels, for a frame that could not be read.
_UNKNOWN_DIAGONAL = 1000.0


class PartMatches(NamedTuple):
    """(labelled poses, parts) arrays. An error is NaN where there is no label, and infinite where there is no guess."""

    errors: np.ndarray
    right: np.ndarray
    diagonal: float
    ranked: Ranked
    candidates: Candidates

    def worst_text(self) -> str:
        """What is most wrong in the frame, for a caption."""
        if missed := len(self.errors) - len(best_pairs(self.candidates.costs)):
            return f"{missed} missed"
        if missing := int(np.isinf(self.errors).sum()):
            return "1 part not found" if missing == 1 else f"{missing} parts not found"
        return f"worst error {np.nan_to_num(self.errors).max(initial=0):.1f} px"


def match_parts(
    rows: np.ndarray,
    truths: Sequence[Instance],
    parts: Sequence[str],
    size: tuple[int, int] | None,
    several: bool = False,
) -> PartMatches:
    """One frame's point rows against its labels.

    `size` is the frame's width and height, and `several` whether the model looks for more than one individual.
    """
    found = poses_in(rows, len(parts))
    found = found[np.isfinite(found["x"]).any(1)]
    poses = np.reshape(posed(posed_truths(truths)), (-1, len(parts), 2))
    candidates = pose_candidates(found, truths, several)
    errors, paired = point_errors(poses, found, best_pairs(candidates.costs))
    ranked = match_poses(points_in(found), found["score"].mean(1), truths, parts)
    diagonal = math.hypot(*size) if size else _UNKNOWN_DIAGONAL
    return PartMatches(errors, errors <= paired["tolerance"], diagonal, ranked, candidates)


def part_summary(parts: Sequence[str], frames: Sequence[PartMatches]) -> dict[str, Any]:
    errors = np.vstack([frame.errors for frame in frames])
    right = np.vstack([frame.right for frame in frames])
    oks = ranking_summary([frame.ranked for frame in frames])
    return error_summary(parts, errors, right) | {"oks_ap": oks.get("ap"), "oks_ap50": oks.get("ap50")}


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


class Recording(NamedTuple):
    """The labelled frames of one video or folder, in order."""

    matches: Sequence[Any]
    """The `match_parts` or the `match_objects` of each."""
    candidates: Sequence[Candidates]
    is_linked: bool


def recordings_summary(finds: str, names: Sequence[str], recordings: Mapping[str, Recording]) -> dict[str, Any]:
    """The figures of all the frames, and under "recordings" the main figures of each, from the worst."""
    each = {}
    badness = {}
    total = IdentityCounts()
    for name, recording in recordings.items():
        counts = count_identities(recording.candidates, recording.is_linked)
        total += counts
        figures = frame_summary(finds, names, recording.matches) | counts.figures()
        each[name] = {key: value for key, value in figures.items() if not isinstance(value, dict | list)}
        badness[name] = _mean_error(recording.matches) if finds == "parts" else _shortfall(figures)
    pooled = frame_summary(finds, names, [frame for recording in recordings.values() for frame in recording.matches])
    worst_first = sorted(each, key=badness.__getitem__, reverse=True)
    return pooled | total.figures() | {"recordings": {name: each[name] for name in worst_first}}


def _shortfall(figures: Mapping[str, Any]) -> float:
    """Lowest for a recording in which no object is labelled."""
    return 1 - figures["ap50"] if "ap50" in figures else -1.0


def _mean_error(frames: Sequence[PartMatches]) -> float:
    """For ranking alone: a point that was not found is as bad as can be. Lowest if nothing is labelled."""
    errors = np.concatenate([np.minimum(frame.errors, frame.diagonal).ravel() for frame in frames])
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else -1.0
