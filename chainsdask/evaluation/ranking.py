"""Ranked detections against labelled objects: matches, precision and recall, by COCO's rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.evaluation.points import NOT_FOUND

THRESHOLDS = np.linspace(0.5, 0.95, 10)
"""The similarities, IoU or OKS, at which detections are matched."""
RECALLS = np.linspace(0, 1, 101)
HIT, FALSE, IGNORED = 1, 0, -1
# COCO looks at no more of a frame's detections than these.
_MOST_BOXES, _MOST_POSES = 100, 20
# COCO's spread of each part's labels, as a share of its object's size. Other parts take the elbow's.
_COCO_SIGMAS = {
    "nose": 0.026,
    "eye": 0.025,
    "ear": 0.035,
    "shoulder": 0.079,
    "elbow": 0.072,
    "wrist": 0.062,
    "hip": 0.107,
    "knee": 0.087,
    "ankle": 0.089,
}
_OTHER_SIGMA = 0.072


class Ranked(NamedTuple):
    """n detections, and how many objects there were to find."""

    scores: np.ndarray
    """(n,)"""
    outcomes: np.ndarray
    """(thresholds, n): `HIT`, `FALSE` or `IGNORED`."""
    objects: int


def box_similarity(found: np.ndarray, truths: Sequence[Instance]) -> np.ndarray:
    """(n, truths) intersection over union, for (n, 4) boxes. With a crowd, the union is the found box itself."""
    true_boxes = np.reshape([truth.box for truth in truths], (-1, 4))
    is_crowd = np.array([truth.crowd for truth in truths], bool)
    shares_inside = boxes.intersections(found, true_boxes) / np.maximum(boxes.areas(found), 1e-12)[:, None]
    return np.where(is_crowd, shares_inside, boxes.overlaps(found, true_boxes))


def match_boxes(found: np.ndarray, scores: np.ndarray, truths: Sequence[Instance]) -> Ranked:
    """One frame's (n, 4) boxes of one class, by their `box_similarity`."""
    order = np.argsort(-scores, kind="stable")[:_MOST_BOXES]
    truths = [truth for truth in truths if truth.box is not None]
    similarity = box_similarity(found[order], truths)
    excused = crowd_or_difficult(truths)
    return _matched(similarity, scores[order], excused, reusable=excused)


def match_poses(found: np.ndarray, scores: np.ndarray, truths: Sequence[Instance], parts: Sequence[str]) -> Ranked:
    """One frame's (n, parts, 2) poses, by object keypoint similarity (OKS)."""
    order = np.argsort(-scores, kind="stable")[:_MOST_POSES]
    found = np.nan_to_num(found[order], nan=NOT_FOUND)
    sigmas = np.array([_COCO_SIGMAS.get(part.lower().rpartition("_")[2], _OTHER_SIGMA) for part in parts])
    similarity = np.zeros((len(found), len(truths)))
    for i, truth in enumerate(truths):
        similarity[:, i] = _keypoint_similarity(found, truth, sigmas)
    has_no_points = np.array([not _labelled(truth, len(parts)).any() for truth in truths], bool)
    reusable = crowd_or_difficult(truths)
    return _matched(similarity, scores[order], reusable | has_no_points, reusable)


def crowd_or_difficult(truths: Sequence[Instance]) -> np.ndarray:
    return np.array([truth.crowd or truth.difficult for truth in truths], bool)


def _labelled(truth: Instance, part_count: int) -> np.ndarray:
    return np.zeros(part_count, bool) if truth.points is None else np.isfinite(truth.points).all(-1)


