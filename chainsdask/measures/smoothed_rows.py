"""A video's rows with every path smoothed, a batch at a time, and the same however the video was split."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import DETECTION, KEYS, Results, boxes_of, no_guess, points_of
from chainsdask.measures.smoothing import Smoothing, smoothed


def smoothed_results(batches: Iterable[Results], smoothing: Smoothing, part_count: int) -> Iterator[Results]:
    """`instance` must be an identity, and the frames must have times. `part_count` is 0 for boxes.

    A point that is dropped has no guess, and a box no row. One that bridges a gap keeps its own score, or has 0.
    """
    before: deque[Results] = deque()
    waiting: deque[Results] = deque()

    def first_waiting() -> Results:
        batch = waiting.popleft()
        if not len(batch.times):
            return batch
        while len(before) > 1 and before[1].times[0] < batch.times[0] - smoothing.reach:
            before.popleft()
        result = _smoothed_batch(batch, before, waiting, smoothing, part_count)
        before.append(batch)
        return result

    for newest in batches:
        waiting.append(newest)
        while waiting and _is_decided(waiting[0], newest, smoothing.reach):
            yield first_waiting()
    while waiting:
        yield first_waiting()


def _is_decided(batch: Results, newest: Results, reach: float) -> bool:
    """Whether frames that come after the `newest` can change nothing in the batch."""
    return not len(batch.times) or bool((newest.times > batch.times[-1] + reach).any())


def _smoothed_batch(
    batch: Results, before: Sequence[Results], after: Sequence[Results], smoothing: Smoothing, part_count: int
) -> Results:
    around = [*before, batch, *after]
    times = np.concatenate([results.times for results in around])
    rows = np.concatenate([results.rows for results in around])
    positions = np.repeat(np.arange(len(times)), np.concatenate([np.diff(results.offsets) for results in around]))
    start = max(int(np.searchsorted(times, batch.times[0] - smoothing.reach)) - 1, 0)
    stop = int(np.searchsorted(times, batch.times[-1] + smoothing.reach, "right")) + 1
    is_near = (positions >= start) & (positions < stop)
    table, was_there = _as_table(rows[is_near], positions[is_near] - start, len(times[start:stop]))
    if table.size:
        _smooth(times[start:stop], table, smoothing, part_count)
    first = sum(len(results.times) for results in before) - start
    own = slice(first, first + len(batch.times))
    return _with_rows(batch, table[own], was_there[own], part_count)


def _as_table(rows: np.ndarray, positions: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """(frames, paths) rows, and which of them were given. A path is an instance's label. Its gaps have no guess."""
    keys = rows["instance"].astype(np.int64) * (int(rows["label"].max(initial=0)) + 1) + rows["label"]
    _, firsts, paths = np.unique(keys, return_index=True, return_inverse=True)
    table = np.full((frames, len(firsts)), no_guess(1)[0], DETECTION)
    for name in KEYS:
        table[name] = rows[name][firsts]
    table[positions, paths] = rows
    is_given = np.zeros(table.shape, bool)
    is_given[positions, paths] = True
    return table, is_given


def _smooth(times: np.ndarray, table: np.ndarray, smoothing: Smoothing, part_count: int) -> None:
    """In place. A box is smoothed as its centre and its size."""

    def cleaned(pairs: np.ndarray) -> np.ndarray:
        return smoothed(times, pairs.reshape(*table.shape, 2), table["score"], smoothing).points

    if part_count:
        values = cleaned(points_of(table.ravel()))
    else:
        found = boxes_of(table.ravel())
        values = boxes.around(cleaned(boxes.centres(found)), cleaned(boxes.extents(found)).clip(0))
    for name, column in zip(("x", "y", "width", "height"), np.moveaxis(values, -1, 0)):
        table[name] = column
    table["score"][np.isnan(table["x"])] = 0


def _with_rows(batch: Results, table: np.ndarray, was_there: np.ndarray, part_count: int) -> Results:
    """The batch's frames, with the boxes that are left in the (frames, paths) table, or else with whole poses.

    A pose keeps its rows wherever it `was_there`, even if they are empty.
    """
    is_kept = np.isfinite(table["x"])
    if part_count:
        is_kept |= was_there
        is_kept = np.repeat(is_kept.reshape(len(table), -1, part_count).any(-1), part_count, axis=1)
    frames = [rows[kept] if kept.any() else no_guess(part_count) for rows, kept in zip(table, is_kept)]
    return dataclasses.replace(batch, offsets=np.cumsum([0, *map(len, frames)]), rows=np.concatenate(frames))
