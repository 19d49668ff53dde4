"""A run's log of corrections: RUN/corrections/log.jsonl, with a line of JSON for each, to which lines are only added.

A correction names each of its videos along with a fingerprint of the results that it was made on. It applies only while
the stored results have that fingerprint, since identities that are linked anew may be numbered otherwise.
"""

import contextlib
import datetime
import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from chainsdask.core.errors import DamagedError
from chainsdask.linking.corrections import Correction, RowLayout
from chainsdask.store.bundles import StoredBundle, refresh
from chainsdask.store.folders import write_group, write_json
from chainsdask.store.keys import key_of
from chainsdask.store.sources import Source
from chainsdask.store.waiting import lock_when_free

_FOLDER, _LOG = "corrections", "log.jsonl"
_IN_TABLE = ".corrections-in-table"
_RESULT_ARRAYS = ("frames", "offsets", "keys", "values")


class CorrectedVideo(msgspec.Struct, frozen=True):
    path: str
    key: str
    fingerprint: str


class _Line(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    time: str = msgspec.field(default_factory=lambda: datetime.datetime.now(datetime.UTC).isoformat("T", "seconds"))


class Entry(_Line, frozen=True, tag="correction"):
    correction: Correction
    videos: list[CorrectedVideo]
    layout: RowLayout


class Undo(_Line, frozen=True, tag="undo"):
    undone: str
    """The id of an entry."""


class _BatchBundle(StoredBundle):
    def checksums(self) -> list[int]:
        """Of its results alone. Its `digest` also changes with the code that made them."""
        return [self._manifest.arrays[name].crc32 for name in _RESULT_ARRAYS]


class CorrectionLog:
    """It is read again whenever it has changed, so a reader that stays open sees new corrections."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self.path = run / _FOLDER / _LOG
        self._version = (0, 0)
        self._lines: list[Entry | Undo] = []
        self._entries: list[Entry] = []
        self._fingerprints: dict[Path, str] = {}

    def entries(self) -> list[Entry]:
        """Those that have not been undone, oldest first."""
        self._catch_up()
        return self._entries

    def _catch_up(self) -> None:
        refresh(self.path)
        try:
            with self.path.open("rb") as file:
                status = os.fstat(file.fileno())
                version = (status.st_size, status.st_mtime_ns)
                if version == self._version:
                    return
                self._lines = list(self._decoded(file.read()))
        except FileNotFoundError:
            version = (0, 0)
            self._lines = []
        undone = {line.undone for line in self._lines if isinstance(line, Undo)}
        self._entries = [line for line in self._lines if isinstance(line, Entry) and line.id not in undone]
        self._version = version

    def _decoded(self, text: bytes) -> Iterator[Entry | Undo]:
        # What follows the last line break is still being written, or was cut short, and so was never reported done.
        for number, written in enumerate(text.split(b"\n")[:-1], 1):
            if not written.strip():
                continue
            try:
                yield msgspec.convert(json.loads(written), Entry | Undo)
            except (ValueError, msgspec.ValidationError) as error:
                raise DamagedError(f"{self.path}, line {number}: damaged ({error}); mend or remove that line") from None

    def video(self, source: Source) -> CorrectedVideo:
        """How an entry names the source, with its results as they are stored."""
        home = (self._run / source.batches[0]).parent  # A task may have been given only some of the batches.
        if home not in self._fingerprints:
            refresh(home)
            batches = sorted(home.glob("[0-9]*-[0-9]*"))
            self._fingerprints[home] = key_of([_BatchBundle(path).checksums() for path in batches])
        return CorrectedVideo(source.path, source.key, self._fingerprints[home])

    def entries_of(self, source: Source) -> list[Entry]:
        """Those that apply to the source's stored results."""
        if source.still or not source.batches:
            return []
        return [entry for entry in self.entries() if any(self.is_current(video, source) for video in entry.videos)]

    def corrections_of(self, source: Source) -> list[Correction]:
        return [entry.correction for entry in self.entries_of(source)]

    def entries_naming(self, sources: Sequence[Source] | None) -> list[Entry]:
        """Those of any of the sources, or with None of the whole run, whether they apply or are set aside."""
        if sources is None:
            return self.entries()
        names = {name for source in sources for name in (source.key, source.path)}
        return [entry for entry in self.entries() if any({video.key, video.path} & names for video in entry.videos)]

    def is_current(self, video: CorrectedVideo, source: Source) -> bool:
        """Whether it is that source, and has the same results still."""
        return is_source(video, source) and video.fingerprint == self.video(source).fingerprint

    @contextlib.contextmanager
    def appending(self) -> Iterator[Callable[[Entry | Undo], None]]:
        """A function that adds a line. Other writers wait until the block ends, so what it reads stays true."""
        folder = self.path.parent
        if not (folder / "zarr.json").exists():
            write_group(folder)
        with lock_when_free(folder):
            yield self._append

    def _append(self, line: Entry | Undo) -> None:
        with self.path.open("ab+") as file:
            file.seek(0)
            text = file.read()
            if text and not text.endswith(b"\n"):
                file.truncate(text.rfind(b"\n") + 1)
            # Python's own encoder can write a file name that is not UTF-8.
            file.write(json.dumps(msgspec.to_builtins(line)).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def state(self) -> str:
        """Text that changes with each line of the log. Empty while it has none."""
        self._catch_up()
        return key_of([line.id for line in self._lines]) if self._lines else ""

    def record_table(self, state: str) -> None:
        """Note the `state` that the log had when detections.csv was made."""
        if state:
            write_json(self._run / _IN_TABLE, state)
        else:
            (self._run / _IN_TABLE).unlink(missing_ok=True)

    def is_in_table(self) -> bool:
        refresh(self._run / _IN_TABLE)
        try:
            return json.loads((self._run / _IN_TABLE).read_bytes()) == self.state()
        except FileNotFoundError:
            return not self.state()

    def set_aside(self, sources: Sequence[Source]) -> dict[str, int]:
        """For each corrected video that has other results among these sources, or none: how many corrections it had."""
        videos = [source for source in sources if not source.still and source.batches]
        named = {source.path: source for source in videos} | {source.key: source for source in videos}
        counts: dict[str, int] = {}
        for video in (video for entry in self.entries() for video in entry.videos):
            source = named.get(video.key) or named.get(video.path)
            if source is None or not self.is_current(video, source):
                path = source.path if source else video.path
                counts[path] = counts.get(path, 0) + 1
        return counts


def is_source(video: CorrectedVideo, source: Source) -> bool:
    """A source keeps its key when its project moves, and its path when it is detected anew."""
    return video.key == source.key or video.path == source.path
