"""The second stage of `detect --link`. One task takes a whole video, so how that was split does not matter."""

import functools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.io.frames import Decoded, read_frames
from chainsdask.linking import MEMORY, link_objects, link_parts
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.planning import index_in
from chainsdask.pipeline.references import NO_BOXES
from chainsdask.pipeline.search import Search
from chainsdask.records import FrameResult
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.runs import BatchReader, Source, batch_of


def linked(source: Source) -> Source:
    """The source, with the names that its batches have once they are linked."""
    return (
        source
        if source.still
        else source._replace(batches=["/linked/".join(name.rsplit("/", 1)) for name in source.batches])
    )


def carried(boxes: dict[int, np.ndarray], number: int) -> np.ndarray:
    """A frame's reference boxes, or if it has none, those of the nearest frame that has."""
    nearest = (boxes.get(number + way * gap, NO_BOXES) for gap in range(MEMORY + 1) for way in (-1, 1))
    return next((found for found in nearest if len(found)), NO_BOXES)


def _bridged(
    frames: Sequence[FrameResult], read: Callable[[list[int]], Iterator[Decoded]], model: Model, search: Search
) -> list[np.ndarray]:
    """Each frame's rows. Where the model found no reference, they are found again from the nearest frame's."""
    rows = {frame.number: frame.rows for frame in frames}
    found = {number: np.array([number]) for number, own in rows.items() if np.isfinite(own["x"]).any()}
    donors = {number: int(near[0]) for number in rows if number not in found and len(near := carried(found, number))}
    if donors:
        seen = read(sorted(set(donors.values())))
        boxes = {one.number: search.references(model, one.image) for one in seen if one.image is not None}
        for one in read(list(donors)):
            if one.image is not None:
                rows[one.number] = search.rows(model, one.image, boxes.get(donors[one.number], NO_BOXES))
    return list(rows.values())


def link_source(folder: Path, model_path: Path, source: Source, search: Search, finds_references: bool) -> int:
    """Store the linked batches, and return how many more rows they have than those that they were made from."""
    model, batches = Model(model_path), list(BatchReader(folder).results(source))
    frames = [frame for results in batches for frame in results]
    rows = [frame.rows for frame in frames]
    if finds_references:
        rows = _bridged(frames, functools.partial(read_frames, source.path, index_in(folder, source)), model, search)
    if model.finds == "parts":
        rows = link_parts(np.array([frame.number for frame in frames]), rows, len(model.names), model.header["several"])
    else:
        rows = link_objects(rows, model.threshold)
    home, remaining = folder / "sequences" / source.key / "linked", iter(rows)
    shutil.rmtree(home, ignore_errors=True)
    write_group(home)
    for name, results in zip(linked(source).batches, batches):
        own = [(0, frame._replace(rows=next(remaining))) for frame in results]
        write_bundle(folder / name, batch_of([source.key], own, [(0, *fault) for fault in results.faults]))
    return sum(map(len, rows)) - sum(len(frame.rows) for frame in frames)
