"""Linking one video's detections over time: identities, and each part's path through its candidates.

Frames stream through, so that memory does not grow with the video.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core import boxes
from chainsdask.core.records import boxes_of, points_of

MEMORY = 30
"""Frames of a run for which an identity, or a reference, outlasts its last sighting."""
_SMOOTHNESS = 4.0
_FURTHEST_POSE, _FURTHEST_BOX = 12.0, 1.0
# Rival paths merge within a few frames, so a stretch with this margin has the path that the whole video would.
_STRETCH, _MARGIN = 10_000, 250

_Item = TypeVar("_Item")


def stretches(frames: Iterable[_Item]) -> Iterator[tuple[list[_Item], slice]]:
    """Each stretch of the frames between margins of its neighbours, and the slice that leaves those out."""
    remaining, start = iter(frames), 0
    held: list[_Item] = []
    while len(held := [*held, *itertools.islice(remaining, start + _STRETCH + _MARGIN - len(held))]) > start:
        yield held, slice(start, start + _STRETCH)
        held, start = held[start + _STRETCH - _MARGIN :], _MARGIN


class _Identities:
    def __init__(self, furthest: float) -> None:
        self._furthest, self._count = furthest, 0
        self._recent: dict[int, tuple[int, np.ndarray]] = {}

    def of(self, now: int, shapes: np.ndarray, rulers: np.ndarray) -> np.ndarray:
        """For each of a frame's (n, points, 2) shapes, that of the nearest recent one in its ruler, or a new one."""
        recent = {identity: seen for identity, seen in self._recent.items() if now - seen[0] <= MEMORY}
        identities = np.full(len(shapes), -1)
        if recent and len(shapes):
            gaps = np.linalg.norm(shapes[:, None] - np.array([shape for _, shape in recent.values()]), axis=-1)
            costs = np.fmin(gaps / rulers[:, None, None], 2 * self._furthest).mean(-1).clip(max=self._furthest)
            for i, j in zip(*linear_sum_assignment(costs)):
                identities[i] = list(recent)[j] if costs[i, j] < self._furthest else -1
        new = np.flatnonzero(identities < 0)
        identities[new] = self._count + np.arange(len(new))
        self._count += len(new)
        self._recent = recent | {identity: (now, shape) for identity, shape in zip(identities.tolist(), shapes)}
        return identities


def link_objects(frames: Iterable[np.ndarray], threshold: float) -> Iterator[np.ndarray]:
    """Each frame's boxes above the threshold, with identities."""
    identities = _Identities(_FURTHEST_BOX)
    for now, rows in enumerate(frames):
        kept = rows[rows["score"] >= threshold]
        # Classes are set far apart, so that an identity keeps its class.
        centres = boxes.centres(boxes_of(kept)) + 1e6 * kept["label"][:, None]
        kept["instance"] = identities.of(now, centres[:, None], boxes.sizes(boxes_of(kept)))
        yield np.sort(kept, order="instance")


def link_parts(frames: Iterable[tuple[int, np.ndarray]], parts: int, several: bool) -> Iterator[np.ndarray]:
    """One row for each individual and part, from numbered rows of their candidates, each part's own choice first."""
    for tables, own in stretches(_identified(frames, parts, several)):
        yield from _on_best_paths(tables)[own]


def _identified(
    frames: Iterable[tuple[int, np.ndarray]], parts: int, several: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame's rows as (individuals, parts, candidates), with identities."""
    identities = _Identities(_FURTHEST_POSE)
    for now, (number, rows) in enumerate(frames):
        table = rows.reshape(len(set(rows["instance"].tolist())), parts, -1).copy()
        if np.isfinite(rows["x"]).any():
            several = several or len(table) > 1
            # Until two are seen at once, it is the same one however far it leaps.
            identities = identities if several else _Identities(_FURTHEST_POSE)
            shapes = points_of(table[..., 0].ravel()).reshape(len(table), parts, 2)
            table["instance"] = identities.of(now, shapes, table["tolerance"][:, 0, 0])[:, None, None]
        yield number, table


def _on_best_paths(frames: Sequence[tuple[int, np.ndarray]]) -> list[np.ndarray]:
    sightings: dict[int, list[tuple[int, int, np.ndarray]]] = {}
    for i, (number, table) in enumerate(frames):
        for candidates in table if np.isfinite(table["x"]).any() else ():
            sightings.setdefault(int(candidates["instance"][0, 0]), []).append((i, number, candidates))
    linked: list[list[np.ndarray]] = [[] for _ in frames]
    for identity in sorted(sightings):
        positions, numbers, tables = zip(*sightings[identity])
        for i, rows in zip(positions, best_paths(np.array(numbers), np.stack(tables))):
            linked[i].append(rows)
    # A frame with no guess keeps one empty row for each part.
    return [np.concatenate(own) if own else table[0, :, 0] for own, (_, table) in zip(linked, frames)]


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
