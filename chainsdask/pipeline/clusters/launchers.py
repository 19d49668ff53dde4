"""The two ways in which started workers are kept going: as a process of the driver's, or as jobs of a queue."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from chainsdask.core.errors import ChainsdaskError
from chainsdask.pipeline.clusters.backoff import Backoff
from chainsdask.pipeline.clusters.batch_systems import BatchSystem, sounds_busy
from chainsdask.pipeline.clusters.commands import WORKER_ENVIRONMENT, RemoteWorkers, log_tail
from chainsdask.pipeline.clusters.queues import Queue


class Launcher(Protocol):
    def tend(self, wanted: int) -> list[str]:
        """Called every second or so with the number of workers that there is work for.

        Returns at once, with warnings of what keeps them from starting. Raises if they cannot be had at all.
        """

    def close(self) -> None: ...


class ProcessLauncher:
    """Workers under a command of their own. Unlike multiprocessing, that never runs the caller's script again."""

    def __init__(self, command: list[str], log: Path, workers_log: Path | None = None) -> None:
        """If the command is one such as srun, its own words go to `log`, and the workers write to `workers_log`."""
        self._command = command
        self._log = log
        self._workers_log = workers_log
        self._relaunching = Backoff(time.monotonic)
        self._process = self._start()

    def tend(self, wanted: int) -> list[str]:
        if self._process.poll() is None:
            return []
        words = log_tail(self._log).strip()
        if self._workers_log is None:
            raise ChainsdaskError(f"the workers have stopped. The end of their log:\n{words}")
        last_line = words.rpartition("\n")[2]
        if not sounds_busy(last_line):
            raise ChainsdaskError(
                f"the workers have stopped. {words}\nThe end of their log:\n{log_tail(self._workers_log)}"
            )
        if self._relaunching.is_due():
            self.close()
            self._process = self._start()
        return [f"the queue is busy, and will be asked again ({last_line})"]

    def close(self) -> None:
        # Every write is atomic, so there is nothing for workers to finish.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        self._relaunching.wait_longer()
        with self._log.open("wb") as output:
            try:
                return subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=os.environ | WORKER_ENVIRONMENT,
                    start_new_session=True,  # Ctrl-C reaches the driver alone, which then ends them.
                )
            except OSError as error:
                raise ChainsdaskError(f"{self._command[0]} could not start workers: {error.strerror}") from None


class QueueLauncher:
    """Tends a queue on another thread, so that a command that hangs holds up neither results nor progress."""

    def __init__(
        self,
        workers: RemoteWorkers,
        scratch: Path,
        connected: Callable[[], Mapping[str, bool]],
        say: Callable[[str], None],
    ) -> None:
        """`connected()` gives each connected worker's name, and whether it is busy."""
        self._system = BatchSystem(workers.profile.scheduler, scratch)
        self._queue = Queue(workers, self._system)
        self._connected = connected
        self._say = say
        self._thread = ThreadPoolExecutor(1)
        self._tending: Future[None] | None = None

    def tend(self, wanted: int) -> list[str]:
        if self._tending is None or self._tending.done():
            if self._tending:
                self._tending.result()
            self._tending = self._thread.submit(self._queue.tend, wanted, self._connected())
        return self._queue.warnings

    def close(self) -> None:
        self._system.is_closing = True
        self._thread.shutdown()
        if left := self._queue.close():
            self._say(
                f"warning: the queue did not answer, so these worker jobs may be left: {' '.join(left)}. "
                "Each will end by itself as soon as it runs"
            )
