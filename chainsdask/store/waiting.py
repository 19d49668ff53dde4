"""Taking a folder's lock once its holder has done, for work that is too short to be worth refusing."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.store.lock import SILENCE, Lock

_SECONDS_BETWEEN_TRIES = 0.05
# Long enough for the lock of a holder that died on another host to lapse.
_MOST_SECONDS = 2 * SILENCE


@contextlib.contextmanager
def lock_when_free(folder: Path, is_needed: Callable[[], bool] = lambda: True) -> Iterator[Lock | None]:
    """The lock, or None if it ceased to be needed during the wait."""
    deadline = time.monotonic() + _MOST_SECONDS
    with contextlib.ExitStack() as stack:
        lock = None
        while lock is None and is_needed():
            try:
                lock = stack.enter_context(Lock(folder))
            except UsageError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_SECONDS_BETWEEN_TRIES)
        yield lock
