"""The second stage of `detect --link`. One task takes a whole video, so how that was split does not matter."""

import dataclasses
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from chainsdask.core.storable import flatten
from chainsdask.io.frames import read_frames
from chainsdask.linking.video import MEMORY, link_objects, link_parts, stretches
from chainsdask.pipeline.batches import Outcome, RunContext, require_same_code
from chainsdask.pipeline.model import Model, ModelHandle
from chainsdask.pipeline.references import NO_BOXES
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.sources import changed_during_run
from chainsdask.store.batches import BatchReader, Fault, batch_of, read_batch, whole_batch
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.keys import key_of
from chainsdask.store.runs import read_index
from chainsdask.store.sources import Source

_NumberedRows = Iterable[tuple[int, np.ndarray]]


def linked(source: Source) -> Source:
    """The source, with the names that its batches have once they are linked."""
    if source.still:
        return source
    return source._replace(batches=["/linked/".join(name.rsplit("/", 1)) for name in source.batches])


def _nearby(number: int) -> Iterator[int]:
    """The frame, and then those within the linker's memory, nearest first."""
    return (number + way * gap for gap in range(MEMORY + 1) for way in (-1, 1))


def carried(boxes: dict[int, np.ndarray], number: int) -> np.ndarray:
    """A frame's reference boxes, or if it has none, those of the nearest frame that has."""
    return next((boxes[near] for near in _nearby(number) if len(boxes.get(near, NO_BOXES))), NO_BOXES)


def link_source(run: RunContext, model: ModelHandle, source: Source, search: Search, finds_references: bool) -> Outcome:
    """Bring the linked batches up to date. The outcome's rows are how many more they have than the plain ones."""
    require_same_code(run.code)
    plain = [run.folder / name for name in source.batches]
    final = [run.folder / name for name in linked(source).batches]
    origin = key_of([StoredBundle(path).digest for path in plain])
    if not all(batch and batch.origin == origin for batch in map(whole_batch, final)):
        _link(run.folder, model.open(), source, search, finds_references, origin)
        if changed_during_run(source):
            shutil.rmtree(final[0].parent)
            return Outcome(changed=True)
    return Outcome(sum(read_batch(new).row_count - read_batch(old).row_count for new, old in zip(final, plain)))


def _link(folder: Path, model: Model, source: Source, search: Search, finds_references: bool, origin: str) -> None:
    reader = BatchReader(folder)
    frames: _NumberedRows = ((frame.number, frame.rows) for results in reader.results(source) for frame in results)
    if finds_references:
        frames = _bridged(frames, folder, source, model, search)
    if model.finds == "parts":
        linked_rows = link_parts(frames, len(model.names), model.header.several)
    else:
        linked_rows = link_objects((rows for _, rows in frames), model.threshold)
    home = folder / "sequences" / source.key / "linked"
    shutil.rmtree(home, ignore_errors=True)
    write_group(home)
    for name, results in zip(linked(source).batches, reader.results(source)):
        linked_frames = [(0, frame._replace(rows=next(linked_rows))) for frame in results]
        batch = batch_of([source.key], linked_frames, [Fault(0, *fault) for fault in results.faults])
        write_bundle(folder / name, flatten(dataclasses.replace(batch, origin=origin)))


def _bridged(frames: _NumberedRows, folder: Path, source: Source, model: Model, search: Search) -> _NumberedRows:
    """Where the model found no reference, the rows are found again from the nearest frame's."""
    index = read_index(folder, source)

    def images(numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        decoded = read_frames(source.path, index, sorted(set(numbers)))
        return ((one.number, one.image) for one in decoded if one.image is not None)

    for with_margins, middle in stretches(frames):
        rows = dict(with_margins[middle])
        found = {number for number, plain in with_margins if np.isfinite(plain["x"]).any()}
        donors = {}
        for number in rows.keys() - found:
            if (donor := next((near for near in _nearby(number) if near in found), None)) is not None:
                donors[number] = donor
        references = {number: search.references(model, image) for number, image in images(donors.values())}
        for number, image in images(donors):
            rows[number] = search.rows(model, image, references.get(donors[number], NO_BOXES))
        yield from rows.items()
