"""What every computing command stands on: a folder that it alone writes to, its progress, and a cluster."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from chainsdask.core.method import Arguments
from chainsdask.io.drafts import sweep_drafts
from chainsdask.pipeline.clusters.cluster import Cluster, Where
from chainsdask.pipeline.progress import Progress
from chainsdask.store.folders import check_claim, sweep, write_header
from chainsdask.store.lock import Lock

_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Session:
    folder: Path
    progress: Progress
    cluster: Cluster

    def map(
        self, stage: str, task: Callable[[*Arguments], _Result], jobs: Sequence[tuple[*Arguments]]
    ) -> list[_Result]:
        """`task(*job)` for each job, in order."""
        results: dict[int, _Result] = {}
        if jobs:
            self.progress.begin(stage, len(jobs), "tasks")
        for position, result in self.cluster.run(self.progress, stage, task, jobs, len(jobs)):
            results[position] = result
            self.progress.advance()
        return [results[position] for position in range(len(jobs))]


def _cluster(folder: Path, where: Where) -> contextlib.AbstractContextManager[Cluster]:
    given = where.get("cluster")
    return contextlib.nullcontext(given) if isinstance(given, Cluster) else Cluster(folder, **where)


@contextlib.contextmanager
def writing(command: str, folder: Path, kind: str, where: Where, accept: Callable[[], None]) -> Iterator[Session]:
    """A session that holds the lock of a model or a run. `accept` may refuse it, before anything is changed."""
    cluster = _cluster(folder, where)
    if check_claim(folder, kind):
        write_header(folder, kind, {})
    with Lock(folder) as lock:
        accept()
        sweep(folder)
        sweep_drafts(folder)
        with Progress(command, folder, where.get("quiet", False), lock.check) as progress, cluster as running:
            running.sweep()
            yield Session(folder, progress, running)


@contextlib.contextmanager
def reading(command: str, folder: Path, where: Where) -> Iterator[Session]:
    """A session that changes nothing in the model or run that it reads."""
    with Progress(command, None, where.get("quiet", False)) as progress, _cluster(folder, where) as cluster:
        yield Session(folder, progress, cluster)