def _keypoint_similarity(found: np.ndarray, truth: Instance, sigmas: np.ndarray) -> np.ndarray:
    """(n,) for (n, parts, 2) poses: the mean over labelled parts of exp(-distance^2 / (2 area (2 sigma)^2))."""
    corner, extent = np.reshape(truth.box or (0, 0, 0, 0), (2, 2))
    labelled = _labelled(truth, len(sigmas))
    if truth.points is not None and labelled.any():
        gaps = (found - truth.points)[:, labelled]
        sigmas = sigmas[labelled]
        if not truth.box:
            extent = np.ptp(truth.points[labelled], axis=0)
    else:
        # With no keypoints to compare, a pose counts as on it while within a box's length of its box.
        gaps = (corner - extent - found).clip(0) + (found - corner - 2 * extent).clip(0)
    area = truth.area or extent.prod()
    return np.exp(-(gaps**2).sum(-1) / (8 * sigmas**2 * (area + 1e-9))).mean(1)


def _matched(similarity: np.ndarray, scores: np.ndarray, excused: np.ndarray, reusable: np.ndarray) -> Ranked:
    """Best score first, each detection claims the most similar free object; an excused one only for want of another.

    `similarity` is (detections, objects). A detection of an `excused` object is ignored, and a `reusable` one stays
    free. All the thresholds are matched at once.
    """
    object_count = len(excused)
    thresholds = np.arange(len(THRESHOLDS))
    outcomes = np.full((len(THRESHOLDS), len(scores)), FALSE, np.int8)
    free = np.ones((len(THRESHOLDS), object_count), bool)
    priorities = np.where(excused, 0, 2)  # More than any similarity.
    for i in np.flatnonzero(similarity.max(1, initial=0) >= THRESHOLDS[0]):
        claimable = free & (similarity[i] >= THRESHOLDS[:, None])
        preferences = np.where(claimable, similarity[i] + priorities, 0)
        claimed = object_count - 1 - preferences[:, ::-1].argmax(1)  # Of equals, COCO takes the last.
        won = claimable[thresholds, claimed]
        outcomes[won, i] = np.where(excused[claimed[won]], IGNORED, HIT)
        free[thresholds[won], claimed[won]] = reusable[claimed[won]]
    return Ranked(scores, outcomes, int((~excused).sum()))


def ranking_summary(frames: Sequence[Ranked]) -> dict[str, Any]:
    """Figures over many frames. `precision` is the curve at a similarity of 0.5, at each of `RECALLS`."""
    objects = sum(frame.objects for frame in frames)
    if not objects:
        return {"objects": 0}
    order = np.argsort(-np.concatenate([frame.scores for frame in frames]), kind="stable")
    outcomes = np.hstack([frame.outcomes for frame in frames])[:, order]
    hits = [at_threshold[at_threshold != IGNORED] == HIT for at_threshold in outcomes]
    curves = [_precision_curve(is_hit, objects) for is_hit in hits]
    return {
        "objects": objects,
        "ap50": float(curves[0].mean()),
        "ap": float(np.mean(curves)),
        # Precision equals recall where there are as many detections as objects.
        "recall_at_eer": float(hits[0][:objects].sum() / objects),
        "precision": curves[0].tolist(),
    }


def _precision_curve(is_hit: np.ndarray, objects: int) -> np.ndarray:
    """For detections in order of score: the best precision at each of `RECALLS` or beyond, or 0 if none is."""
    hits_so_far = np.cumsum(is_hit)
    precisions = hits_so_far / np.arange(1, len(is_hit) + 1)
    envelope = np.maximum.accumulate(precisions[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(hits_so_far / objects, RECALLS)]


def class_summary(names: Sequence[str], frames: Sequence[Sequence[Ranked]]) -> dict[str, Any]:
    """Each class's figures from each frame's matches by class, and their means over the classes that have objects."""
    classes = {name: ranking_summary([frame[label] for frame in frames]) for label, name in enumerate(names)}
    present = [figures for figures in classes.values() if figures["objects"]]
    summary: dict[str, Any] = {"objects": sum(figures["objects"] for figures in present)}
    if present:
        for measure in ("ap50", "ap", "recall_at_eer"):
            summary[measure] = float(np.mean([figures[measure] for figures in present]))
    return summary | {"classes": classes}
