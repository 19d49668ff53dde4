"""What surrounds every task, on a worker or in the driver's own process."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

COMPILING = "chainsdask-compiling"


def call(task: Callable[..., Any], job: tuple[Any, ...], compiles: str | None = None) -> Any:
    """`task(*job)` on one thread. `compiles` names a task that needs machine code, which workers take turns to make."""
    with _one_thread(), _in_turn(compiles) if compiles else contextlib.nullcontext():
        return task(*job)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Dask's limits do not reach OpenCV, and a cluster that was started elsewhere may have none."""
    import cv2
    from threadpoolctl import threadpool_limits

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)


@contextlib.contextmanager
def _in_turn(name: str) -> Iterator[None]:
    """The first worker on each kind of CPU compiles the task by running it, while the others wait for its code."""
    import distributed

    from chainsdask.jit import compiled_mark

    mark = compiled_mark(name)
    if not mark.exists():
        with distributed.Lock(str(mark)):
            if not mark.exists():
                distributed.get_worker().log_event(COMPILING, name)
                yield
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
                return
    yield
