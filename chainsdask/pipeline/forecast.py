"""What a job will take, for `--dry-run`."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from chainsdask.core.errors import UnreadableError
from chainsdask.io.frames import index_of, read_frames
from chainsdask.pipeline.aggregation import MOST_TABLE_ROWS
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.planning import Batch, plan_run
from chainsdask.pipeline.progress import duration
from chainsdask.pipeline.references import NO_BOXES, Boxes
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.session import reading

_SAMPLED = 8
_BYTES_A_ROW, _BYTES_A_FRAME, _BYTES_A_BATCH = 32, 32, 70_000
_BYTES_A_LINE = 45
# For a model that is not trained yet: roughly what 640 x 480 frames cost.
_USUAL_SECONDS, _USUAL_ROWS, _USUAL_MEMORY = 0.015, 10, 600e6
_SECONDS_A_TRACK = 0.0015
_SECONDS_A_PASS, _FEWEST_PASSES = 0.2, 480
_TRAINING_SECONDS, _SECONDS_A_LABEL, _TRAINING_MEMORY, _TRAINING_DISK = 90, 0.05, 1.2e9, 300e6


@dataclasses.dataclass(frozen=True)
class Forecast:
    """`seconds` are on all the `workers`, `memory` is bytes a worker, and `basis` says where the figures are from."""

    step: str
    frames: int
    tasks: int
    workers: int
    seconds: float
    memory: float
    disk: float
    basis: str

    def __str__(self) -> str:
        return (
            f"{self.step}: {self.frames:,} frames in {self.tasks:,} tasks\n"
            f"  time    about {duration(self.seconds)} on {self.workers} workers\n"
            f"  memory  about {self.memory / 1e6:,.0f} MB a worker\n"
            f"  disk    about {self.disk / 1e6:,.1f} MB\n"
            f"  ({self.basis})"
        )


def forecast_training(frames: int, workers: int, network: bool) -> Forecast:
    # Much of training is a few long tasks, so many workers help little.
    seconds = _TRAINING_SECONDS / min(workers, 2) + _SECONDS_A_LABEL * frames / workers
    seconds += network * _SECONDS_A_PASS * max(2 * frames, _FEWEST_PASSES) / workers
    return Forecast(
        "train", frames, 100 + frames // 8, workers, seconds, _TRAINING_MEMORY, _TRAINING_DISK, "typical figures"
    )


def forecast_tracking(sources: Sequence[str], objects: float, out: Path, workers: int) -> Forecast:
    with reading("dry run", out, {"quiet": True}) as session:
        plan = plan_run(dict.fromkeys(sources), slice(None), None, session, None, sequences=True)
    frames, workers = sum(source.frames for source in plan.sources), min(workers, len(sources))
    disk = frames * objects * (_BYTES_A_ROW + _BYTES_A_LINE + len(sources[0])) + len(plan.undone) * _BYTES_A_BATCH
    seconds = frames * (1 + objects) * _SECONDS_A_TRACK / workers
    return Forecast("track", frames, len(plan.undone), workers, seconds, _USUAL_MEMORY, disk, "typical figures")


def forecast_detection(
    model: Model | None,
    sources: Mapping[str, Sequence[int] | None],
    wanted: slice,
    search: Search | None,
    boxes: Boxes | None,
    out: Path,
    where: Where,
) -> Forecast:
    """For the whole run, whatever of it is done. Frames are counted on this machine, so nothing is submitted."""
    with reading("dry run", out, where) as session:
        workers = session.cluster.most_workers
    with reading("dry run", out, {"quiet": where.get("quiet", False)}) as session:
        plan = plan_run(sources, wanted, None, session, None)
    frames = sum(batch.frames for batch in plan.undone)
    seconds = _USUAL_SECONDS
    rows = float(_USUAL_ROWS)
    memory = _USUAL_MEMORY
    basis = "typical figures, since there is no model to time yet"
    if model and search and len(timed := call(_sample, (model, plan.undone, search, boxes))) > 1:
        # The first frame pays for loading and compiling.
        seconds = statistics.median(taken for taken, _ in timed[1:])
        rows = statistics.fmean(count for _, count in timed)
        memory = sum(process.memory_info().rss for process in [psutil.Process(), *psutil.Process().children()])
        basis = f"from timing {len(timed) - 1} frames on this machine"
    line = _BYTES_A_LINE + len(next(iter(sources))) if frames * rows <= MOST_TABLE_ROWS else 0
    disk = frames * (_BYTES_A_FRAME + rows * (_BYTES_A_ROW + line)) + len(plan.undone) * _BYTES_A_BATCH
    workers = max(min(workers, len(plan.undone)), 1)
    return Forecast("detect", frames, len(plan.undone), workers, frames * seconds / workers, memory, disk, basis)


def _sample(model: Model, batches: Sequence[Batch], search: Search, boxes: Boxes | None) -> list[tuple[float, int]]:
    """The seconds and rows of the first few frames."""
    timed: list[tuple[float, int]] = []
    for source, numbers in itertools.islice(((s, b.numbers[:_SAMPLED]) for b in batches for s in b.sources), _SAMPLED):
        try:
            index, found = index_of(source.path), boxes.fetcher(source.path, numbers)() if boxes else None
        except UnreadableError:
            continue
        start = time.perf_counter()
        for decoded in read_frames(source.path, index, numbers):
            if decoded.image is not None:
                rows = search.rows(model, decoded.image, None if found is None else found.get(decoded.number, NO_BOXES))
                timed.append((time.perf_counter() - start, len(rows)))
            start = time.perf_counter()
        if len(timed) >= _SAMPLED:
            break
    return timed
