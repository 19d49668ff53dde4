"""What a job will take, for `--dry-run`."""

import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from chainsdask.chains.keypoints.settings import Settings
from chainsdask.core.catalogue import METHODS, NETWORK, NORMAL, QUICK, THOROUGH
from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import DETECTION
from chainsdask.core.settings import given_settings
from chainsdask.io.frames import index_of, read_frames
from chainsdask.pipeline.aggregation import MOST_TABLE_ROWS
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.examples import say_notes
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.planning import Batch, RunPlan, plan_unstored
from chainsdask.pipeline.progress import duration
from chainsdask.pipeline.references import NO_BOXES, Boxes
from chainsdask.pipeline.running import RunRequest
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.session import reading
from chainsdask.store.headers import ModelHeader

_SAMPLED = 8
# A stored batch's arrays grow with its rows and frames. Its small files and folders each take a block of the disk.
_BYTES_A_ROW, _BYTES_A_FRAME, _BYTES_A_BATCH = DETECTION.itemsize, 32, 70_000
# In detections.csv, apart from the source's path.
_BYTES_A_LINE = 45
# For a model that is not trained yet: roughly what 640 x 480 frames cost.
_USUAL_SECONDS, _USUAL_ROWS, _USUAL_MEMORY = 0.005, 10.0, 600e6
_SECONDS_A_TRACK = 0.0015
# Of the pretrained backbone, over one picture.
_SECONDS_A_PASS, _FEWEST_PASSES = 0.2, 480
_TRAINING_SECONDS, _SECONDS_A_LABEL, _TRAINING_MEMORY, _TRAINING_DISK = 90, 0.05, 1.2e9, 300e6
# How many networks are trained side by side, and the seconds that each takes.
_REFINER_WORK = {QUICK: (0, 0), NORMAL: (2, 90), THOROUGH: (4, 400)}
_CENTROID_SECONDS = {QUICK: 10, NORMAL: 55, THOROUGH: 190}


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


def forecast_training(frames: int, workers: int, model: ModelHeader) -> Forecast:
    # Much of training is a few long tasks, so many workers help little.
    seconds = _TRAINING_SECONDS / min(workers, 2) + _SECONDS_A_LABEL * frames / workers
    if model.finds == "parts" and METHODS[model.method].has_efforts and not model.preset:
        networks, seconds_each = _REFINER_WORK[model.effort]
        if given_settings(Settings, {"refine": model.settings.get("refine", True)})["refine"]:
            seconds += seconds_each * math.ceil(networks / workers)
        if model.several:
            seconds += _CENTROID_SECONDS[model.effort] * math.ceil(2 / workers)
    if model.descriptor == NETWORK:
        seconds += _SECONDS_A_PASS * max(2 * frames, _FEWEST_PASSES) / workers
    tasks = 100 + frames // 8
    return Forecast("train", frames, tasks, workers, seconds, _TRAINING_MEMORY, _TRAINING_DISK, "typical figures")


def forecast_tracking(run: RunRequest, objects: float, workers: int) -> Forecast:
    with reading("dry run", run.folder, {"quiet": True}) as session:
        plan = plan_unstored(run.inputs.sources, run.frames, session, sequences=True)
    frames = sum(source.frames for source in plan.sources)
    workers = min(workers, len(plan.sources))
    seconds = frames * (1 + objects) * _SECONDS_A_TRACK / workers
    disk = _disk(plan, frames, objects)
    return Forecast("track", frames, len(plan.undone), workers, seconds, _USUAL_MEMORY, disk, "typical figures")


def forecast_detection(
    run: RunRequest, model: Model | None, search: Search, boxes: Boxes | None, where: Where
) -> Forecast:
    """For the whole run, whatever of it is done. Frames are counted on this machine, so nothing is submitted."""
    with reading("dry run", run.folder, where) as session:
        workers = session.cluster.most_workers
    with reading("dry run", run.folder, {"quiet": where.get("quiet", False)}) as session:
        say_notes(run.inputs.notes, session)
        plan = plan_unstored(run.inputs.sources, run.frames, session)
    # The first frame pays for loading and compiling.
    timed = call(_sample, (model, plan.undone, search, boxes, run.header.follows_videos))[1:] if model else []
    if timed:
        seconds = statistics.median(frame.seconds for frame in timed)
        rows = statistics.fmean(frame.rows for frame in timed)
        memory = sum(process.memory_info().rss for process in [psutil.Process(), *psutil.Process().children()])
        basis = f"from timing {len(timed)} frames on this machine"
    else:
        seconds, rows, memory = _USUAL_SECONDS, _USUAL_ROWS, _USUAL_MEMORY
        basis = "typical figures, since there is no model to time yet"
    frames = sum(batch.frames for batch in plan.undone)
    workers = max(min(workers, len(plan.undone)), 1)
    disk = _disk(plan, frames, rows)
    return Forecast("detect", frames, len(plan.undone), workers, frames * seconds / workers, memory, disk, basis)


def _disk(plan: RunPlan, frames: int, rows_a_frame: float) -> float:
    rows = frames * rows_a_frame
    stored = frames * _BYTES_A_FRAME + rows * _BYTES_A_ROW + len(plan.undone) * _BYTES_A_BATCH
    if not rows or rows > MOST_TABLE_ROWS:
        return stored
    return stored + rows * (_BYTES_A_LINE + len(plan.sources[0].path))


class _Timed(NamedTuple):
    seconds: float
    rows: int


def _sample(model: Model, batches: Sequence[Batch], search: Search, boxes: Boxes | None, links: bool) -> list[_Timed]:
    """The first few frames."""
    timed: list[_Timed] = []
    stretches = ((source, batch.numbers[:_SAMPLED]) for batch in batches for source in batch.sources)
    for source, numbers in itertools.islice(stretches, _SAMPLED):
        try:
            index = index_of(source.path)
        except UnreadableError:
            continue
        given = boxes.fetcher(source.path, numbers)() if boxes else None
        follower = model.follower() if links and not source.still else None
        start = time.perf_counter()
        for decoded in read_frames(source.path, index, numbers):
            if decoded.image is not None:
                references = None if given is None else given.get(decoded.number, NO_BOXES)
                rows = search.rows(model, decoded.image, references, follower)
                timed.append(_Timed(time.perf_counter() - start, len(rows)))
            start = time.perf_counter()
        if len(timed) >= _SAMPLED:
            break
    return timed
