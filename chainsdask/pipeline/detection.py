"""The work of `detect`: a model on every frame, and then, if asked, each video linked over time."""

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.linking.video import MEMORY
from chainsdask.pipeline.batches import Outcome, RunContext, Tally, work_through
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.links import carried, link_source, linked
from chainsdask.pipeline.model import Model, ModelHandle
from chainsdask.pipeline.planning import Batch, RunPlan
from chainsdask.pipeline.references import NO_BOXES, Boxes, Fetch
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.session import Session
from chainsdask.store.headers import RunHeader
from chainsdask.store.sources import Source


class Detection:
    def __init__(self, model: Model, search: Search, boxes: Boxes | None, header: RunHeader) -> None:
        self._model = model
        self._handle = ModelHandle(model.path, model.header.arrays)
        self._search = search
        self._boxes = boxes
        self._header = header
        self._link = header.follows_videos

    def revised(self, plan: RunPlan) -> RunPlan:
        if self._link and all(source.still for source in plan.sources):
            raise UsageError("--link follows videos over time, and these inputs are all still images")
        return plan

    def final(self, source: Source) -> Source:
        return linked(source) if self._link else source

    def do(self, plan: RunPlan, session: Session, tally: Tally) -> None:
        run = RunContext(session.folder, self._header.names, self._header.threshold)
        jobs = ((run, self._handle, self._search, batch, self._fetchers(batch), self._link) for batch in plan.undone)
        compiles = Compiles(f"detect {self._model.method} {self._model.finds}")
        for position, outcome in session.cluster.run(
            session.progress, "detect", _detect, jobs, len(plan.undone), compiles
        ):
            tally.add(plan.undone[position], outcome)
        if self._link:
            self._link_videos(run, plan, session, tally)

    def _fetchers(self, batch: Batch) -> list[Fetch] | None:
        if self._boxes is None:
            return None
        numbers = range(batch.numbers[0] - MEMORY, batch.numbers[-1] + MEMORY + 1) if self._link else batch.numbers
        return [self._boxes.fetcher(source.path, numbers) for source in batch.sources]

    def _link_videos(self, run: RunContext, plan: RunPlan, session: Session, tally: Tally) -> None:
        if any(source.still for source in plan.sources):
            session.progress.say("note: still images are not linked, so their instance numbers are not identities")
        videos = [one for one in plan.sources if not one.still and one.batches and one.key not in tally.changed]
        search = self._search.keeping_candidates()
        finds_references = self._boxes is None and self._model.header.reference is not None
        jobs = [(run, self._handle, video, search, finds_references) for video in videos]
        for video, outcome in zip(videos, session.map("link", link_source, jobs)):
            tally.rows += outcome.rows
            if outcome.changed:
                tally.changed.add(video.key)


def _detect(
    run: RunContext, handle: ModelHandle, search: Search, batch: Batch, fetches: list[Fetch] | None, link: bool
) -> Outcome:
    model = handle.open()
    boxes = None if fetches is None else [fetch() for fetch in fetches]
    will_link = link and not batch.sources[0].still
    if will_link:
        search = search.keeping_candidates()

    def find(member: int, number: int, image: np.ndarray) -> np.ndarray:
        if boxes is None:
            return search.rows(model, image, None)
        references = carried(boxes[member], number) if will_link else boxes[member].get(number, NO_BOXES)
        return search.rows(model, image, references)

    return work_through(run, batch, find)
