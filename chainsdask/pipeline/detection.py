"""The detect command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from chainsdask.io.inputs import find_sources, parse_frames
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.batches import Outcome, count_in, work_through
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.forecast import Forecast, forecast_detection
from chainsdask.pipeline.model import Model, opened_once
from chainsdask.pipeline.planning import Batch, plan_run
from chainsdask.pipeline.references import NO_BOXES, Boxes, Fetch, open_boxes
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import carry_out, run_session
from chainsdask.pipeline.search import Search, check_search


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
    dry_run: bool = False,
    **where: Unpack[Where],
) -> Run | Forecast:
    """Run a model over images and videos, and store the results in the folder `out`.

    An input is an image, a video, a folder, a glob, a text file of paths, or a label file, which stands for its images.
    `frames` picks from each video, and from the sorted still images. Calling again resumes, and takes in new inputs.
    With `dry_run`, nothing is written, and the result is a forecast.
    """
    model = model if isinstance(model, Model) else Model(model)
    search, wanted = check_search(crop, scale_step, stride, sizes, part_boxes), parse_frames(frames)
    model.check_references(reference is not None)
    sources = find_sources(as_paths(inputs))
    boxes = None if reference is None else open_boxes(reference, list(sources))
    if dry_run:
        return forecast_detection(model, sources, wanted, search, boxes, Path(out).absolute(), where)
    identity = {
        "model": model.arrays.digest,
        "choice of frames": [wanted.start or 0, wanted.stop, wanted.step or 1],
        "crop": search.crop and list(search.crop),
        "scan": [scale_step, stride, search.scan.sizes and list(search.scan.sizes), part_boxes],
    }
    names = model.names + [f"{name} part" for name in model.names if part_boxes]
    header = {"identity": identity, "finds": model.finds, "names": names, "threshold": model.threshold}
    header |= {
        "model": model.header | {"path": str(model.path)},
        "reference": reference and str(Path(reference).absolute()),
    }
    header |= {"inputs": [str(path.absolute()) for path in as_paths(inputs) if path.suffix.lower() == ".json"]}
    with run_session("detect", Path(out).absolute(), header, where) as session:
        plan = plan_run(sources, wanted, boxes.key if boxes else None, session, session.folder)

        def work() -> int:
            rows, shared = 0, (session.folder, model.path, model.arrays.digest, search, names)
            jobs = ((*shared, batch, fetchers(batch, boxes)) for batch in plan.undone)
            compiles = f"detect {model.method} {model.finds}"
            for i, outcome in session.cluster.run(
                session.progress, "detect", _detect, jobs, len(plan.undone), compiles
            ):
                count_in(session.progress, plan.undone[i], outcome)
                rows += outcome.rows
            return rows

        carry_out(plan, session, "detect", work)
    return Run(out)


def fetchers(batch: Batch, boxes: Boxes | None) -> list[Fetch] | None:
    return None if boxes is None else [boxes.fetcher(source.path, batch.numbers) for source in batch.sources]


def _detect(
    folder: Path,
    path: Path,
    digest: str,
    search: Search,
    names: Sequence[str],
    batch: Batch,
    fetches: list[Fetch] | None,
) -> Outcome:
    model, boxes = opened_once(path, digest), None if fetches is None else [fetch() for fetch in fetches]

    def find(member: int, number: int, image: np.ndarray) -> np.ndarray:
        return search.rows(model, image, None if boxes is None else boxes[member].get(number, NO_BOXES))

    return work_through(folder, batch, names, model.threshold, find)
