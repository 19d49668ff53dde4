"""In a linked video, a frame with no reference takes that of the nearest frame that has one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from chainsdask.io.frames import read_frames
from chainsdask.linking.sightings import SeenFrame, poses_in
from chainsdask.linking.windows import window_length, windows
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import NO_BOXES
from chainsdask.pipeline.search import Search
from chainsdask.store.runs import read_index
from chainsdask.store.sources import Source

REACH = 30
"""The frames across which a reference is carried. More bridges longer gaps, and searches stale places more often."""


def _nearby(number: int) -> Iterator[int]:
    """The frame, and then those within reach, nearest first."""
    return (number + way * gap for gap in range(REACH + 1) for way in (-1, 1))


def carried(boxes: dict[int, np.ndarray], number: int) -> np.ndarray:
    """A frame's given boxes, or if it has none, those of the nearest frame that has."""
    return next((boxes[near] for near in _nearby(number) if len(boxes.get(near, NO_BOXES))), NO_BOXES)


def bridged(
    frames: Iterable[SeenFrame], folder: Path, source: Source, model: Model, search: Search
) -> Iterator[SeenFrame]:
    """For a lone subject whose reference the model finds. Only frames with none, and their donors, are decoded."""
    index = read_index(folder, source)

    def images(numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        decoded = read_frames(source.path, index, sorted(set(numbers)))
        return ((one.number, one.image) for one in decoded if one.image is not None)

    for with_margins, middle in windows(frames, window_length(1), REACH, REACH):
        own = {frame.number: frame for frame in with_margins[middle]}
        found = {frame.number for frame in with_margins if len(frame.table)}
        donors = {}
        for number in own.keys() - found:
            if (donor := next((near for near in _nearby(number) if near in found), None)) is not None:
                donors[number] = donor
        references = {number: search.references(model, image) for number, image in images(donors.values())}
        for number, image in images(donors):
            rows = search.rows(model, image, references.get(donors[number], NO_BOXES))
            own[number] = own[number]._replace(table=poses_in(rows, len(model.names)))
        yield from own.values()
