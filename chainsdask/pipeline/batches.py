"""The task at the heart of a run: decode a batch's frames, work on each, and store the results."""

import contextlib
import dataclasses
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import ChainsdaskError
from chainsdask.core.records import FrameResult
from chainsdask.core.storable import Packed, flatten
from chainsdask.core.version import code_digest
from chainsdask.io.frames import Decoded, read_frames
from chainsdask.pipeline.planning import Batch
from chainsdask.pipeline.progress import LATEST, Progress
from chainsdask.pipeline.sources import CHANGED, changed_during_run
from chainsdask.report.drawing import draw_rows, encoded
from chainsdask.store.batches import Fault, batch_of
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import replacing
from chainsdask.store.runs import read_index

_LATEST_PICTURES = 6
_PICTURE_WIDTH = 400
_BURST_BYTES = 12 << 20


@dataclasses.dataclass(frozen=True)
class RunContext:
    """What every batch of a run has in common."""

    folder: Path
    names: Sequence[str]
    threshold: float
    code: str = dataclasses.field(default_factory=code_digest)


class Outcome(NamedTuple):
    """All that a task sends back."""

    rows: int = 0
    faults: Sequence[Fault] = ()
    changed: bool = False
    """Whether its sequence is no longer the file that was planned for. Nothing is then stored."""


def require_same_code(code: str) -> None:
    if code != code_digest():
        raise ChainsdaskError(
            "a worker has another version of chainsdask than this command, and their results must not mix; "
            "install the same one for both, and give the command again"
        )


def work_through(
    run: RunContext,
    batch: Batch,
    find: Callable[[int, int, np.ndarray], np.ndarray],
    state: Callable[[], Packed | None] = lambda: None,
) -> Outcome:
    """Store the rows `find(source's position, frame number, image)` of each frame, and the `state()` at the end."""
    require_same_code(run.code)
    frames: list[tuple[int, FrameResult]] = []
    faults: list[Fault] = []
    latest = None
    for member, source in enumerate(batch.sources):
        for decoded in _in_bursts(read_frames(source.path, read_index(run.folder, source), batch.numbers)):
            if source.still and changed_during_run(source):
                faults.append(Fault(member, decoded.number, CHANGED))
            elif decoded.image is None:
                faults.append(Fault(member, decoded.number, decoded.fault))
            else:
                height, width, _ = decoded.image.shape
                rows = find(member, decoded.number, decoded.image)
                frames.append((member, FrameResult(decoded.number, decoded.time, (width, height), rows)))
                latest = decoded.image, rows, source.caption(decoded.number)
        if not source.still and changed_during_run(source):
            return Outcome(changed=True)
    stored = batch_of([source.key for source in batch.sources], frames, faults)
    write_bundle(run.folder / batch.name, flatten(dataclasses.replace(stored, state=state())))
    if latest is not None:
        _show_on_dashboard(run, batch, *latest)
    return Outcome(stored.row_count, faults)


def _in_bursts(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """Several are decoded before any is used, so that the decoder and the model seldom empty each other's cache."""
    burst = []
    size = 0
    for frame in frames:
        burst.append(frame)
        size += 0 if frame.image is None else frame.image.nbytes
        if size >= _BURST_BYTES:
            yield from burst
            burst = []
            size = 0
    yield from burst


def _show_on_dashboard(run: RunContext, batch: Batch, image: np.ndarray, rows: np.ndarray, caption: str) -> None:
    picture = draw_rows(image, without_runners_up(rows), run.names, run.threshold, caption, _PICTURE_WIDTH)
    slot = zlib.crc32(batch.name.encode()) % _LATEST_PICTURES
    with contextlib.suppress(OSError), replacing(run.folder / LATEST / f"{slot}.jpg") as draft:
        draft.write_bytes(encoded(picture))


def without_runners_up(rows: np.ndarray) -> np.ndarray:
    """Rows that await linking hold each part's own choice, and then other candidates. Boxes are all kept."""
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows[["instance", "label"]], return_index=True)[1]] = True
    return rows[is_first | np.isfinite(rows["width"])]


class Tally:
    """What a run's batches came to, as the driver hears of them."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.rows = 0
        self.changed: set[str] = set()
        """The keys of the sequences that changed meanwhile."""

    def add(self, batch: Batch, outcome: Outcome) -> None:
        first = batch.sources[0]
        self.rows += outcome.rows
        if outcome.changed:
            self.changed.add(first.key)
        for fault in outcome.faults:
            self._progress.fail(batch.sources[fault.member].path, fault.number, fault.reason)
        if first.path in self._progress.inputs:
            self._progress.inputs[first.path][0] += batch.frames
        self._progress.advance(batch.frames)
