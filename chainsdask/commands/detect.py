"""The detect command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.inputs import find_sources, parse_frames
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.linking.video import MEMORY
from chainsdask.pipeline.batches import Outcome, count_in, work_through
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.forecast import Forecast, forecast_detection
from chainsdask.pipeline.links import carried, link_source, linked
from chainsdask.pipeline.model import Model, opened_once
from chainsdask.pipeline.planning import Batch, plan_run
from chainsdask.pipeline.references import NO_BOXES, Boxes, Fetch, open_boxes
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import carry_out, run_session
from chainsdask.pipeline.search import Search, check_search

_LINKED_CANDIDATES = 3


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
    link: bool = False,
    dry_run: bool = False,
    **where: Unpack[Where],
) -> Run | Forecast:
    """Run a model over images and videos, and store the results in the folder `out`.

    An input is an image, a video, a folder, a glob, a text file of paths, or a label file, which stands for its images.
    `frames` picks from each video, and from the sorted still images. Calling again resumes, and takes in new inputs.
    `link` follows each video over time: parts take smooth paths, and instances keep their identities.
    With `dry_run`, nothing is written, and the result is a forecast.
    """
    model = model if isinstance(model, Model) else Model(model)
    search, wanted = check_search(crop, scale_step, stride, sizes, part_boxes), parse_frames(frames)
    if link and part_boxes:
        raise UsageError("give only one of --link and --part-boxes")
    model.check_references(reference is not None)
    sources = find_sources(as_paths(inputs)).sources
    boxes = None if reference is None else open_boxes(reference, list(sources))
    if dry_run:
        return forecast_detection(model, sources, wanted, search, boxes, Path(out).absolute(), where)
    identity = {
        "model": model.arrays.digest,
        "choice of frames": [wanted.start or 0, wanted.stop, wanted.step or 1],
        "linking": link,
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
            jobs = ((*shared, batch, _fetchers(batch, boxes, link), link) for batch in plan.undone)
            compiles = Compiles(f"detect {model.method} {model.finds}")
            outcomes = session.cluster.run(session.progress, "detect", _detect, jobs, len(plan.undone), compiles)
            for i, outcome in outcomes:
                count_in(session.progress, plan.undone[i], outcome)
                rows += outcome.rows
            videos = [source for source in plan.sources if link and not source.still and source.batches]
            how = _keeping_candidates(search), boxes is None and model.header["reference"] is not None
            return rows + sum(session.map("link", link_source, [(session.folder, model.path, v, *how) for v in videos]))

        final = dataclasses.replace(plan, sources=[linked(source) for source in plan.sources]) if link else plan
        carry_out(final, session, "detect", work, always=link)
    return Run(out)


def _keeping_candidates(search: Search) -> Search:
    return dataclasses.replace(search, scan=dataclasses.replace(search.scan, candidates=_LINKED_CANDIDATES))


def _fetchers(batch: Batch, boxes: Boxes | None, link: bool) -> list[Fetch] | None:
    numbers = range(batch.numbers[0] - MEMORY, batch.numbers[-1] + MEMORY + 1) if link else batch.numbers
    return None if boxes is None else [boxes.fetcher(source.path, numbers) for source in batch.sources]


def _detect(
    folder: Path,
    path: Path,
    digest: str,
    search: Search,
    names: Sequence[str],
    batch: Batch,
    fetches: list[Fetch] | None,
    link: bool,
) -> Outcome:
    model, boxes = opened_once(path, digest), None if fetches is None else [fetch() for fetch in fetches]
    if link := link and not batch.sources[0].still:
        search = _keeping_candidates(search)

    def find(member: int, number: int, image: np.ndarray) -> np.ndarray:
        if boxes is None:
            return search.rows(model, image, None)
        references = carried(boxes[member], number) if link else boxes[member].get(number, NO_BOXES)
        return search.rows(model, image, references)

    return work_through(folder, batch, names, model.threshold, find)
