"""Linking one video's detections over time: identities, and each part's path through its candidates.

Frames stream through, so that memory does not grow with the video.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import boxes_of, points_of
from chainsdask.linking.identities import MEMORY, Identities
from chainsdask.linking.paths import best_paths
from chainsdask.linking.stretches import stretches

__all__ = ["MEMORY", "best_paths", "link_objects", "link_parts", "stretches"]

# The move at which an identity is lost: for a pose in tolerances, and for a box in its sizes. Further follows faster
# animals, and swaps neighbours more often.
_FURTHEST_POSE, _FURTHEST_BOX = 12.0, 1.0
# In pixels. Classes are set this far apart, so that an identity keeps its class.
_CLASS_GAP = 1e6


class _Frame(NamedTuple):
    number: int
    table: np.ndarray
    """(individuals, parts, candidates) rows."""

    @property
    def has_guess(self) -> bool:
        return bool(np.isfinite(self.table["x"]).any())

    @property
    def first_choices(self) -> np.ndarray:
        """(individuals, parts) rows."""
        return self.table[..., 0]


def link_objects(frames: Iterable[np.ndarray], threshold: float) -> Iterator[np.ndarray]:
    """Each frame's boxes above the threshold, with identities."""
    identities = Identities(_FURTHEST_BOX)
    for time, rows in enumerate(frames):
        kept = rows[rows["score"] >= threshold]
        found = boxes_of(kept)
        centres = boxes.centres(found) + _CLASS_GAP * kept["label"][:, None]
        kept["instance"] = identities.assign(time, centres[:, None], boxes.sizes(found))
        yield np.sort(kept, order="instance")


def link_parts(frames: Iterable[tuple[int, np.ndarray]], parts: int, several: bool) -> Iterator[np.ndarray]:
    """One row for each individual and part, from numbered rows of their candidates, each part's own choice first."""
    for stretch, without_margins in stretches(_identified(frames, parts, several)):
        yield from _on_best_paths(stretch)[without_margins]


def _identified(frames: Iterable[tuple[int, np.ndarray]], parts: int, several: bool) -> Iterator[_Frame]:
    """The frames, with identities as their rows' instances."""
    identities = Identities(_FURTHEST_POSE)
    for time, (number, rows) in enumerate(frames):
        count = len(set(rows["instance"].tolist()))
        frame = _Frame(number, rows.reshape(count, parts, -1).copy())
        if frame.has_guess:
            several = several or count > 1
            poses = points_of(frame.first_choices.ravel()).reshape(count, parts, 2)
            tolerances = frame.first_choices["tolerance"][:, 0]
            assigned = identities.assign(time, poses, tolerances) if several else identities.assign_lone(time, poses)
            frame.table["instance"] = assigned[:, None, None]
        yield frame


def _on_best_paths(frames: Sequence[_Frame]) -> list[np.ndarray]:
    """Each frame's rows, in order of identity."""
    # For each identity, its (parts, candidates) rows by position among the frames.
    sightings: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for position, frame in enumerate(frames):
        if frame.has_guess:
            for candidates in frame.table:
                sightings[int(candidates["instance"][0, 0])][position] = candidates

    linked: list[list[np.ndarray]] = [[] for _ in frames]
    for identity in sorted(sightings):
        seen = sightings[identity]
        numbers = np.array([frames[position].number for position in seen])
        for position, rows in zip(seen, best_paths(numbers, np.stack(list(seen.values())))):
            linked[position].append(rows)
    # A frame with no guess keeps one empty row for each part.
    return [np.concatenate(poses) if poses else frame.first_choices[0] for poses, frame in zip(linked, frames)]
