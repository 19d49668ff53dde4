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


def corrected(results: Results, corrections: Sequence[Correction], part_count: int) -> Results:
    """Some frames of one video after the corrections, with each frame's rows in order of instance.

    `part_count` is 0 for boxes. Otherwise, a frame that loses its last pose gets the empty rows of no guess.
    """
    for correction in corrections:
        if correction.covers(results.numbers).any():
            results = _after(results, correction, part_count)
    return results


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
    rows = results.rows
    return _sums(results, (rows["instance"] == instance) & np.isfinite(rows["x"])) > 0


def _after(results: Results, correction: Correction, part_count: int) -> Results:
    rows = results.rows.copy()
    # Empty rows that only say that nothing was found are nobody's.
    has_guess = _sums(results, np.isfinite(rows["x"])) > 0
    in_range = results.for_each_row(correction.covers(results.numbers) & has_guess)
    is_first = in_range & (rows["instance"] == correction.instances[0])
    is_second = in_range & (rows["instance"] == correction.instances[-1])
    match correction.action:
        case "swap":
            rows["instance"][is_first] = correction.instances[1]
            rows["instance"][is_second] = correction.instances[0]
            is_dropped = np.zeros(len(rows), bool)
        case "merge":
            rows["instance"][is_second] = correction.instances[0]
            keeps_second = results.for_each_row(_sureness(results, is_second) > _sureness(results, is_first))
            is_dropped = np.where(keeps_second, is_first, is_second)
        case "delete":
            is_dropped = is_first
    return _without(dataclasses.replace(results, rows=rows), is_dropped, part_count)


def _positions(results: Results) -> np.ndarray:
    """(rows,) the position of each row's frame."""
    return results.for_each_row(np.arange(len(results.numbers)))


def _sums(results: Results, values: np.ndarray) -> np.ndarray:
    """(frames,) sums of (rows,) values."""
    return np.bincount(_positions(results), values, minlength=len(results.numbers))


def _sureness(results: Results, is_chosen: np.ndarray) -> np.ndarray:
    """(frames,) the summed score of one instance's rows, and less than any score where it has none."""
    scores = _sums(results, np.where(is_chosen, results.rows["score"], 0))
    return np.where(_sums(results, is_chosen) > 0, scores, -1)


def _without(results: Results, is_dropped: np.ndarray, part_count: int) -> Results:
    """With the rows that are left put in order."""
    emptied = np.flatnonzero((_sums(results, is_dropped) > 0) & (_sums(results, ~is_dropped) == 0))
    rows = np.concatenate([results.rows[~is_dropped], np.tile(no_guess(part_count), len(emptied))])
    positions = np.concatenate([_positions(results)[~is_dropped], np.repeat(emptied, part_count)])
    counts = np.bincount(positions, minlength=len(results.numbers))
    order = np.lexsort((rows["instance"], positions))
    return dataclasses.replace(results, offsets=np.concatenate([[0], np.cumsum(counts)]), rows=rows[order])
