"""A run on disk.

RUN/zarr.json                        the model and settings that made it
RUN/sources/zarr.json                each source, in order, with the names of its batches
RUN/sequences/<key>/index/           a bundle: a video's or a stack's frames
RUN/sequences/<key>/<first>-<last>/  a bundle: the results of those frames
RUN/sequences/<key>/linked/          the same batches once they are linked, and the video's encounters
RUN/stills/<name>/                   a bundle: the results of some still images
RUN/corrections/log.jsonl            a person's corrections, which are applied as the results are read
"""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.core.storable import Packed
from chainsdask.io.frames import STILL, FrameIndex
from chainsdask.io.tables import Naming
from chainsdask.store import format1
from chainsdask.store.batches import BatchReader
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import read_header, typed, write_group, write_json
from chainsdask.store.headers import RunHeader
from chainsdask.store.sources import Listing, Source, relocated, relocated_sources

TABLE, FAILURES = "detections.csv", "failures.csv"
_EVALUATION = "evaluation.json"


class StoredRun:
    """A run's header and its list of sources."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = typed(format1.run_header(read_header(folder, "run")), RunHeader, folder)
        self.reader = BatchReader(folder)

    @functools.cached_property
    def listing(self) -> Listing:
        """With the paths as they were when the run was made."""
        return read_listing(self.folder)

    @functools.cached_property
    def sources(self) -> list[Source]:
        """With the paths as they are today."""
        return relocated_sources(self.listing, self.folder)

    @property
    def finished(self) -> bool:
        return self.listing.finished

    @property
    def unfamiliar(self) -> dict[str, float]:
        return {self.locate(recording): score for recording, score in self.listing.unfamiliar.items()}

    @property
    def names(self) -> list[str]:
        return self.header.names

    def locate(self, path: str) -> str:
        """Where a file that the header names is today."""
        return relocated(path, self.listing.home, self.folder)

    def input_files(self) -> list[str]:
        """All that a command which reads this run must leave as it is."""
        named = [*self.header.inputs, *filter(None, [self.header.reference])]
        tables = [str(self.folder / name) for name in (TABLE, FAILURES)]
        log = str(self.reader.log.path)
        return [*(source.path for source in self.sources), *map(self.locate, named), *tables, log]

    def save_evaluation(self, labels: Sequence[Path], figures: Mapping[str, Any]) -> None:
        paths = [str(path.absolute()) for path in labels]
        write_json(self.folder / _EVALUATION, {"labels": paths, "home": os.path.realpath(self.folder), **figures})

    def last_labels(self) -> list[Path]:
        """The labels that the run was last evaluated against, if they are still there."""
        if not (self.folder / _EVALUATION).exists():
            return []
        saved = json.loads((self.folder / _EVALUATION).read_bytes())
        home = saved.get("home", self.listing.home)
        paths = [Path(relocated(path, home, self.folder)) for path in saved["labels"]]
        return paths if all(path.exists() for path in paths) else []

    def has_identities(self, source: Source) -> bool:
        return self.header.follows_videos and not source.still

    def is_done(self, source: Source) -> bool:
        return self.finished or all((self.folder / name).is_dir() for name in source.batches)

    def done_sources(self, pattern: str | None = None) -> list[Source]:
        """The finished sources whose path or file name matches the glob `pattern`."""
        if not self.sources:
            raise UsageError(f"{self.folder}: no results yet")
        done = [source for source in matching(self.sources, pattern, self.folder) if self.is_done(source)]
        if not done:
            raise UsageError(f"{self.folder}: no such source is finished yet")
        return done

    def require_finished(self) -> "StoredRun":
        if not self.finished:
            raise UsageError(
                f"{self.folder}: the run has not finished; wait for it, or give its command again to resume it"
            )
        return self


def naming_of(header: RunHeader, sources: Sequence[Source]) -> Naming:
    """What the numbers in these sources' rows stand for."""
    if not header.follows_videos:
        return Naming(header.names)
    return Naming(header.names, header.individuals, {source.path for source in sources if not source.still})


def matching(sources: Sequence[Source], pattern: str | None, run: Path) -> list[Source]:
    if pattern is None:
        return list(sources)
    paths = {pattern, os.path.realpath(pattern)}
    globs = [pattern, f"*{os.sep}{pattern}"]
    chosen = [one for one in sources if one.path in paths or any(fnmatch(one.path, glob) for glob in globs)]
    if not chosen:
        raise UsageError(f"{run}: no source matches {pattern!r}")
    return chosen


def read_index(folder: Path, source: Source) -> FrameIndex:
    """What `read_frames` needs for a source of a planned run."""
    if source.still:
        return STILL
    stored = StoredBundle(folder / "sequences" / source.key / "index").verify()
    return Packed(format1.frame_index(stored, source.path)).unpack(FrameIndex)


def read_listing(folder: Path) -> Listing:
    try:
        attributes = json.loads((folder / "sources" / "zarr.json").read_bytes())["attributes"]
    except (FileNotFoundError, ValueError):
        return Listing()
    return typed(format1.listing(attributes, folder), Listing, folder)


def write_listing(
    folder: Path, sources: Sequence[Source], code: str, finished: bool, unfamiliar: Mapping[str, float] | None = None
) -> None:
    listing = Listing(list(sources), finished, code, os.path.realpath(folder), dict(unfamiliar or {}))
    write_group(folder / "sources", msgspec.structs.asdict(listing))
