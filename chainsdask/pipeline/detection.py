"""The work of `detect`: a model on every frame, and then each video linked over time."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.arenas import Arena, polygon
from chainsdask.pipeline.batches import Outcome, RunContext, Tally, work_through
from chainsdask.pipeline.bridging import REACH, carried
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.links import LinkedVideo, Linking, LookKeeper, link_source, linked, stored_link
from chainsdask.pipeline.model import Model, ModelHandle
from chainsdask.pipeline.planning import Batch, RunPlan
from chainsdask.pipeline.references import NO_BOXES, Boxes, Fetch
from chainsdask.pipeline.running import RunRequest
from chainsdask.pipeline.search import Search
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.stretches import Followers
from chainsdask.store.runs import read_index
from chainsdask.store.sources import Source

ALL_STILLS = "--link follows videos over time, and these inputs are all still images"


@dataclasses.dataclass(frozen=True)
class CheckedDetection:
    request: RunRequest
    search: Search
    boxes: Boxes | None
    arenas: Mapping[str, Arena]
    """Under the path of each source that has one with an outline."""
    needs_a_video: bool


class Detection:
    def __init__(self, model: Model, checked: CheckedDetection) -> None:
        self._model = model
        self._handle = ModelHandle(model.path, model.header.arrays)
        self._checked = checked
        self._header = header = checked.request.header
        linking = Linking(checked.search.scan.individuals, header.individuals, checked.boxes is not None)
        self._linking = linking if header.follows_videos else None
        self._linked: dict[str, LinkedVideo] = {}

    def revised(self, plan: RunPlan) -> RunPlan:
        if self._checked.needs_a_video and all(source.still for source in plan.sources):
            raise UsageError(ALL_STILLS)
        return plan

    def final(self, source: Source) -> Source:
        return linked(source) if self._linking else source

    def is_done(self, plan: RunPlan, session: Session) -> bool:
        if self._linking is None:
            return True
        videos = _videos(plan)
        jobs = [(session.folder, video, self._linking) for video in videos]
        stored = session.map("check linked batches", stored_link, jobs)
        self._linked = {video.path: one for video, one in zip(videos, stored) if one}
        return len(self._linked) == len(videos)

    def do(self, plan: RunPlan, session: Session, tally: Tally) -> None:
        run = RunContext(session.folder, self._header.names, self._header.threshold)
        search = self._checked.search
        jobs = (
            (run, self._handle, search, batch, self._fetchers(batch), self._arenas(batch), self._linking)
            for batch in plan.undone
        )
        compiles = Compiles(f"detect {self._model.method} {self._model.finds}")
        for position, outcome in session.cluster.run(
            session.progress, "detect", _detect, jobs, len(plan.undone), compiles
        ):
            tally.add(plan.undone[position], outcome)
        if self._linking:
            self._link_videos(run, plan, session, tally, self._linking)

    def closing_words(self) -> list[str]:
        if not self._linked or self._linking is None or self._linking.is_lone(self._model):
            return []
        return _words_on_links(self._linked)

    def _arenas(self, batch: Batch) -> list[Arena | None]:
        return [self._checked.arenas.get(source.path) for source in batch.sources]

    def _fetchers(self, batch: Batch) -> list[Fetch] | None:
        if (boxes := self._checked.boxes) is None:
            return None
        numbers = range(batch.numbers[0] - REACH, batch.numbers[-1] + REACH + 1) if self._linking else batch.numbers
        return [boxes.fetcher(source.path, numbers) for source in batch.sources]

    def _link_videos(self, run: RunContext, plan: RunPlan, session: Session, tally: Tally, linking: Linking) -> None:
        is_lone = linking.is_lone(self._model)
        if not is_lone and any(source.still for source in plan.sources):
            session.progress.say("note: still images are not linked, so their instance numbers are not identities")
        videos = [video for video in _videos(plan) if video.key not in tally.changed]
        search = self._checked.search.keeping_candidates()
        jobs = ((run, self._handle, video, search, self._checked.arenas.get(video.path), linking) for video in videos)
        self._linked = {}
        if videos:
            session.progress.begin("link", len(videos), "tasks")
        compiles = None if is_lone else Compiles("link")
        for position, outcome in session.cluster.run(session.progress, "link", _link, jobs, len(videos), compiles):
            session.progress.advance()
            if outcome is None:
                tally.changed.add(videos[position].key)
            else:
                tally.rows += outcome.more_rows
                self._linked[videos[position].path] = outcome


def _videos(plan: RunPlan) -> list[Source]:
    return [source for source in plan.sources if not source.still and source.batches]


def _words_on_links(videos: Mapping[str, LinkedVideo]) -> list[str]:
    def named(paths: Sequence[str]) -> str:
        return os.path.basename(min(paths)) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")

    lines = []
    if crowded := [path for path, video in videos.items() if video.summary.left_out]:
        left_out = sum(video.summary.left_out for video in videos.values())
        lines.append(
            f"note: in {named(crowded)}, {left_out:,} likely detections belong to none of the individuals, and are "
            "left out. If there are more individuals than were found, give their number with --individuals"
        )
    if guessed := [path for path, video in videos.items() if video.summary.has_guessed_names]:
        lines.append(
            f"note: in {named(guessed)}, the individuals could not be recognised from the labels, so which has which "
            "name is a guess. Check it with chainsdask review, and mend it with chainsdask correct --swap"
        )
    counts = [video.summary.individuals for video in videos.values()]
    fewest, most = min(counts), max(counts)
    found = f"{fewest:,} to {most:,}" if fewest < most else f"{most:,}"
    doubtful = sum(video.doubtful for video in videos.values())
    lines.append(
        f"identities: {found} {'individual' if most == 1 else 'individuals'}{' a video' if len(videos) > 1 else ''}; "
        f"{doubtful:,} of {sum(video.encounters for video in videos.values()):,} encounters and gaps "
        + ("is doubtful" if doubtful == 1 else "are doubtful")
        + (". Check them with chainsdask review" if doubtful else "")
    )
    return lines


def _within(search: Search, arena: Arena | None, run: RunContext, source: Source) -> Search:
    if arena is None or arena.outline is None:
        return search
    return search.inside(polygon(arena.outline, arena.pixel_aspect or read_index(run.folder, source).pixel_aspect))


def _link(
    run: RunContext, handle: ModelHandle, video: Source, search: Search, arena: Arena | None, linking: Linking
) -> LinkedVideo | None:
    return link_source(run, handle, video, _within(search, arena, run, video), linking)


def _detect(
    run: RunContext,
    handle: ModelHandle,
    search: Search,
    batch: Batch,
    fetches: list[Fetch] | None,
    arenas: list[Arena | None],
    linking: Linking | None,
) -> Outcome:
    model = handle.open()
    boxes = None if fetches is None else [fetch() for fetch in fetches]
    if batch.sources[0].still:
        linking = None
    if linking:
        search = search.keeping_candidates()
    searches = [_within(search, arena, run, source) for arena, source in zip(arenas, batch.sources)]
    keeper = LookKeeper(model) if linking and not linking.is_lone(model) else None
    followers = Followers(model)

    def find(member: int, number: int, image: np.ndarray) -> np.ndarray:
        references = None
        if boxes is not None:
            references = carried(boxes[member], number) if linking else boxes[member].get(number, NO_BOXES)
        rows = searches[member].rows(model, image, references, followers.at(number) if linking else None)
        if keeper:
            keeper.add(image, rows)
        return rows if linking else search.surest(model, rows)

    return work_through(run, batch, find, lambda: keeper.packed() if keeper else None)
