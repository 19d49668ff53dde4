"""Noticing that workers are not working. Dask tells a client nothing of it, and the command would only seem slow."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

# Shorter waits would warn sooner, and also of workers that are only starting, collecting garbage or compiling.
_SECONDS_WITHOUT_WORKERS = 20.0
_SECONDS_PAUSED = 10.0
_SECONDS_SILENT = 40.0
_MOST_NAMED = 3


@dataclasses.dataclass(frozen=True)
class WorkerState:
    name: str
    is_paused: bool
    last_seen: float
    """On the scheduler's clock, which need not agree with this host's."""


def worker_states(client: Any) -> list[WorkerState]:
    workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"].values()
    return [WorkerState(str(worker["name"]), worker["status"] == "paused", worker["last_seen"]) for worker in workers]


class HealthMonitor:
    def __init__(self, why_no_workers: str, clock: Callable[[], float]) -> None:
        self._why_no_workers = why_no_workers
        self._clock = clock
        self._empty_since: float | None = None
        self._paused_since: dict[str, float] = {}
        self._unchanged_since: dict[WorkerState, float] = {}

    def warnings(self, workers: Sequence[WorkerState]) -> list[str]:
        """What has been wrong for some time. Call it every few seconds."""
        now = self._clock()
        # Each heartbeat changes a worker's state.
        self._unchanged_since = {worker: self._unchanged_since.get(worker, now) for worker in workers}
        self._paused_since = {
            worker.name: self._paused_since.get(worker.name, now) for worker in workers if worker.is_paused
        }
        if workers:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = now

        warnings = []
        if self._empty_since is not None and now - self._empty_since >= _SECONDS_WITHOUT_WORKERS:
            warnings.append(f"no workers are connected, so nothing is being done; {self._why_no_workers}")
        if paused := [name for name, since in self._paused_since.items() if now - since >= _SECONDS_PAUSED]:
            warnings.append(
                f"{_workers_are(paused)} paused for lack of memory; give each worker a higher memory limit, or none"
            )
        if silent := [worker.name for worker, since in self._unchanged_since.items() if now - since >= _SECONDS_SILENT]:
            warnings.append(f"{_workers_are(silent)} not answering: paused by the system, or cut off from the network")
        return warnings


def _workers_are(names: list[str]) -> str:
    """The start of a sentence about them."""
    if len(names) == 1:
        return f"worker {names[0]} is"
    listed = ", ".join(sorted(names)[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    return f"workers {listed} are"
