"""The task at the heart of a run: decode a batch's frames, work on each, and store the results."""

import contextlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.method import Bundle
from chainsdask.core.records import FrameResult
from chainsdask.io.frames import read_frames
from chainsdask.pipeline.planning import Batch, index_in
from chainsdask.pipeline.progress import LATEST, Progress
from chainsdask.report.drawing import draw_rows, encoded
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import replacing
from chainsdask.store.runs import batch_of

_LATEST_PICTURES = 6
_PICTURE_WIDTH = 400


class Outcome(NamedTuple):
    """All that a task sends back."""

    rows: int
    faults: Sequence[tuple[int, int, str]]


def work_through(
    folder: Path,
    batch: Batch,
    names: Sequence[str],
    threshold: float,
    find: Callable[[int, int, np.ndarray], np.ndarray],
    state: Callable[[], Bundle] = dict,
) -> Outcome:
    """Store the rows `find(source's position, frame number, image)` of each frame, and the `state()` at the end."""
    frames, faults, last = [], [], None
    for member, source in enumerate(batch.sources):
        for decoded in read_frames(source.path, index_in(folder, source), batch.numbers):
            if decoded.image is None:
                faults.append((member, decoded.number, decoded.fault))
                continue
            height, width, _ = decoded.image.shape
            rows = find(member, decoded.number, decoded.image)
            frames.append((member, FrameResult(decoded.number, decoded.time, (width, height), rows)))
            last = decoded.image, rows, source.caption(decoded.number)
    write_bundle(folder / batch.name, {**batch_of([source.key for source in batch.sources], frames, faults), **state()})
    if last is not None:
        image, rows, caption = last
        slot = zlib.crc32(batch.name.encode()) % _LATEST_PICTURES
        with contextlib.suppress(OSError), replacing(folder / LATEST / f"{slot}.jpg") as draft:
            draft.write_bytes(encoded(draw_rows(image, rows, names, threshold, caption, _PICTURE_WIDTH)))
    return Outcome(sum(len(frame.rows) for _, frame in frames), faults)


def count_in(progress: Progress, batch: Batch, outcome: Outcome) -> None:
    for member, number, fault in outcome.faults:
        progress.fail(batch.sources[member].path, number, fault)
    if batch.sources[0].path in progress.inputs:
        progress.inputs[batch.sources[0].path][0] += batch.frames
    progress.advance(batch.frames)
