"""A run on disk.

RUN/zarr.json                        the model and settings that made it
RUN/sources/zarr.json                each source, in order, with the names of its batches
RUN/sequences/<key>/index/           a bundle: a video's or a stack's frames
RUN/sequences/<key>/<first>-<last>/  a bundle: the results of those frames
RUN/stills/<name>/                   a bundle: the results of some still images

A source's key changes when the source, its references or its wanted frames do, so stale results are never found.
"""

import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.errors import DamagedError, UsageError
from chainsdask.core.method import Bundle
from chainsdask.core.records import DETECTION, KEYS, VALUES, FrameResult, Results
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import read_header, write_group


class Source(NamedTuple):
    """An input. `frames` is how many of its frames the run covers, and `fault` what is wrong with it as a whole."""

    path: str
    key: str
    batches: Sequence[str] = ()
    frames: int = 1
    fault: str = ""
    still: bool = True

    @property
    def recording(self) -> str:
        """The video, or a still image's folder."""
        return os.path.dirname(self.path) if self.still else self.path

    def caption(self, number: int) -> str:
        return os.path.basename(self.path) + ("" if self.still else f", frame {number}")


def key_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def batch_of(
    keys: Sequence[str], frames: Sequence[tuple[int, FrameResult]], faults: Sequence[tuple[int, int, str]]
) -> Bundle:
    """The bundle for frames and faults, each led by its source's position in `keys`."""
    rows = np.concatenate([np.empty(0, DETECTION), *(frame.rows for _, frame in frames)])
    return {
        "sources": list(keys),
        "faults": list(faults),
        "frames": np.array([(member, frame.number, *frame.size) for member, frame in frames], np.int32).reshape(-1, 4),
        "times": np.array([frame.time for _, frame in frames], float),
        "offsets": np.cumsum([0, *(len(frame.rows) for _, frame in frames)]),
        "keys": np.column_stack([rows[name] for name in KEYS]),
        "values": np.column_stack([rows[name] for name in VALUES]),
    }


class BatchReader:
    """Reads a run's batches, keeping the last few, since the images of one batch are read one after another."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._opened = folder, functools.lru_cache(maxsize=16)(self._open)

    def _open(self, name: str) -> dict[str, Any]:
        try:
            batch = dict(StoredBundle(self._folder / name).verify())
        except DamagedError as error:
            raise DamagedError(f"{error}. Give the command that made this run again, to redo that batch") from None
        rows = np.empty(len(batch["keys"]), DETECTION)
        for column, values in zip(KEYS + VALUES, [*batch["keys"].T, *batch["values"].T]):
            rows[column] = values
        return batch | {"rows": rows}

    def results(self, source: Source, first: int = 0, last: float = np.inf) -> Iterator[Results]:
        """The source's results, a batch at a time, from the batches that hold frames `first` to `last`."""
        for name in source.batches:
            low, high = (0, 0) if source.still else map(int, name.rpartition("/")[2].split("-"))
            if high < first or low > last:
                continue
            batch = self._opened(name)
            member = batch["sources"].index(source.key)
            start, stop = np.searchsorted(batch["frames"][:, 0], [member, member + 1])
            frames, offsets = batch["frames"][start:stop], batch["offsets"][start : stop + 1]
            faults = [(number, fault) for owner, number, fault in batch["faults"] if owner == member]
            rows = batch["rows"][offsets[0] : offsets[-1]]
            yield Results(frames[:, 1], batch["times"][start:stop], frames[:, 2:], offsets - offsets[0], rows, faults)

    def frames(self, source: Source, numbers: Sequence[int]) -> dict[int, FrameResult]:
        """The results of those of the frames that have any."""
        wanted = set(numbers)
        batches = self.results(source, min(wanted), max(wanted)) if wanted else ()
        return {frame.number: frame for results in batches for frame in results if frame.number in wanted}


class StoredRun:
    """A run's header and its list of sources."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.header = folder, read_header(folder, "run")
        self.reader = BatchReader(folder)

    @functools.cached_property
    def _listing(self) -> dict[str, Any]:
        try:
            return json.loads((self.folder / "sources" / "zarr.json").read_bytes())["attributes"]
        except (FileNotFoundError, ValueError):
            return {"sources": [], "finished": False}

    @functools.cached_property
    def sources(self) -> list[Source]:
        return [Source(*entry) for entry in self._listing["sources"]]

    @property
    def finished(self) -> bool:
        return self._listing["finished"]

    @property
    def names(self) -> list[str]:
        return self.header["names"]

    @property
    def has_identities(self) -> bool:
        return self.header["finds"] == "tracks" or self.header["identity"]["linking"]

    def is_done(self, source: Source) -> bool:
        return self.finished or all((self.folder / name).is_dir() for name in source.batches)

    def done_sources(self, pattern: str | None = None) -> list[Source]:
        """The finished sources whose path or file name matches the glob `pattern`."""
        chosen = [source for source in self.sources if pattern is None or _matches(source.path, pattern)]
        if not chosen:
            raise UsageError(
                f"{self.folder}: no source matches {pattern!r}" if self.sources else f"{self.folder}: no results yet"
            )
        if not (done := [source for source in chosen if self.is_done(source)]):
            raise UsageError(f"{self.folder}: no such source is finished yet")
        return done

    def require_finished(self) -> "StoredRun":
        if not self.finished:
            raise UsageError(
                f"{self.folder}: the run has not finished; wait for it, or give its command again to resume it"
            )
        return self


def _matches(path: str, pattern: str) -> bool:
    return (
        path == pattern
        or fnmatch(path, pattern)
        or fnmatch(path, f"*{os.sep}{pattern}")
        or path == os.path.realpath(pattern)
    )


def write_sources(folder: Path, sources: Sequence[Source], finished: bool) -> None:
    write_group(folder / "sources", {"sources": sources, "finished": finished})
