"""A person's corrections to the identities of a linked video, as functions on its rows."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from chainsdask.core.records import Results, no_guess

Action = Literal["swap", "merge", "delete"]


@dataclasses.dataclass(frozen=True)
class Correction:
    """It speaks of the identities as the corrections before it have left them.

    A swap exchanges two instances. A merge makes the second instance the first, and in a frame that has both, keeps
    the one with the higher mean score. A delete removes one instance.
    """

    action: Action
    instances: tuple[int, ...]
    start: int = 0
    stop: int | None = None
    """The first frame that is left as it is. None for the rest of the video."""

    def covers(self, frames: np.ndarray) -> np.ndarray:
        """Which of these frame numbers are in its range."""
        return (frames >= self.start) & (frames < (np.inf if self.stop is None else self.stop))


@dataclasses.dataclass(frozen=True)
class RowLayout:
    """Which empty rows a run's frames have, so that a corrected frame has the same."""

    parts: int = 0
    """0 for boxes. A frame of poses that has none has the empty rows of instance 0."""
    individuals: int = 0
    """If their number was given, each has rows of its parts in every frame."""


@dataclasses.dataclass
class _Sightings:
    """Each pose or box of some frames, as (sightings,) arrays. Corrections work on these, which are fewer than rows."""

    positions: np.ndarray
    """Of their frames."""
    instances: np.ndarray
    sureness: np.ndarray
    """The sum of its rows' scores, or less than any if it has no guess."""
    is_kept: np.ndarray


def corrected(results: Results, corrections: Sequence[Correction], layout: RowLayout) -> Results:
    """Some frames of one video after the corrections, with each frame's rows in order of instance."""
    ranges = [correction.covers(results.numbers) for correction in corrections]
    is_corrected = np.any(ranges, axis=0)
    if not is_corrected.any():
        return results
    sightings, owners = _sightings(results)
    if layout.parts:
        # A pose with no guess only fills a place, and is put back where one is needed.
        sightings.is_kept &= (sightings.sureness >= 0) | ~is_corrected[sightings.positions]
    for correction, is_covered in zip(corrections, ranges):
        if is_covered.any():
            _apply(correction, is_covered, sightings)
    rows = results.rows.copy()
    rows["instance"] = sightings.instances[owners]
    is_kept = sightings.is_kept[owners]
    empty_positions, empty_rows = _empty_poses(sightings, is_corrected, layout)
    rows = np.concatenate([rows[is_kept], empty_rows])
    positions = np.concatenate([sightings.positions[owners][is_kept], empty_positions])
    offsets = np.cumsum([0, *np.bincount(positions, minlength=len(results.numbers))])
    return dataclasses.replace(results, offsets=offsets, rows=rows[np.lexsort((rows["instance"], positions))])


def corrected_instance(instance: int, frame: int, corrections: Sequence[Correction]) -> int | None:
    """The identity that a stored instance has in a frame after the corrections. None if it is deleted there."""
    for correction in corrections:
        if instance not in correction.instances or not correction.covers(np.array(frame)):
            continue
        if correction.action == "delete":
            return None
        first, second = correction.instances
        instance = second if correction.action == "swap" and instance == first else first
    return instance


def frames_showing(results: Results, instance: int) -> np.ndarray:
    """(frames,) whether each has a point or a box of the instance."""
    is_shown = (results.rows["instance"] == instance) & np.isfinite(results.rows["x"])
    return np.bincount(_positions(results)[is_shown], minlength=len(results.numbers)) > 0


def _positions(results: Results) -> np.ndarray:
    """(rows,) the position of each row's frame."""
    return results.for_each_row(np.arange(len(results.numbers)))


def _sightings(results: Results) -> tuple[_Sightings, np.ndarray]:
    """With the (rows,) sighting that each row belongs to."""
    rows = results.rows
    positions = _positions(results)
    keys = positions * (int(rows["instance"].max(initial=0)) + 1) + rows["instance"]
    _, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
    has_guess = np.bincount(owners, np.isfinite(rows["x"])) > 0
    sureness = np.where(has_guess, np.bincount(owners, rows["score"]), -1)
    return _Sightings(positions[firsts], rows["instance"][firsts], sureness, np.ones(len(firsts), bool)), owners


def _apply(correction: Correction, is_covered: np.ndarray, sightings: _Sightings) -> None:
    """In place. `is_covered` is (frames,)."""
    in_range = is_covered[sightings.positions] & sightings.is_kept
    firsts = np.flatnonzero(in_range & (sightings.instances == correction.instances[0]))
    if correction.action == "delete":
        sightings.is_kept[firsts] = False
        return
    seconds = np.flatnonzero(in_range & (sightings.instances == correction.instances[1]))
    sightings.instances[seconds] = correction.instances[0]
    if correction.action == "swap":
        sightings.instances[firsts] = correction.instances[1]
        return
    _, in_firsts, in_seconds = np.intersect1d(
        sightings.positions[firsts], sightings.positions[seconds], return_indices=True
    )
    first, second = firsts[in_firsts], seconds[in_seconds]
    sightings.is_kept[np.where(sightings.sureness[second] > sightings.sureness[first], first, second)] = False


def _empty_poses(sightings: _Sightings, is_corrected: np.ndarray, layout: RowLayout) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the corrected frames lack, led by the position of each one's frame."""
    positions = sightings.positions[sightings.is_kept]
    # With no number of individuals, any pose fills the frame's one place.
    places = sightings.instances[sightings.is_kept] if layout.individuals else np.zeros_like(positions)
    is_empty = np.repeat(is_corrected[:, None], max(layout.individuals, 1), axis=1)
    has_place = places < is_empty.shape[1]
    is_empty[positions[has_place], places[has_place]] = False
    empty_positions, instances = np.nonzero(is_empty)
    rows = np.tile(no_guess(layout.parts), len(instances))
    rows["instance"] = np.repeat(instances, layout.parts)
    return np.repeat(empty_positions, layout.parts), rows
