"""Looking after a cluster while tasks run: asking for workers, and telling the user what holds them up."""

import math
import time
from concurrent.futures import CancelledError
from typing import Any

from chainsdask.pipeline.clusters.health import HealthMonitor, worker_states
from chainsdask.pipeline.clusters.launchers import Launcher
from chainsdask.pipeline.progress import Progress

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_BETWEEN_HEALTH_CHECKS = 3.0
"""The scheduler sends every worker's figures for each, which is too much for every look at a large cluster."""
_SECONDS_BEFORE_SHRINKING = 60.0
"""Between stages the queue of work is briefly short, and jobs that were let go would have to queue again."""


class Supervisor:
    def __init__(self, client: Any, launcher: Launcher | None, why_no_workers: str) -> None:
        """A cluster that someone else started has no `launcher`."""
        self._client = client
        self._launcher = launcher
        self._health = HealthMonitor(why_no_workers, time.monotonic)
        self._health_warnings: list[str] = []
        self._threads = 0
        self._demand = 0
        self._demand_since = -math.inf
        self._last_look = -math.inf
        self._last_health_check = -math.inf

    def tick(self, progress: Progress, tasks_left: int) -> int:
        """Returns the cluster's number of threads."""
        now = time.monotonic()
        if tasks_left >= self._demand or now - self._demand_since > _SECONDS_BEFORE_SHRINKING:
            self._demand = tasks_left
            self._demand_since = now
        if now - self._last_look > _SECONDS_BETWEEN_LOOKS:
            self._last_look = now
            progress.set_warnings(self._look(now))
        progress.tick()
        return self._threads

    def _look(self, now: float) -> list[str]:
        if self._client.status != "running":
            raise CancelledError
        self._threads = sum(self._client.nthreads().values())
        if now - self._last_health_check > _SECONDS_BETWEEN_HEALTH_CHECKS:
            self._last_health_check = now
            self._health_warnings = self._health.warnings(worker_states(self._client))
        launcher_warnings = self._launcher.tend(self._demand) if self._launcher else []
        return self._health_warnings + launcher_warnings
