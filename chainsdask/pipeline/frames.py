"""A run's frames, read again and drawn on."""

from collections.abc import Iterator, Sequence

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.sequences import batches
from chainsdask.io.frames import FrameIndex, read_frames
from chainsdask.report.drawing import Canvas
from chainsdask.store.runs import StoredRun, read_index
from chainsdask.store.sources import Source

_FRAMES_AT_ONCE = 4096


def index_in(run: StoredRun, source: Source) -> FrameIndex:
    try:
        return read_index(run.folder, source)
    except UnreadableError as error:
        raise UsageError(f"{source.path}: {error}") from None


def drawn_frames(
    run: StoredRun, source: Source, numbers: Sequence[int], side: int | None = None
) -> Iterator[tuple[int, Canvas]]:
    """Those of the rising frames that have results and can still be read, `side` pixels long or at their own size."""
    for some in batches(numbers, _FRAMES_AT_ONCE):
        results = run.reader.frames(source, some)
        for decoded in read_frames(source.path, index_in(run, source), sorted(results)):
            if decoded.image is not None:
                canvas = Canvas(decoded.image, side / max(decoded.image.shape[:2]) if side else 1)
                canvas.rows(results[decoded.number].rows, run.names, run.header.threshold, run.has_identities(source))
                yield decoded.number, canvas
