"""The course of a run, whatever fills it: refuse a mix, plan, work, and aggregate."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.aggregation import FAILURES, TABLE, aggregate
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.planning import Plan
from chainsdask.pipeline.session import Session, writing
from chainsdask.store.folders import write_header
from chainsdask.store.runs import StoredRun, write_sources


@contextlib.contextmanager
def run_session(command: str, folder: Path, header: dict[str, Any], where: Where) -> Iterator[Session]:
    """A session on a new run, or on one whose `identity`, a dict of all that decides its results, is the same."""

    def accept(before: dict[str, Any]) -> None:
        old = before.get("identity", header["identity"])
        changed = [key for key in old | header["identity"] if old.get(key) != header["identity"].get(key)]
        if changed and any(folder.glob("s*/*/zarr.json")):
            raise UsageError(
                f"{folder}: it holds results from another {' and '.join(changed)}, which must not mix with new ones; "
                "choose another --out, or delete that folder"
            )

    with writing(command, folder, "run", where, accept) as session:
        write_header(folder, "run", header)
        yield session


def carry_out(plan: Plan, session: Session, stage: str, work: Callable[[], int], always: bool = False) -> None:
    """Do the plan's undone batches by `work`, which returns their number of rows, and then write the tables.

    If all is as the last command left it, nothing is done, unless `always`.
    """
    folder, progress = session.folder, session.progress
    run = StoredRun(folder)
    listed = [(source.key, list(source.batches), source.fault) for source in run.sources]
    unchanged = run.finished and listed == [(source.key, list(source.batches), source.fault) for source in plan.sources]
    for source in plan.sources:
        if source.fault:
            progress.fail(source.path, None, source.fault)
        if not source.still:
            progress.inputs[source.path] = [source.frames, source.frames]
    for batch in plan.undone:
        if not batch.sources[0].still:
            progress.inputs[batch.sources[0].path][0] -= batch.frames
    total = sum(source.frames for source in plan.sources)
    progress.check()
    if unchanged and not always and not plan.undone and all((folder / name).exists() for name in (TABLE, FAILURES)):
        progress.begin(stage, total, "frames", resumed=total)
        return
    write_sources(folder, plan.sources, finished=False)
    for name in (TABLE, FAILURES):
        (folder / name).unlink(missing_ok=True)
    progress.begin(stage, total, "frames", resumed=total - sum(batch.frames for batch in plan.undone))
    aggregate(plan.sources, run.names, plan.rows + work(), session)
    progress.check()
    write_sources(folder, plan.sources, finished=True)
