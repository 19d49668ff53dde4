"""Running a stage's tasks on a cluster, which starts when it is first needed."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import msgspec

from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.clusters.dashboard import joined_page_link, page_link, tunnel_command
from chainsdask.pipeline.clusters.dispatch import StageTasks, dispatch
from chainsdask.pipeline.clusters.keys import remove_stale_keys
from chainsdask.pipeline.clusters.profile import Profile, read_profile
from chainsdask.pipeline.clusters.supervision import Supervisor
from chainsdask.pipeline.clusters.tasks import COMPILING, Compiles, call
from chainsdask.pipeline.progress import Progress

_Result = TypeVar("_Result")
_SECONDS_TO_JOIN = 15


class Where(TypedDict, total=False):
    """Where a command computes. With none of the first four, on every core that this process may use."""

    workers: int | None
    """This many local processes of one thread each; with `cluster`, the most to start."""
    scheduler: str | None
    """The address of a running Dask scheduler."""
    cluster: "StrPath | Cluster | None"
    """A profile's name or file."""
    client: Any
    """A `distributed.Client`."""
    quiet: bool
    """Print nothing."""


class Cluster(contextlib.ExitStack):
    def __init__(self, shared: Path, **where: Unpack[Where]) -> None:
        """`shared` is a folder that the workers can reach."""
        super().__init__()
        _check(where)
        self._logs = shared / ".cluster"
        self._profile = _profile_of(where)
        self._address = where.get("scheduler")
        self._client: Any = where.get("client")
        self._is_joined = self._address is not None or self._client is not None
        self.is_local = not self._is_joined and self._profile.scheduler == "local"
        self._driver = uuid.uuid4().hex
        self._dashboard = ""
        self._supervisor: Supervisor | None = None
        self._progress: Progress | None = None
        self._compilations: set[str] = set()

    @property
    def most_workers(self) -> int:
        from dask.system import CPU_COUNT

        return self._profile.most_workers or CPU_COUNT

    def sweep(self) -> None:
        """Remove the keys that a killed driver left. Only the holder of the lock may."""
        if self._client is None:
            remove_stale_keys(self._logs)

    def run(
        self,
        progress: Progress,
        stage: str,
        task: Callable[..., _Result],
        jobs: Iterable[tuple[Any, ...]],
        count: int,
        compiles: Compiles | None = None,
    ) -> Iterator[tuple[int, _Result]]:
        """The position and the result of each of `count` jobs, as they finish. Few are in flight at once."""
        is_not_worth_starting = count == 1 and self.is_local and self._client is None
        if count == 0 or is_not_worth_starting:
            for position, job in enumerate(jobs):
                yield position, call(task, job)
                progress.tick()
            return
        import distributed

        try:
            with distributed.span("chainsdask", stage):
                tick = functools.partial(self._connect(progress).tick, progress)
                yield from dispatch(self._client, StageTasks(stage, task, jobs, count, compiles), tick)
        except distributed.KilledWorker:
            raise ChainsdaskError(f"{stage}: workers keep dying on one task; are they short of memory?") from None
        except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
            raise ChainsdaskError("the scheduler has gone; give the same command again to resume") from None

    def _connect(self, progress: Progress) -> Supervisor:
        if self._supervisor is None:
            self._supervisor = self._join() if self._is_joined else self._start()
            self._client.subscribe_topic(COMPILING, self._notice_compiling)
        # One cluster may serve several commands in turn, as in a job file.
        if self._progress is not progress:
            self._progress = progress
            self._show_dashboard(progress)
        return self._supervisor

    def _join(self) -> Supervisor:
        from distributed import Client

        if self._client is None:
            try:
                client = Client(self._address, set_as_default=False, timeout=_SECONDS_TO_JOIN)
            except (OSError, ValueError) as error:
                raise UsageError(f"--scheduler {self._address}: {error}") from None
            self._client = self.enter_context(client)
        return Supervisor(self._client, None, f"start some for the scheduler at {self._client.scheduler.address}")

    def _start(self) -> Supervisor:
        from chainsdask.pipeline.clusters.starting import started

        profile = self._profile
        if self.is_local:
            profile = msgspec.structs.replace(profile, most_workers=self.most_workers)
            why_no_workers = "they are slow to start, so this machine may be overloaded"
        else:
            why_no_workers = f"they may be waiting in the queue, or unable to connect: see any logs in {self._logs}"
        cluster = self.enter_context(started(profile, self._logs, self._say))
        self._client = cluster.client
        self._dashboard = cluster.dashboard
        return Supervisor(cluster.client, cluster.launcher, why_no_workers)

    def _show_dashboard(self, progress: Progress) -> None:
        if self._is_joined:
            link = joined_page_link(self._client, self._driver, progress.folder)
        else:
            link = page_link(self._client, self._dashboard, self._driver, progress.folder)
        if not link:
            return
        progress.announce_dashboard(link)
        if not self.is_local and (tunnel := tunnel_command(link)):
            progress.say(f"  from another machine, first: {tunnel}")

    def _notice_compiling(self, event: tuple[float, str]) -> None:
        _time, what = event
        if what not in self._compilations:
            self._compilations.add(what)
            self._say(f"compiling {what}; this happens once")

    def _say(self, message: str) -> None:
        if self._progress:
            self._progress.say(message)


def _check(where: Where) -> None:
    workers = where.get("workers")
    starts_workers = workers is not None or where.get("cluster") is not None
    ways = [starts_workers, where.get("scheduler") is not None, where.get("client") is not None]
    if ways.count(True) > 1:
        raise UsageError("give only one of --workers or --cluster, --scheduler, and a client")
    if workers is not None and workers < 1:
        raise UsageError(f"--workers {workers}: give 1 or more")


def _profile_of(where: Where) -> Profile:
    name = where.get("cluster")
    profile = Profile("local") if name is None or isinstance(name, Cluster) else read_profile(name)
    most_workers = where.get("workers") or profile.most_workers
    if most_workers is None:
        return profile
    return msgspec.structs.replace(profile, most_workers=most_workers, cores=min(profile.cores, most_workers))
