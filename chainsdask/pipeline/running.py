"""The course of a run, whatever fills it: refuse a mix, plan, work, and aggregate."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.core.sequences import batches
from chainsdask.core.version import code_digest
from chainsdask.io.inputs import Inputs
from chainsdask.pipeline.aggregation import aggregate, is_aggregated, require_unedited
from chainsdask.pipeline.batches import Tally
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.examples import say_notes
from chainsdask.pipeline.familiarity import unfamiliar_recordings
from chainsdask.pipeline.planning import RunPlan, plan_run
from chainsdask.pipeline.progress import LATEST, Progress
from chainsdask.pipeline.session import Session, writing
from chainsdask.pipeline.sources import CHANGED, changed_during_run, identified, with_new_key
from chainsdask.store.batches import whole_batch
from chainsdask.store.folders import check_claim, read_header, sweep, write_header
from chainsdask.store.headers import LINKING, RunHeader
from chainsdask.store.runs import FAILURES, TABLE, StoredRun, read_listing, write_listing
from chainsdask.store.sources import Source

_BATCHES_A_TASK = 256


@dataclasses.dataclass(frozen=True)
class RunRequest:
    """A `detect` or a `track` command that has been checked."""

    command: str
    folder: Path
    header: RunHeader
    inputs: Inputs
    frames: slice = dataclasses.field(default_factory=lambda: slice(None))
    given_key: Callable[[str], str] | None = None
    """Gives text that changes when a source's given boxes or outline do."""


class Work(Protocol):
    """What a command does with its plan."""

    def revised(self, plan: RunPlan) -> RunPlan:
        """The plan with any further batches that must be done again."""

    def final(self, source: Source) -> Source:
        """The source with the names of the batches that hold its results in the end."""

    def is_done(self, plan: RunPlan, session: Session) -> bool:
        """Whether nothing is left to do for a plan whose batches are all done."""

    def do(self, plan: RunPlan, session: Session, tally: Tally) -> None: ...

    def closing_words(self) -> list[str]:
        """What to tell the user at the end."""


def _has_results(folder: Path, group: str) -> bool:
    return any(folder.glob(f"{group}/*/zarr.json"))


def stored_linking(folder: Path) -> bool | None:
    """Whether the videos of the run in this folder are linked. None if there is no such run, or it has no video."""
    if not _has_results(folder, "sequences") or "identity" not in read_header(folder, "run"):
        return None
    return StoredRun(folder).header.identity.get(LINKING)


def check_run_folder(folder: Path, header: RunHeader, undecided: Sequence[str] = ()) -> None:
    """Refuse a folder that is not this run's to write. `undecided` are keys of its identity that are not known yet."""
    if check_claim(folder, "run") or "identity" not in read_header(folder, "run"):
        return
    earlier = StoredRun(folder)
    old, new = earlier.header.identity, header.identity
    changed = [key for key in old | new if old.get(key) != new.get(key) and key not in undecided]
    if LINKING in changed and not _has_results(folder, "sequences"):
        changed.remove(LINKING)  # It makes no difference to still images.
    if changed and (_has_results(folder, "sequences") or _has_results(folder, "stills")):
        raise UsageError(
            f"{folder}: it holds results from another {' and '.join(changed)}, which must not mix with new ones; "
            "choose another --out, or delete that folder"
        )
    require_unedited(earlier, [TABLE, FAILURES], "this command would replace it")


def carry_out(request: RunRequest, work: Work, where: Where) -> None:
    """Bring the run up to date with its inputs. If all is as the last command left it, nothing is done."""
    folder = request.folder
    with writing(request.command, folder, "run", where, lambda: check_run_folder(folder, request.header)) as session:
        write_header(folder, "run", msgspec.structs.asdict(request.header))
        for inner in (LATEST, "sources"):
            sweep(folder / inner)
        say_notes(request.inputs.notes, session)
        earlier = StoredRun(folder)
        sources = identified(request.inputs.sources, request.given_key, earlier.sources, session)
        if earlier.sources and earlier.listing.code != code_digest():
            if _keep_as_it_is(request, earlier, sources, session):
                return
            session.progress.say(
                "note: another version of chainsdask made the results so far. They must not mix with new ones, "
                "so every frame is done again"
            )
            sources = [with_new_key(source) for source in sources]
        sources = [source if source.key else with_new_key(source) for source in sources]
        is_tracking = request.header.finds == "tracks"
        plan = plan_run(sources, request.inputs.sources, request.frames, session, folder, is_tracking)
        _follow(request, work.revised(plan), work, session)
        for line in work.closing_words():
            session.progress.say(line)


