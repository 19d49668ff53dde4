"""Ranked detections against labelled objects: matches, precision and recall, by COCO's rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.labels import Instance

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
_MOST_BOXES, _MOST_POSES = 100, 20
_HIT, _FALSE, _IGNORED = 1, 0, -1
_COCO_SIGMAS = {
    "nose": 26,
    "eye": 25,
    "ear": 35,
    "shoulder": 79,
    "elbow": 72,
    "wrist": 62,
    "hip": 107,
    "knee": 87,
    "ankle": 89,
}
_OTHER_SIGMA = 72


class Ranked(NamedTuple):
    """Detections' scores, their (thresholds, n) outcomes, and how many objects there were to find."""

    scores: np.ndarray
    outcomes: np.ndarray
    objects: int


def match_boxes(found: np.ndarray, scores: np.ndarray, truths: Sequence[Instance]) -> Ranked:
    """One frame's (n, 4) boxes of one class, by intersection over union."""
    order = np.argsort(-scores, kind="stable")[:_MOST_BOXES]
    found, truths = found[order], [one for one in truths if one.box is not None]
    true_boxes, crowds = np.reshape([one.box for one in truths], (-1, 4)), np.array([one.crowd for one in truths], bool)
    inside = boxes.intersections(found, true_boxes) / np.maximum(boxes.areas(found), 1e-12)[:, None]
    similarity = np.where(crowds, inside, boxes.overlaps(found, true_boxes))
    excused = np.array([one.crowd or one.difficult for one in truths], bool)
    return _matched(similarity, scores[order], excused, excused)


def match_poses(found: np.ndarray, scores: np.ndarray, truths: Sequence[Instance], parts: Sequence[str]) -> Ranked:
    """One frame's (n, parts, 2) poses, by object keypoint similarity (OKS)."""
    order = np.argsort(-scores, kind="stable")[:_MOST_POSES]
    found = np.nan_to_num(found[order], nan=1e9)
    sigmas = np.array([_COCO_SIGMAS.get(part.lower().rpartition("_")[2], _OTHER_SIGMA) for part in parts]) / 1000
    similarity, blank = np.zeros((len(found), len(truths))), np.zeros(len(truths), bool)
    for i, one in enumerate(truths):
        points = np.full((len(parts), 2), np.nan) if one.points is None else one.points
        seen = np.isfinite(points[:, 0])
        if seen.any():
            gaps, extent = (found - points)[:, seen], np.ptp(points[seen], axis=0)
        else:
            # With no keypoints to compare, a pose counts as on it while within a box's length of its box.
            corner, extent = np.reshape(one.box or (0, 0, 0, 0), (2, 2))
            gaps = (corner - extent - found).clip(0) + (found - corner - 2 * extent).clip(0)
            seen = ~seen
            blank[i] = True
        area = one.area or (one.box[2] * one.box[3] if one.box else extent.prod())
        similarity[:, i] = np.exp(-(gaps**2).sum(-1) / (8 * sigmas[seen] ** 2 * (area + 1e-9))).mean(1)
    reusable = np.array([one.crowd or one.difficult for one in truths], bool)
    return _matched(similarity, scores[order], reusable | blank, reusable)


def _matched(similarity: np.ndarray, scores: np.ndarray, excused: np.ndarray, reusable: np.ndarray) -> Ranked:
    """Best score first, each detection claims the most similar free object; an excused one only for want of another."""
    outcomes = np.full((len(THRESHOLDS), len(scores)), _FALSE, np.int8)
    free, levels = np.ones((len(THRESHOLDS), len(excused)), bool), np.arange(len(THRESHOLDS))
    for i in np.flatnonzero(similarity.max(1, initial=0) >= THRESHOLDS[0]):
        merit = np.where(free & (similarity[i] >= THRESHOLDS[:, None]), similarity[i] + 2 * ~excused, 0)
        claimed = len(excused) - 1 - merit[:, ::-1].argmax(1)
        won = merit[levels, claimed] > 0
        outcomes[won, i] = np.where(excused[claimed[won]], _IGNORED, _HIT)
        free[levels[won], claimed[won]] = reusable[claimed[won]]
    return Ranked(scores, outcomes, int((~excused).sum()))


def ranking_summary(frames: Sequence[Ranked]) -> dict[str, Any]:
    """Figures over many frames. `precision` is the curve at a similarity of 0.5, at each of `RECALLS`."""
    objects = sum(frame.objects for frame in frames)
    if not objects:
        return {"objects": 0}
    order = np.argsort(-np.concatenate([frame.scores for frame in frames]), kind="stable")
    outcomes, curves = np.hstack([frame.outcomes for frame in frames])[:, order], []
    for level in outcomes:
        hits = np.cumsum(level[level != _IGNORED] == _HIT)
        envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        curves.append(np.append(envelope, 0)[np.searchsorted(hits / objects, RECALLS)])
    counted = outcomes[0][outcomes[0] != _IGNORED]
    return {
        "objects": objects,
        "ap50": float(curves[0].mean()),
        "ap": float(np.mean(curves)),
        # Precision equals recall where there are as many detections as objects.
        "recall_at_eer": float((counted[:objects] == _HIT).sum() / objects),
        "precision": curves[0].tolist(),
    }


def class_summary(names: Sequence[str], frames: Sequence[Sequence[Ranked]]) -> dict[str, Any]:
    """Each class's figures from each frame's matches by class, and their means over the classes that have objects."""
    classes = {name: ranking_summary([frame[i] for frame in frames]) for i, name in enumerate(names)}
    present = [figures for figures in classes.values() if figures["objects"]]
    means = {key: float(np.mean([one[key] for one in present])) for key in ("ap50", "ap", "recall_at_eer") if present}
    return {"objects": sum(figures["objects"] for figures in present)} | means | {"classes": classes}
