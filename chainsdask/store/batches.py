"""A batch: the stored results of some frames of one video, or of some still images."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import DamagedError
from chainsdask.core.records import DETECTION, KEYS, VALUES, FrameResult, Results
from chainsdask.core.storable import Packed, Record, restore
from chainsdask.linking.corrections import corrected
from chainsdask.store import format1
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.corrections import CorrectionLog
from chainsdask.store.sources import Source

FRAME_COLUMNS = ("member", "number", "width", "height")


class Fault(NamedTuple):
    member: int
    """The position of the frame's source in its batch."""
    number: int
    reason: str


@dataclasses.dataclass(frozen=True, eq=False)
class StoredBatch(Record):
    sources: list[str]
    """Their keys."""
    faults: list[Fault]
    frames: np.ndarray
    """(frames, frame_columns)"""
    times: np.ndarray
    offsets: np.ndarray
    """(frames + 1,) where each frame's rows start."""
    keys: np.ndarray
    """(rows, key_columns)"""
    values: np.ndarray
    """(rows, value_columns)"""
    frame_columns: tuple[str, ...] = FRAME_COLUMNS
    key_columns: tuple[str, ...] = KEYS
    value_columns: tuple[str, ...] = VALUES
    origin: str = ""
    """For a linked batch, a digest of the unlinked ones that it was made from."""
    state: Packed | None = None
    """What a tracker needs to go on with the next batch, or the looks that linking tells individuals apart by."""

    @property
    def row_count(self) -> int:
        return int(self.offsets[-1])

    def frame_column(self, name: str) -> np.ndarray:
        return self.frames[:, self.frame_columns.index(name)]

    def rows(self) -> np.ndarray:
        keys, values = self.keys, self.values
        rows = np.empty(len(keys), DETECTION)
        for name, column in [*zip(self.key_columns, keys.T), *zip(self.value_columns, values.T)]:
            rows[name] = column
        return rows


def batch_of(keys: Sequence[str], frames: Sequence[tuple[int, FrameResult]], faults: Sequence[Fault]) -> StoredBatch:
    """Each frame is led by its source's position in `keys`."""
    rows = np.concatenate([np.empty(0, DETECTION), *(frame.rows for _, frame in frames)])
    table = np.array([(member, frame.number, *frame.size) for member, frame in frames], np.int32)
    return StoredBatch(
        sources=list(keys),
        faults=list(faults),
        frames=table.reshape(-1, len(FRAME_COLUMNS)),
        times=np.array([frame.time for _, frame in frames], float),
        offsets=np.cumsum([0, *(len(frame.rows) for _, frame in frames)]),
        keys=np.column_stack([rows[name] for name in KEYS]),
        values=np.column_stack([rows[name] for name in VALUES]),
    )


def read_batch(path: Path) -> StoredBatch:
    """Raises DamagedError unless it is as it was written."""
    return restore(StoredBatch, format1.batch(StoredBundle(path).verify()))


def whole_batch(path: Path) -> StoredBatch | None:
    try:
        return read_batch(path)
    except DamagedError:
        return None


def count_rows(folder: Path, sources: Sequence[Source], enough: int) -> int:
    """The rows that are stored in the batches of a run's sources. Counting stops at `enough`."""
    rows = 0
    for name in dict.fromkeys(name for source in sources for name in source.batches):
        rows += restore(StoredBatch, format1.batch(StoredBundle(folder / name))).row_count
        if rows >= enough:
            break
    return rows


class _OpenBatch:
    """A batch in memory, from which each of its sources' results are cut."""

    def __init__(self, batch: StoredBatch) -> None:
        self._members = {key: member for member, key in enumerate(batch.sources)}
        self._owners = batch.frame_column("member")
        sizes = np.column_stack([batch.frame_column("width"), batch.frame_column("height")])
        self._all = Results(batch.frame_column("number"), batch.times, sizes, batch.offsets, batch.rows(), [])
        self._faults = batch.faults

    def results(self, key: str) -> Results:
        member, whole = self._members[key], self._all
        start, stop = np.searchsorted(self._owners, [member, member + 1])
        offsets = whole.offsets[start : stop + 1]
        return Results(
            numbers=whole.numbers[start:stop],
            times=whole.times[start:stop],
            sizes=whole.sizes[start:stop],
            offsets=offsets - offsets[0],
            rows=whole.rows[offsets[0] : offsets[-1]],
            faults=[(fault.number, fault.reason) for fault in self._faults if fault.member == member],
        )


class BatchReader:
    """Reads a run's batches, keeping the last few, since the images of one batch are read one after another.

    The run's corrections are applied to the rows, unless they are asked for `as_stored`.
    """

    def __init__(self, folder: Path, as_stored: bool = False) -> None:
        self._folder = folder
        self._as_stored = as_stored
        self.log = CorrectionLog(folder)
        self._opened = functools.lru_cache(maxsize=16)(self._open)

    def _open(self, name: str) -> _OpenBatch:
        try:
            return _OpenBatch(read_batch(self._folder / name))
        except DamagedError as error:
            raise DamagedError(f"{error}. Give the command that made this run again, to redo that batch") from None

    def results(self, source: Source, first: int = 0, last: float = np.inf) -> Iterator[Results]:
        """The source's results, a batch at a time, from the batches that hold frames `first` to `last`."""
        entries = [] if self._as_stored else self.log.entries_of(source)
        corrections = [entry.correction for entry in entries]
        for name in source.batches:
            low, high = (0, 0) if source.still else map(int, name.rpartition("/")[2].split("-"))
            if high >= first and low <= last:
                stored = self._opened(name).results(source.key)
                yield corrected(stored, corrections, entries[0].layout) if entries else stored

    def frames(self, source: Source, numbers: Sequence[int]) -> dict[int, FrameResult]:
        """The results of those of the frames that have any."""
        wanted = set(numbers)
        batches = self.results(source, min(wanted), max(wanted)) if wanted else ()
        return {frame.number: frame for results in batches for frame in results if frame.number in wanted}
