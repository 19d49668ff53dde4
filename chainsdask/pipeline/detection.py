"""The detect command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from chainsdask.errors import UsageError
from chainsdask.io.inputs import find_sources, parse_frames
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.method import Scan
from chainsdask.pipeline.batches import Outcome, count_in, work_through
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.model import Model, opened_once
from chainsdask.pipeline.planning import Batch, plan_run
from chainsdask.pipeline.references import NO_BOXES, Boxes, Fetch, open_boxes
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import carry_out, run_session
from chainsdask.records import DETECTION, no_guess

Crop = tuple[int, int, int, int]


@dataclasses.dataclass(frozen=True)
class Search:
    """How each frame is searched."""

    scan: Scan
    crop: Crop | None

    def rows(self, model: Model, image: np.ndarray, references: np.ndarray | None) -> np.ndarray:
        if self.crop is None:
            return model.rows(image, references, self.scan)
        left, top, width, height = self.crop
        image = np.ascontiguousarray(image[top : top + height, left : left + width])
        if not image.size:
            return no_guess(len(model.names)) if model.finds == "parts" else np.empty(0, DETECTION)
        rows = model.rows(image, None if references is None else references - (left, top, 0, 0), self.scan)
        rows["x"] += left
        rows["y"] += top
        return rows


def check_search(
    crop: Sequence[int] | str | None,
    scale_step: float | None,
    stride: int | None,
    sizes: Sequence[float] | str | None,
    part_boxes: bool,
) -> Search:
    window, span = _numbers("--crop", crop, "X,Y,W,H"), _numbers("--sizes", sizes, "LEAST,MOST")
    if window and (min(window[2:]) < 1 or any(value % 1 for value in window)):
        raise UsageError(f"--crop {crop}: expected whole pixels, and a width and a height above 0")
    if span and not 4 <= span[0] <= span[1]:
        raise UsageError(f"--sizes {sizes}: expected the least and the most size in pixels, from 4")
    if scale_step is not None and not 1.02 <= scale_step <= 2:
        raise UsageError(f"--scale-step {scale_step}: give a ratio from 1.02 to 2")
    if stride is not None and not 1 <= stride <= 64:
        raise UsageError(f"--stride {stride}: give 1 to 64 pixels")
    scan = Scan(scale_step, stride, (span[0], span[1]) if span else None, part_boxes)
    return Search(scan, (int(window[0]), int(window[1]), int(window[2]), int(window[3])) if window else None)


def _numbers(option: str, given: Sequence[float] | str | None, form: str) -> list[float]:
    if given is None:
        return []
    try:
        values = [float(value) for value in (given.split(",") if isinstance(given, str) else given)]
    except ValueError:
        values = []
    if len(values) != form.count(",") + 1 or not all(0 <= value < 1e9 for value in values):
        raise UsageError(f"{option} {given}: expected {form}, in pixels")
    return values


def detect(
    model: StrPath | Model,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    reference: StrPath | None = None,
    frames: str | slice | None = None,
    crop: Sequence[int] | str | None = None,
    scale_step: float | None = None,
    stride: int | None = None,
    sizes: Sequence[float] | str | None = None,
    part_boxes: bool = False,
    **where: Unpack[Where],
) -> Run:
    """Run a model over images and videos, and store the results in the folder `out`.

    An input is an image, a video, a folder, a glob, a text file of paths, or a label file, which stands for its images.
    `frames` picks from each video, and from the sorted still images. Calling again resumes, and takes in new inputs.
    """
    model = model if isinstance(model, Model) else Model(model)
    search, wanted = check_search(crop, scale_step, stride, sizes, part_boxes), parse_frames(frames)
    model.check_references(reference is not None)
    sources = find_sources(as_paths(inputs))
    boxes = None if reference is None else open_boxes(reference, list(sources))
    identity = {
        "model": model.arrays.digest,
        "choice of frames": [wanted.start or 0, wanted.stop, wanted.step or 1],
        "crop": search.crop and list(search.crop),
        "scan": [scale_step, stride, search.scan.sizes and list(search.scan.sizes), part_boxes],
    }
    names = model.names + [f"{name} part" for name in model.names if part_boxes]
    header = {"identity": identity, "finds": model.finds, "names": names, "threshold": model.threshold}
    header |= {"model": model.header | {"path": str(model.path)}, "reference": reference and str(Path(reference).absolute())}
    with run_session("detect", Path(out).absolute(), header, where) as session:
        plan = plan_run(sources, wanted, boxes, session, session.folder)

        def work() -> int:
            rows, shared = 0, (session.folder, model.path, model.arrays.digest, search, names)
            jobs = ((*shared, batch, fetchers(batch, boxes)) for batch in plan.undone)
            compiles = f"detect {model.method} {model.finds}"
            for i, outcome in session.cluster.run(session.progress, "detect", _detect, jobs, len(plan.undone), compiles):
                count_in(session.progress, plan.undone[i], outcome)
                rows += outcome.rows
            return rows

        carry_out(plan, session, "detect", work)
    return Run(out)


def fetchers(batch: Batch, boxes: Boxes | None) -> list[Fetch] | None:
    return None if boxes is None else [boxes.fetcher(source.path, batch.numbers) for source in batch.sources]


def _detect(
    folder: Path, path: Path, digest: str, search: Search, names: Sequence[str], batch: Batch, fetches: list[Fetch] | None
) -> Outcome:
    model, boxes = opened_once(path, digest), None if fetches is None else [fetch() for fetch in fetches]

    def find(member: int, number: int, image: np.ndarray) -> np.ndarray:
        return search.rows(model, image, None if boxes is None else boxes[member].get(number, NO_BOXES))

    return work_through(folder, batch, names, model.threshold, find)
