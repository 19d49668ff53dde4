"""The second stage of `detect --link`. One task takes a whole video, so how that was split does not matter."""

import shutil
from pathlib import Path

import numpy as np

from chainsdask.linking import MEMORY, link_objects, link_parts
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import NO_BOXES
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


def link_source(folder: Path, model_path: Path, source: Source) -> int:
    """Store the linked batches, and return how many more rows they have than those that they were made from."""
    model, batches = Model(model_path), list(BatchReader(folder).results(source))
    frames = [frame for results in batches for frame in results]
    rows = [frame.rows for frame in frames]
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
