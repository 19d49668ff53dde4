"""What surrounds every task, on a worker or in the driver's own process."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from chainsdask.store.bundles import make_folder, refresh

COMPILING = "chainsdask-compiling"


@dataclasses.dataclass(frozen=True)
class Compiles:
    """The name of a task that needs machine code, which workers take turns to make, and what the user hears of it."""

    name: str
    what: str = "for this kind of CPU"


def call(task: Callable[..., Any], job: tuple[Any, ...], compiles: Compiles | None = None) -> Any:
    """`task(*job)` on one thread."""
    with _one_thread(), _in_turn(compiles) if compiles else contextlib.nullcontext():
        return task(*job)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Dask's limits do not reach OpenCV, and a cluster that was started elsewhere may have none."""
    import cv2

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(threads)


@functools.lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> Any:
    """Finding them takes half as long as a frame, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextlib.contextmanager
def _in_turn(compiles: Compiles) -> Iterator[None]:
    """The first worker on each kind of CPU compiles the task by running it, while the others wait for its code."""
    import distributed

    from chainsdask.core.jit import compiled_mark

    mark = compiled_mark(compiles.name)
    if not mark.exists():
        with distributed.Lock(str(mark)):
            refresh(mark)  # The worker that held the lock may be on another node.
            if not mark.exists():
                distributed.get_worker().log_event(COMPILING, compiles.what)
                yield
                make_folder(mark.parent)
                mark.touch()
                return
    yield
