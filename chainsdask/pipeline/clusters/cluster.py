"""Running a stage's tasks on a cluster, which starts when it is first needed."""

import contextlib
import getpass
import itertools
import queue
import shutil
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack
from urllib.parse import urlsplit

import msgspec

from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.clusters.commands import LOOPBACK
from chainsdask.pipeline.clusters.profile import Profile, read_profile
from chainsdask.pipeline.clusters.tasks import COMPILING, Compiles, call
from chainsdask.pipeline.progress import Progress

_Result = TypeVar("_Result")
_TICK = 1.0
_TASKS_A_THREAD = 3
# Between stages the queue of work is briefly short, and jobs that were let go would have to queue again.
_SECONDS_BEFORE_SHRINKING = 60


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
        if unknown := set(where) - set(Where.__annotations__):
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        workers, name = where.get("workers"), where.get("cluster")
        self._address, self._client, self._shared = where.get("scheduler"), where.get("client"), shared
        if sum((workers is not None or name is not None, self._address is not None, self._client is not None)) > 1:
            raise UsageError("give only one of --workers or --cluster, --scheduler, and a client")
        if workers is not None and workers < 1:
            raise UsageError(f"--workers {workers}: give 1 or more")
        profile = Profile("local") if name is None or isinstance(name, Cluster) else read_profile(name)
        most = workers or profile.most_workers
        self._profile = msgspec.structs.replace(
            profile, most_workers=most, cores=min(profile.cores, most or profile.cores)
        )
        self._tend: Callable[[int], None] = lambda wanted: None
        self._elsewhere = bool(self._address or self._client or profile.scheduler != "local")
        self._watched: Progress | None = None
        self._demand, self._noticed = (0, 0.0), set[str]()

    @property
    def most_workers(self) -> int:
        from dask.system import CPU_COUNT

        return self._profile.most_workers or CPU_COUNT

    def sweep(self) -> None:
        """Remove the keys that a killed driver left. Only the holder of the lock may."""
        if self._client is None:
            for keys in self._shared.glob(".cluster/keys-*"):
                shutil.rmtree(keys, ignore_errors=True)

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
        if count == 0 or (count == 1 and self._client is None and not self._elsewhere):
            for position, job in enumerate(jobs):
                yield position, call(task, job)
                progress.tick()
            return
        import distributed

        try:
            with distributed.span("chainsdask", stage):
                yield from self._run(self._connect(progress), progress, stage, task, enumerate(jobs), count, compiles)
        except distributed.KilledWorker:
            raise ChainsdaskError(f"{stage}: workers keep dying on one task; are they short of memory?") from None
        except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError):
            raise ChainsdaskError("the scheduler has gone; give the same command again to resume") from None

    def _run(
        self,
        client: Any,
        progress: Progress,
        stage: str,
        task: Callable[..., Any],
        jobs: Iterator[tuple[int, tuple[Any, ...]]],
        left: int,
        compiles: Compiles | None,
    ) -> Iterator[tuple[int, Any]]:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        flying: dict[Any, int] = {}
        # The dashboard groups tasks by the words before the first hyphenated number.
        name = "_".join(stage.replace(",", "").split())
        room, ticked, token = 0, 0.0, uuid.uuid4().int % 10**8
        try:
            while left:
                if time.monotonic() - ticked > _TICK:
                    ticked = time.monotonic()
                    if client.status != "running":
                        raise CancelledError
                    room = _TASKS_A_THREAD * max(sum(client.nthreads().values()), 2)
                    self._ask_for(left)
                progress.tick()
                for position, job in itertools.islice(jobs, max(room - len(flying), 0)):
                    future = client.submit(
                        _Bound(task, job, compiles), key=f"{name}-{token}-{position}", priority=-position
                    )
                    flying[future] = position
                    future.add_done_callback(finished.put)
                with contextlib.suppress(queue.Empty):
                    future = finished.get(timeout=_TICK)
                    # A result is lost with its worker, and is then computed again.
                    while True:
                        with contextlib.suppress(TimeoutError):
                            result = future.result(timeout=5 * _TICK)
                            break
                        if future.status == "error":
                            future.result()
                        self._ask_for(left)
                        progress.tick()
                    left -= 1
                    yield flying.pop(future), result
        finally:
            with contextlib.suppress(Exception):
                if flying and client.status == "running":
                    client.cancel(list(flying))

    def _ask_for(self, tasks: int) -> None:
        if tasks >= self._demand[0] or time.monotonic() - self._demand[1] > _SECONDS_BEFORE_SHRINKING:
            self._demand = tasks, time.monotonic()
        self._tend(self._demand[0])

    def _connect(self, progress: Progress) -> Any:
        from distributed import Client

        from chainsdask.pipeline.clusters.starting import started
        from chainsdask.web.dashboard import show_on_dashboard

        if self._client is None and self._address:
            try:
                self._client = self.enter_context(Client(self._address, set_as_default=False, timeout=15))
            except (OSError, ValueError) as error:
                raise UsageError(f"--scheduler {self._address}: {error}") from None
        elif self._client is None:
            most = self.most_workers if self._profile.scheduler == "local" else self._profile.most_workers
            profile = msgspec.structs.replace(self._profile, most_workers=most)
            self._client, self._tend = self.enter_context(started(profile, self._shared))
        if self._watched is not progress:
            self._watched = progress
            self._client.subscribe_topic(COMPILING, self._notice_compiling)
            if link := show_on_dashboard(self._client, progress.folder):
                self._announce(link, progress)
        return self._client

    def _announce(self, link: str, progress: Progress) -> None:
        progress.dashboard = link
        progress.say(f"dashboard: {link}")
        if self._elsewhere and urlsplit(link).hostname == LOOPBACK:
            port, host = urlsplit(link).port, f"{getpass.getuser()}@{socket.gethostname()}"
            progress.say(f"  from another machine, first: ssh -N -L {port}:{LOOPBACK}:{port} {host}")

    def _notice_compiling(self, event: tuple[float, str]) -> None:
        if self._watched and event[1] not in self._noticed:
            self._noticed.add(event[1])
            self._watched.say(f"compiling {event[1]}; this happens once")


class _Bound:
    """A task with its arguments, hidden from Dask, which would search them for keys and rebuild their containers."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __call__(self) -> Any:
        return call(*self._arguments)
