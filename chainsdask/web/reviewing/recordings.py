"""A run as the page sees it: recordings, each with the results that it has so far."""

import dataclasses
import functools
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame, Results
from chainsdask.io.frames import STILL, FrameIndex
from chainsdask.io.labelling.saving import version_of
from chainsdask.io.stamps import MISSING, size_in, stamp_of
from chainsdask.linking.corrections import Correction
from chainsdask.pipeline.frames import index_in
from chainsdask.store.batches import BatchReader
from chainsdask.store.bundles import refresh
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source
from chainsdask.web.pictures import frame_index


@dataclasses.dataclass(eq=False)
class Recording:
    """A video, or a folder's still images. A position is a frame's number, or an image's place in the folder."""

    run: StoredRun
    name: str
    sources: Sequence[Source]
    _is_done: bool = False

    @property
    def path(self) -> str:
        return self.sources[0].recording

    @property
    def video(self) -> Source | None:
        return None if self.sources[0].still else self.sources[0]

    @property
    def is_done(self) -> bool:
        self._is_done = self._is_done or all(map(self.run.is_done, self.sources))
        return self._is_done

    @property
    def has_identities(self) -> bool:
        return self.run.has_identities(self.sources[0]) and self.is_done

    @functools.cached_property
    def span(self) -> range:
        """The positions from the first that the run covers to the last."""
        if not self.video:
            return range(len(self.sources))
        names = self.video.batches
        return range(frames_of(names[0]).start, frames_of(names[-1]).stop) if names else range(0)

    @property
    def stride(self) -> int:
        """The usual step between the positions that have results."""
        frames = sum(source.frames for source in self.sources)
        return max(round((len(self.span) - 1) / max(frames - 1, 1)), 1)

    @functools.cached_property
    def _unlinked_reader(self) -> BatchReader:
        return BatchReader(self.run.folder, as_stored=True)

    def index(self) -> FrameIndex:
        return _index_of(self.run, self.video._replace(batches=())) if self.video else STILL

    def corrections(self) -> list[Correction]:
        return self.run.reader.log.corrections_of(self.video) if self.video and self.has_identities else []

    def frame_at(self, position: int) -> tuple[Source, int]:
        if position not in self.span:
            raise UsageError(f"{self.name}: the run does not reach frame {position}")
        return (self.video, position) if self.video else (self.sources[position], 0)

    def unchanged_frame(self, position: int) -> Frame:
        source, number = self.frame_at(position)
        stamp = stamp_of(source.path)
        if stamp == MISSING:
            raise UsageError(f"{source.path}: it is not there any more; put it back to see its frames")
        # A copy has another time of change, and reading a long video through to be sure would hold up the page.
        if source.stamp and size_in(stamp) != size_in(source.stamp):
            raise UsageError(f"{source.path}: it has changed since the run, so the results are not of this file")
        return Frame(source.path, number)

    def batch_spans(self) -> list[range]:
        """The positions in each batch that has results."""
        if self.video:
            return [frames_of(name) for name in self._stored_video(self.video).batches]
        batches = itertools.groupby(self.span, lambda position: tuple(self.sources[position].batches))
        stretches = [list(positions) for _, positions in batches]
        return [range(some[0], some[-1] + 1) for some in stretches if self.run.is_done(self.sources[some[0]])]

    def results(self, positions: range) -> Iterator[Results]:
        """Those at the positions, and perhaps others near them. Their `numbers` are positions."""
        if self.video:
            reader = self.run.reader if self.is_done else self._unlinked_reader
            yield from reader.results(self._stored_video(self.video), positions.start, positions.stop - 1)
            return
        for position in self.span[max(positions.start, 0) : max(positions.stop, 0)]:
            if self.run.is_done(self.sources[position]):
                for results in self.run.reader.results(self.sources[position]):
                    yield dataclasses.replace(results, numbers=np.full(len(results.numbers), position))

    def _stored_video(self, video: Source) -> Source:
        """Until a video is finished and linked, the batches that are there stand in."""
        if self.is_done:
            return video
        home = self.run.folder / "sequences" / video.key
        refresh(home)
        names = [path.relative_to(self.run.folder).as_posix() for path in home.glob("[0-9]*-[0-9]*")]
        return video._replace(batches=sorted(names, key=lambda name: frames_of(name).start))


class Recordings:
    """It follows a run that goes on, or that is given more inputs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._versions: object = None
        self._by_name: dict[str, Recording] = {}
        self.run = StoredRun(folder)

    def all(self) -> dict[str, Recording]:
        with self._lock:
            versions = [version_of(self._folder / name) for name in ("zarr.json", "sources/zarr.json")]
            if versions != self._versions:
                self.run = StoredRun(self._folder)
                self._by_name = _recordings_of(self.run)
                self._versions = versions
            return self._by_name

    def named(self, name: str) -> Recording:
        """Refuses all but the run's own."""
        if name not in (recordings := self.all()):
            raise UsageError(f"{name}: the run has no such recording")
        return recordings[name]


def frames_of(batch: str) -> range:
    first, last = batch.rpartition("/")[2].split("-")
    return range(int(first), int(last) + 1)


def _recordings_of(run: StoredRun) -> dict[str, Recording]:
    groups: dict[str, list[Source]] = {}
    for source in run.sources:
        groups.setdefault(source.recording + os.sep if source.still else source.path, []).append(source)
    home = os.path.commonpath([os.path.dirname(path.rstrip(os.sep)) or os.sep for path in groups]) if groups else ""
    names = {path: path.removeprefix(home).lstrip(os.sep) for path in groups}
    return {names[path]: Recording(run, names[path], sources) for path, sources in groups.items()}


@functools.lru_cache(maxsize=4)
def _index_of(run: StoredRun, video: Source) -> FrameIndex:
    is_stored = (run.folder / "sequences" / video.key / "index").is_dir()
    return index_in(run, video) if is_stored else frame_index(video.path)
