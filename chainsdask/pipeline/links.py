"""The second stage of `detect --link`. One task takes a whole video, so how that was split does not matter."""

import functools
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from chainsdask.io.frames import Decoded, read_frames
from chainsdask.linking.video import MEMORY, link_objects, link_parts, stretches
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.planning import index_in
from chainsdask.pipeline.references import NO_BOXES
from chainsdask.pipeline.search import Search
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.runs import BatchReader, Source, batch_of, key_of


def linked(source: Source) -> Source:
    """The source, with the names that its batches have once they are linked."""
    if source.still:
        return source
    return source._replace(batches=["/linked/".join(name.rsplit("/", 1)) for name in source.batches])


def carried(boxes: dict[int, np.ndarray], number: int) -> np.ndarray:
    """A frame's reference boxes, or if it has none, those of the nearest frame that has."""
    nearest = (boxes.get(number + way * gap, NO_BOXES) for gap in range(MEMORY + 1) for way in (-1, 1))
    return next((found for found in nearest if len(found)), NO_BOXES)


def _bridged(
    frames: Iterable[tuple[int, np.ndarray]],
    read: Callable[[list[int]], Iterator[Decoded]],
    model: Model,
    search: Search,
) -> Iterator[tuple[int, np.ndarray]]:
    """The numbered rows. Where the model found no reference, they are found again from the nearest frame's."""
    for held, own in stretches(frames):
        rows = dict(held[own])
        found = {number: np.array([number]) for number, plain in held if np.isfinite(plain["x"]).any()}
        nearest = {number: carried(found, number) for number in rows if number not in found}
        if donors := {number: int(near[0]) for number, near in nearest.items() if len(near)}:
            seen = read(sorted(set(donors.values())))
            boxes = {one.number: search.references(model, one.image) for one in seen if one.image is not None}
            for one in read(list(donors)):
                if one.image is not None:
                    rows[one.number] = search.rows(model, one.image, boxes.get(donors[one.number], NO_BOXES))
        yield from rows.items()


def link_source(folder: Path, model_path: Path, source: Source, search: Search, finds_references: bool) -> int:
    """Bring the linked batches up to date, and return how many more rows they have than the plain ones."""
    plain, final = ([StoredBundle(folder / name) for name in own.batches] for own in (source, linked(source)))
    origin = key_of([batch.digest for batch in plain])
    if not all(batch.is_whole() and batch["origin"] == origin for batch in final):
        _link(folder, Model(model_path), source, search, finds_references, origin)
    return sum(int(StoredBundle(new.path)["offsets"][-1] - old["offsets"][-1]) for new, old in zip(final, plain))


def _link(folder: Path, model: Model, source: Source, search: Search, finds_references: bool, origin: str) -> None:
    reader, home = BatchReader(folder), folder / "sequences" / source.key / "linked"
    frames: Iterable[tuple[int, np.ndarray]] = (
        (frame.number, frame.rows) for results in reader.results(source) for frame in results
    )
    if finds_references:
        frames = _bridged(frames, functools.partial(read_frames, source.path, index_in(folder, source)), model, search)
    if model.finds == "parts":
        rows = link_parts(frames, len(model.names), model.header["several"])
    else:
        rows = link_objects((own for _, own in frames), model.threshold)
    shutil.rmtree(home, ignore_errors=True)
    write_group(home)
    for name, results in zip(linked(source).batches, reader.results(source)):
        own = [(0, frame._replace(rows=next(rows))) for frame in results]
        faults = [(0, *fault) for fault in results.faults]
        write_bundle(folder / name, {**batch_of([source.key], own, faults), "origin": origin})
