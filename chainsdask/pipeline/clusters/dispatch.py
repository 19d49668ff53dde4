"""Feeding one stage's tasks to a cluster, a few at a time: a large graph would stall the scheduler."""

import contextlib
import dataclasses
import itertools
import queue
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from chainsdask.pipeline.clusters.tasks import Compiles, call

_SECONDS_BETWEEN_TICKS = 1.0
_SECONDS_TO_FETCH = 5.0
_TASKS_PER_THREAD = 3
"""Enough that no worker waits for the driver. More would only make work for the scheduler."""


@dataclasses.dataclass(frozen=True)
class StageTasks:
    stage: str
    task: Callable[..., Any]
    jobs: Iterable[tuple[Any, ...]]
    count: int
    compiles: Compiles | None


def dispatch(client: Any, tasks: StageTasks, tick: Callable[[int], int]) -> Iterator[tuple[int, Any]]:
    """The position and the result of each job, as they finish.

    `tick` is called every second or sooner with the number of jobs left, and returns the cluster's number of threads.
    """
    # The dashboard groups tasks by the words before the first hyphenated number.
    group = "_".join(tasks.stage.replace(",", "").split())
    prefix = f"{group}-{uuid.uuid4().int % 10**8}"
    waiting = enumerate(tasks.jobs)
    in_flight: dict[Any, int] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    left = tasks.count
    try:
        while left:
            room = _TASKS_PER_THREAD * max(tick(left), 2) - len(in_flight)
            for position, job in itertools.islice(waiting, max(room, 0)):
                bound = _BoundTask(tasks.task, job, tasks.compiles)
                future = client.submit(bound, key=f"{prefix}-{position}", priority=-position)
                in_flight[future] = position
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_SECONDS_BETWEEN_TICKS)
            except queue.Empty:
                continue
            try:
                result = future.result(timeout=_SECONDS_TO_FETCH)
            except TimeoutError:
                if future.status == "error":  # The task's own.
                    raise
                finished.put(future)  # The result was lost with its worker, and is being computed again.
                continue
            left -= 1
            yield in_flight.pop(future), result
    finally:
        with contextlib.suppress(Exception):
            if in_flight and client.status == "running":
                client.cancel(list(in_flight))


class _BoundTask:
    """A task with its arguments, hidden from Dask, which would search them for keys and rebuild their containers."""

    def __init__(self, task: Callable[..., Any], job: tuple[Any, ...], compiles: Compiles | None) -> None:
        self._task = task
        self._job = job
        self._compiles = compiles

    def __call__(self) -> Any:
        return call(self._task, self._job, self._compiles)
