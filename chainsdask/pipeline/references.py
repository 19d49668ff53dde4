"""Reference boxes that the user gives: in a label file, or as the detections of an object run."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import boxes_of
from chainsdask.io.labels import read_labels
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.sources import changed_since_run
from chainsdask.store.batches import BatchReader
from chainsdask.store.keys import key_of
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

NO_BOXES = np.zeros((0, 4))
Fetch = Callable[[], dict[int, np.ndarray]]
"""Travels with a task, and there gives each frame's (n, 4) boxes."""
_SMALLEST = 2.0


class FileBoxes:
    def __init__(self, path: Path) -> None:
        self._boxes: dict[str, dict[int, list[tuple[float, ...]]]] = {}
        for frame, instances in read_labels([path]).frames.items():
            boxes = [one.box for one in instances if one.box and min(one.box[2:]) >= _SMALLEST and not one.crowd]
            self._boxes.setdefault(frame.source, {})[frame.number] = list(boxes)
        if not any(boxes for frames in self._boxes.values() for boxes in frames.values()):
            raise UsageError(f"{path}: it has no boxes to use as references")

    def __contains__(self, source: str) -> bool:
        return source in self._boxes

    def key(self, source: str) -> str:
        """Text that changes when the source's boxes do."""
        return key_of(self._boxes.get(source))

    def fetcher(self, source: str, numbers: Sequence[int]) -> Fetch:
        frames = self._boxes.get(source, {})
        return {number: np.reshape(frames[number], (-1, 4)) for number in numbers if number in frames}.copy


class RunBoxes:
    """The whole objects above the suggested threshold."""

    def __init__(self, path: Path, inputs: Sequence[str]) -> None:
        self._run = StoredRun(path.absolute()).require_finished()
        if self._run.header.finds == "parts":
            raise UsageError(f"{path}: this run found parts, and references must be boxes")
        self._sources = {source.path: source for source in self._run.sources}
        for source in (self._sources[one] for one in inputs if one in self):
            if changed_since_run(source):
                raise UsageError(f"{path}: {source.path} has changed since this run, so its boxes are of another file")

    def __contains__(self, source: str) -> bool:
        return source in self._sources

    def key(self, source: str) -> str:
        if source not in self:
            return key_of(self._run.header.identity, None)
        stored = self._sources[source]
        corrections = [repr(entry.correction) for entry in self._run.reader.log.entries_of(stored)]
        return key_of(self._run.header.identity, stored.key, *corrections)

    def fetcher(self, source: str, numbers: Sequence[int]) -> Fetch:
        if source not in self:
            return dict
        header = self._run.header
        return _FromRun(self._run.folder, self._sources[source], numbers, header.threshold, len(header.subject_names))


@dataclasses.dataclass(frozen=True)
class _FromRun:
    folder: Path
    source: Source
    numbers: Sequence[int]
    threshold: float
    class_count: int
    """Any further labels are those of objects' part boxes."""

    def __call__(self) -> dict[int, np.ndarray]:
        boxes = {}
        for number, frame in BatchReader(self.folder).frames(self.source, self.numbers).items():
            is_sure_object = (frame.rows["score"] >= self.threshold) & (frame.rows["label"] < self.class_count)
            boxes[number] = boxes_of(frame.rows[is_sure_object])
        return boxes


Boxes = FileBoxes | RunBoxes


def open_boxes(path: StrPath, sources: Sequence[str]) -> Boxes:
    boxes = RunBoxes(Path(path), sources) if Path(path, "zarr.json").is_file() else FileBoxes(Path(path))
    if not any(source in boxes for source in sources):
        raise UsageError(
            f"{path}: it names none of the inputs, such as {sources[0]}; its paths count from its own folder"
        )
    return boxes