def _keep_as_it_is(request: RunRequest, earlier: StoredRun, sources: Sequence[Source], session: Session) -> bool:
    """Finish with the results of other code alone, if they are all that is asked for."""
    if not earlier.finished or not all(source.key for source in sources):
        return False
    keys = {source.key for source in sources}
    kept = [source for source in earlier.sources if source.key in keys]
    names = list(dict.fromkeys(name for source in kept for name in source.batches))
    jobs = [(request.folder, some) for some in batches(names, _BATCHES_A_TASK)]
    counts = session.map("check stored batches", _count_rows, jobs)
    if None in counts:
        return False
    kept = _with_unopened(kept, request.inputs)
    _begin(request.command, RunPlan(kept, [], 0), session.progress)
    if not (_is_finished_with(kept, request.folder) and is_aggregated(request.folder, kept)):
        _clear_tables(kept, earlier.listing.code, session)
        _finish(request, kept, sum(filter(None, counts)), earlier.listing.code, session)
    return True


def _count_rows(folder: Path, names: Sequence[str]) -> int | None:
    """None if a batch is damaged."""
    found = [whole_batch(folder / name) for name in names]
    return None if None in found else sum(batch.row_count for batch in found if batch)


def _follow(request: RunRequest, plan: RunPlan, work: Work, session: Session) -> None:
    sources = _with_unopened([work.final(source) for source in plan.sources], request.inputs)
    is_done = (
        not plan.undone
        and _is_finished_with(sources, request.folder)
        and work.is_done(plan, session)
        and is_aggregated(request.folder, sources)
    )
    _begin(request.command, dataclasses.replace(plan, sources=sources), session.progress)
    if is_done:
        return
    _clear_tables(sources, code_digest(), session)
    tally = Tally(session.progress)
    work.do(plan, session, tally)
    for position, source in enumerate(sources):
        if source.batches and not source.still and (source.key in tally.changed or changed_during_run(source)):
            session.progress.fail(source.path, None, CHANGED)
            sources[position] = source._replace(batches=[], frames=0, fault=CHANGED)
    _finish(request, sources, plan.rows + tally.rows, code_digest(), session)


def _with_unopened(sources: Sequence[Source], inputs: Inputs) -> list[Source]:
    """A folder that could not be looked into is a failure of the run."""
    unopened = [Source(path, frames=0, fault=reason, still=False) for path, reason in inputs.failures.items()]
    return sorted([*sources, *unopened], key=lambda source: source.path)


def _begin(stage: str, plan: RunPlan, progress: Progress) -> None:
    for source in plan.sources:
        if source.fault:
            progress.fail(source.path, None, source.fault)
        if not source.still:
            progress.inputs[source.path] = [source.frames, source.frames]
    for batch in plan.undone:
        if not batch.sources[0].still:
            progress.inputs[batch.sources[0].path][0] -= batch.frames
    total = sum(source.frames for source in plan.sources)
    progress.begin(stage, total, "frames", resumed=total - sum(batch.frames for batch in plan.undone))


def _is_finished_with(sources: Sequence[Source], folder: Path) -> bool:
    listing = read_listing(folder)

    def comparable(some: Sequence[Source]) -> list[Source]:
        return [source._replace(batches=tuple(source.batches)) for source in some]

    return listing.finished and comparable(listing.sources) == comparable(sources)


def _clear_tables(sources: Sequence[Source], code: str, session: Session) -> None:
    session.progress.check()
    for name in (TABLE, FAILURES):
        (session.folder / name).unlink(missing_ok=True)
    write_listing(session.folder, sources, code, finished=False)


def _finish(request: RunRequest, sources: Sequence[Source], rows: int, code: str, session: Session) -> None:
    aggregate(sources, rows, session)
    unfamiliar = unfamiliar_recordings(sources, request.header.model, session)
    session.progress.check()
    write_listing(session.folder, sources, code, finished=True, unfamiliar=unfamiliar)
