"""The work of `track`: each sequence's batches in turn, each from the state that the one before it stored."""

import dataclasses
import itertools
import shutil
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import DETECTION, Box
from chainsdask.core.storable import Packed
from chainsdask.pictorial.tracker import Settings, Tracker, TrackerState
from chainsdask.pipeline.batches import Outcome, RunContext, Tally, work_through
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.planning import Batch, RunPlan
from chainsdask.pipeline.session import Session
from chainsdask.store.batches import read_batch
from chainsdask.store.sources import Source


class Start(NamedTuple):
    """The objects of one sequence, in the first frame that is labelled."""

    frame: int
    boxes: Sequence[Box]
    identities: Sequence[int]
    names: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Tracking:
    settings: Settings
    starts: Mapping[str, Start]

    @property
    def names(self) -> list[str]:
        return sorted({name for start in self.starts.values() for name in start.names})

    def revised(self, plan: RunPlan) -> RunPlan:
        for source in plan.sources:
            if source.still:
                raise UsageError(
                    f"{source.path}: this is a single image; give a video, a TIFF stack or a folder of frames"
                )
        return dataclasses.replace(plan, undone=[batch for queue in _queues(plan) for batch in queue])

    def final(self, source: Source) -> Source:
        return source

    def is_done(self, plan: RunPlan, session: Session) -> bool:
        return True

    def closing_words(self) -> list[str]:
        return []

    def do(self, plan: RunPlan, session: Session, tally: Tally) -> None:
        run = RunContext(session.folder, self.names, self.settings.threshold)
        previous = {later: earlier for source in plan.sources for earlier, later in itertools.pairwise(source.batches)}
        for batch in plan.undone:
            shutil.rmtree(session.folder / batch.name, ignore_errors=True)
        for step in itertools.zip_longest(*_queues(plan)):
            batches = [batch for batch in step if batch is not None and batch.sources[0].key not in tally.changed]
            jobs = [
                (run, batch, previous.get(batch.name), self.starts[batch.sources[0].path], self.settings)
                for batch in batches
            ]
            outcomes = session.cluster.run(session.progress, "track", _track, jobs, len(jobs), Compiles("track"))
            for position, outcome in outcomes:
                tally.add(batches[position], outcome)


def _queues(plan: RunPlan) -> list[list[Batch]]:
    """For each sequence, its first undone batch and all after it."""
    undone = {batch.name for batch in plan.undone}
    return [list(itertools.dropwhile(lambda batch: batch.name not in undone, some)) for some in plan.by_sequence]


def _track(run: RunContext, batch: Batch, previous: str | None, start: Start, settings: Settings) -> Outcome:
    state = read_batch(run.folder / previous).state if previous else None
    tracker = Tracker(state.unpack(TrackerState), settings) if state else None
    labels = np.array([run.names.index(name) for name in start.names])

    def find(_member: int, number: int, image: np.ndarray) -> np.ndarray:
        nonlocal tracker
        if number < start.frame:
            return np.empty(0, DETECTION)
        if tracker is None:
            tracker = Tracker.start(image, np.array(start.boxes), np.array(start.identities), settings)
        else:
            tracker.step(image)
        return tracker.rows(image.shape, labels)

    return work_through(run, batch, find, lambda: None if tracker is None else Packed.of(tracker.state))
