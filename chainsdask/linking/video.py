"""Linking one video's detections over time: identities, and each part's path through its candidates.

Frames stream through, so that memory does not grow with the video.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.records import no_guess
from chainsdask.linking.census import Frames, overview_of, take_census
from chainsdask.linking.encounters import Encounter, LinkSummary
from chainsdask.linking.identities import Identities
from chainsdask.linking.motion import LONGEST_STEP
from chainsdask.linking.naming import Cast
from chainsdask.linking.paths import best_paths
from chainsdask.linking.sightings import SeenFrame, joined
from chainsdask.linking.windows import window_length, windows

# Rival paths of a part merge within a few frames, so a window with this margin has the path that the whole video would.
_PATH_MARGIN = 250
# Identities are settled with this share of a window in view beyond it. More sees the end of a longer huddle.
_LOOK_AHEAD = 0.25


class _Frame(NamedTuple):
    number: int
    table: np.ndarray
    """(individuals, parts, candidates) rows, with identities as their instances."""


class VideoLinker:
    """Its methods give each frame's rows, in order of identity. Encounters go to `note` as they are settled."""

    def __init__(self, cast: Cast, note: Callable[[Encounter], None]) -> None:
        self._cast = cast
        self._note = note
        self.summary = LinkSummary()
        """Complete once the last frame's rows have been given."""

    def lone(self, frames: Iterable[SeenFrame]) -> Iterator[np.ndarray]:
        """For a lone subject, which is the same one however far it leaps."""
        return self._rows(self._as_one(frames), 1)

    def several(self, frames: Frames, may_be_lone: bool = False) -> Iterator[np.ndarray]:
        """If it `may_be_lone`, a video that never shows two at once is taken for a lone subject's."""
        cast = self._cast
        overview = overview_of(frames, cast.as_boxes)
        if may_be_lone and overview.most_at_once <= 1:
            return self.lone(frames())
        census = take_census(frames, overview, cast.as_boxes, cast.count, cast.gallery)
        instances = self._instances(frames, Identities(cast, census), overview.window)
        return self._rows(map(_with_instances, frames(), instances), census.individuals)

    def _as_one(self, frames: Iterable[SeenFrame]) -> Iterator[_Frame]:
        was_seen = False
        unseen = first_unseen = last_unseen = 0
        for frame in frames:
            if len(frame.table):
                if was_seen and unseen >= LONGEST_STEP:
                    self._note(Encounter(first_unseen, last_unseen, (0,), "gap", 1.0))
                was_seen = True
                unseen = 0
            else:
                first_unseen = first_unseen if unseen else frame.number
                last_unseen = frame.number
                unseen += 1
            yield _with_instances(frame, np.arange(len(frame.table)))

    def _instances(self, frames: Frames, identities: Identities, length: int) -> Iterator[np.ndarray]:
        first_choices = (frame._replace(table=frame.table[..., :1].copy()) for frame in frames())
        for window, middle in windows(first_choices, length, 0, int(_LOOK_AHEAD * length)):
            settled = identities.settle(window, len(window[middle]))
            for encounter in settled.encounters:
                self._note(encounter)
            self.summary = dataclasses.replace(
                self.summary,
                individuals=identities.found,
                left_out=self.summary.left_out + settled.left_out,
                has_guessed_names=identities.namer.has_guessed,
            )
            yield from settled.instances

    def _rows(self, frames: Iterable[_Frame], crowd: int) -> Iterator[np.ndarray]:
        if self._cast.as_boxes:
            yield from (np.sort(frame.table.ravel(), order="instance") for frame in frames)
            return
        for window, middle in windows(frames, window_length(2 * crowd), _PATH_MARGIN, _PATH_MARGIN):
            parts = window[0].table.shape[1]
            for poses in _on_best_paths(window)[middle]:
                # Each individual that was asked for has its rows in every frame, and no frame is without rows.
                for instance in range(self._cast.count or int(not poses)):
                    if instance not in poses:
                        poses[instance] = no_guess(parts)
                        poses[instance]["instance"] = instance
                yield joined([poses[instance] for instance in sorted(poses)])


def _with_instances(frame: SeenFrame, instances: np.ndarray) -> _Frame:
    is_kept = instances >= 0
    table = frame.table[is_kept]
    table["instance"] = instances[is_kept, None, None]
    return _Frame(frame.number, table)


def _on_best_paths(frames: Sequence[_Frame]) -> list[dict[int, np.ndarray]]:
    """For each frame, the (parts,) rows of each of its instances."""
    # For each identity, its (parts, candidates) rows by position among the frames.
    sightings: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for position, frame in enumerate(frames):
        for instance, candidates in zip(frame.table["instance"][:, 0, 0].tolist(), frame.table):
            sightings[instance][position] = candidates

    linked: list[dict[int, np.ndarray]] = [{} for _ in frames]
    for instance, seen in sightings.items():
        numbers = np.array([frames[position].number for position in seen])
        path = best_paths(numbers, joined([candidates[None] for candidates in seen.values()]))
        for position, rows in zip(seen, path):
            linked[position][instance] = rows
    return linked
