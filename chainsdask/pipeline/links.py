"""The second stage of `detect`: linking. One task takes a whole video, so how that was split does not matter."""

import dataclasses
import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.records import Results
from chainsdask.core.storable import Packed, Record, flatten, restore
from chainsdask.linking.encounters import LinkSummary
from chainsdask.linking.gallery import Likeness
from chainsdask.linking.looks import LOOK_BYTES, describe
from chainsdask.linking.naming import Cast
from chainsdask.linking.sightings import SeenFrame, boxes_in, poses_in, sightings_of
from chainsdask.linking.video import VideoLinker
from chainsdask.pipeline.batches import RunContext, require_same_code
from chainsdask.pipeline.bridging import bridged
from chainsdask.pipeline.model import Model, ModelHandle
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.sources import changed_during_run
from chainsdask.store.batches import BatchReader, Fault, StoredBatch, batch_of, read_batch, whole_batch
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.encounters import EncounterLog, stored_encounters
from chainsdask.store.folders import write_group
from chainsdask.store.keys import key_of
from chainsdask.store.sources import Source


@dataclasses.dataclass(frozen=True)
class Linking:
    """What the command says of a run's individuals."""

    count: int | None
    names: Sequence[str]
    has_given_boxes: bool

    def is_lone(self, model: Model) -> bool:
        """Whether a frame can never have more than one."""
        return model.finds == "parts" and not model.header.several and not self.has_given_boxes


class LinkedVideo(NamedTuple):
    """All that a task sends back."""

    more_rows: int
    """How many more rows the linked batches have than the plain ones."""
    encounters: int
    doubtful: int
    summary: LinkSummary


@dataclasses.dataclass(frozen=True, eq=False)
class BatchLooks(Record):
    looks: np.ndarray
    """(individuals, bytes) for those of each frame in turn."""


class LookKeeper:
    """Takes the individuals' looks while a batch's frames are decoded anyway."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._body = _likeness(model).body
        self._looks = [np.empty((0, LOOK_BYTES), np.uint8)]

    def add(self, image: np.ndarray, rows: np.ndarray) -> None:
        found = _individuals_in(rows, self._model)[..., 0]
        seen = sightings_of(found, np.zeros(len(found), int), self._model.finds != "parts")
        self._looks.append(describe(image, seen, self._body))

    def packed(self) -> Packed:
        return Packed.of(BatchLooks(np.concatenate(self._looks)))


def _likeness(model: Model) -> Likeness:
    return model.arrays.likeness.unpack(Likeness) if model.arrays.likeness else Likeness(None, None)


def _individuals_in(rows: np.ndarray, model: Model) -> np.ndarray:
    return poses_in(rows, len(model.names)) if model.finds == "parts" else boxes_in(rows, model.threshold)


def linked(source: Source) -> Source:
    """The source, with the names that its batches have once they are linked."""
    if source.still:
        return source
    return source._replace(batches=["/linked/".join(name.rsplit("/", 1)) for name in source.batches])


def _origin(folder: Path, source: Source, linking: Linking) -> str:
    return key_of([StoredBundle(folder / name).digest for name in source.batches], linking.names)


def stored_link(folder: Path, source: Source, linking: Linking) -> LinkedVideo | None:
    """None unless the linked batches are whole and up to date."""
    origin = _origin(folder, source, linking)
    encounters = stored_encounters(folder, source)
    if encounters is None:
        return None
    more_rows = 0
    for plain, name in zip(source.batches, linked(source).batches):
        batch = whole_batch(folder / name)
        if batch is None or batch.origin != origin:
            return None
        more_rows += batch.row_count - read_batch(folder / plain).row_count
    return LinkedVideo(more_rows, len(encounters.firsts), encounters.doubtful, encounters.summary)


def link_source(
    run: RunContext, model: ModelHandle, source: Source, search: Search, linking: Linking
) -> LinkedVideo | None:
    """Bring the linked batches up to date. None if the video has changed meanwhile."""
    require_same_code(run.code)
    if stored := stored_link(run.folder, source, linking):
        return stored
    home = run.folder / "sequences" / source.key / "linked"
    shutil.rmtree(home, ignore_errors=True)
    write_group(home)
    _link(run.folder, model.open(), source, search, linking)
    if changed_during_run(source):
        shutil.rmtree(home)
        return None
    return stored_link(run.folder, source, linking)


def _link(folder: Path, model: Model, source: Source, search: Search, linking: Linking) -> None:
    log = EncounterLog()
    linker = VideoLinker(_cast(model, linking), log.add)
    if linking.is_lone(model):
        frames: Iterable[SeenFrame] = _seen_frames(folder, source, model)
        if model.header.reference is not None:
            frames = bridged(frames, folder, source, model, search)
        linked_rows = linker.lone(frames)
    else:
        may_be_lone = model.finds == "parts" and not model.header.several and linking.count in (None, 1)
        linked_rows = linker.several(lambda: _seen_frames(folder, source, model), may_be_lone)
    origin = _origin(folder, source, linking)
    for plain, name in zip(source.batches, linked(source).batches):
        results = _results(folder, source, plain)
        linked_frames = [(0, frame._replace(rows=next(linked_rows))) for frame in results]
        batch = batch_of([source.key], linked_frames, [Fault(0, *fault) for fault in results.faults])
        write_bundle(folder / name, flatten(dataclasses.replace(batch, origin=origin)))
    log.write(folder, source, linker.summary)


def _cast(model: Model, linking: Linking) -> Cast:
    gallery = _likeness(model).gallery
    names = model.header.individuals
    gallery_names = [names[identity] for identity in gallery.identities] if gallery and names else []
    return Cast(model.finds != "parts", linking.count, linking.names, gallery, gallery_names)


def _results(folder: Path, source: Source, batch: str) -> Results:
    """With a reader of its own, so that no other batch is kept in memory."""
    return next(BatchReader(folder, as_stored=True).results(source._replace(batches=[batch])))


def _seen_frames(folder: Path, source: Source, model: Model) -> Iterator[SeenFrame]:
    for name in source.batches:
        frames = list(_results(folder, source, name))
        tables = [_individuals_in(frame.rows, model) for frame in frames]
        offsets = [0, *itertools.accumulate(map(len, tables))]
        state = restore(StoredBatch, StoredBundle(folder / name)).state
        looks = state.unpack(BatchLooks).looks if state else np.empty((offsets[-1], 0), np.uint8)
        for frame, table, (start, stop) in zip(frames, tables, itertools.pairwise(offsets)):
            width, height = frame.size
            yield SeenFrame(frame.number, width * height, table, looks[start:stop])
