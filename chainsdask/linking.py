"""Linking one video's detections over time: identities, and each part's path through its candidates."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask import boxes
from chainsdask.records import boxes_of, points_of

MEMORY = 30
"""Frames of a run for which an identity, or a reference, outlasts its last sighting."""
_SMOOTHNESS = 4.0
_FURTHEST_POSE, _FURTHEST_BOX = 12.0, 1.0


def _identities(shapes: Sequence[np.ndarray], rulers: Sequence[np.ndarray], furthest: float) -> list[np.ndarray]:
    """An identity for each of each frame's (n, points, 2) shapes: that of the nearest recent one, or else a new one.

    Distances are in each shape's own ruler.
    """
    recent: dict[int, tuple[int, np.ndarray]] = {}
    given, count = [], 0
    for now, (own, ruler) in enumerate(zip(shapes, rulers)):
        recent = {identity: seen for identity, seen in recent.items() if now - seen[0] <= MEMORY}
        identities = np.full(len(own), -1)
        if recent and len(own):
            gaps = np.linalg.norm(own[:, None] - np.array([shape for _, shape in recent.values()]), axis=-1)
            costs = np.fmin(gaps / ruler[:, None, None], 2 * furthest).mean(-1).clip(max=furthest)
            for i, j in zip(*linear_sum_assignment(costs)):
                identities[i] = list(recent)[j] if costs[i, j] < furthest else -1
        new = np.flatnonzero(identities < 0)
        identities[new], count = count + np.arange(len(new)), count + len(new)
        recent |= {identity: (now, shape) for identity, shape in zip(identities.tolist(), own)}
        given.append(identities)
    return given


def link_objects(frames: Sequence[np.ndarray], threshold: float) -> list[np.ndarray]:
    """Each frame's boxes above the threshold, with identities."""
    kept = [rows[rows["score"] >= threshold] for rows in frames]
    # Classes are set far apart, so that an identity keeps its class.
    centres = [(boxes.centres(boxes_of(rows)) + 1e6 * rows["label"][:, None])[:, None] for rows in kept]
    for rows, identities in zip(kept, _identities(centres, [boxes.sizes(boxes_of(r)) for r in kept], _FURTHEST_BOX)):
        rows["instance"] = identities
    return [np.sort(rows, order="instance") for rows in kept]


def link_parts(numbers: np.ndarray, frames: Sequence[np.ndarray], parts: int, several: bool) -> list[np.ndarray]:
    """One row for each individual and part, from rows that hold their candidates, each part's own choice first."""
    found = [i for i, rows in enumerate(frames) if np.isfinite(rows["x"]).any()]
    tables = [frames[i].reshape(len(set(frames[i]["instance"].tolist())), parts, -1) for i in found]
    if several or any(len(table) > 1 for table in tables):
        shapes = [points_of(table[..., 0].ravel()).reshape(len(table), parts, 2) for table in tables]
        identities = _identities(shapes, [table["tolerance"][:, 0, 0] for table in tables], _FURTHEST_POSE)
    else:
        identities = [np.zeros(1, int)] * len(tables)
    sightings: dict[int, list[tuple[int, np.ndarray]]] = {}
    for i, table, own in zip(found, tables, identities):
        for identity, candidates in zip(own.tolist(), table):
            sightings.setdefault(identity, []).append((i, candidates))
    linked: list[list[np.ndarray]] = [[] for _ in frames]
    for identity, seen in sightings.items():
        positions = [i for i, _ in seen]
        path = best_paths(numbers[positions], np.stack([candidates for _, candidates in seen]))
        path["instance"] = identity
        for i, rows in zip(positions, path):
            linked[i].append(rows)
    # A frame with no guess keeps one empty row for each part.
    return [
        np.concatenate(own) if own else rows[np.unique(rows["label"], return_index=True)[1]]
        for own, rows in zip(linked, frames)
    ]


def best_paths(numbers: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """From (frames, parts, candidates) rows, the (frames, parts) that best trade their scores against sudden moves."""
    places, parts = candidates["x"] + 1j * candidates["y"], np.arange(candidates.shape[1])
    costs = np.where(np.isnan(places), 1e3, -np.log(candidates["score"] + 1e-6))
    totals, choices = costs[0].astype(float), np.zeros(candidates.shape, np.int8)
    for t in range(1, len(candidates)):
        reach = 2 * candidates["tolerance"][t, 0, 0] * (numbers[t] - numbers[t - 1])
        moves = np.nan_to_num(np.abs(places[t][:, :, None] - places[t - 1][:, None]) / reach)
        # A heavy tail, so that a true leap or a cut costs little more than a long step.
        options = totals[:, None] + _SMOOTHNESS * np.log1p(moves**2)
        choices[t], totals = options.argmin(2), options.min(2) + costs[t]
    path, state = np.empty(candidates.shape[:2], candidates.dtype), totals.argmin(1)
    for t in reversed(range(len(candidates))):
        path[t], state = candidates[t, parts, state], choices[t, parts, state]
    return path
