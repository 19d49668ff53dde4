"""Slow work that a page does not wait for."""

import threading
import traceback
from collections.abc import Callable

from chainsdask.core.errors import ChainsdaskError

_SECONDS_IDLE = 1.0
_SECONDS_TO_STOP = 5.0


class Worker:
    """Calls `step` again and again in a thread: at once while it returns True, and else after a pause or a `wake`."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self.fault = ""
        """Why the last step failed, if it did."""
        self._step = step
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._starting = threading.Lock()
        self._woken = threading.Event()
        self._is_stopped = False

    def wake(self) -> None:
        """The first call starts it."""
        if self._starting.acquire(blocking=False):
            self._thread.start()
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(_SECONDS_TO_STOP)

    def _run(self) -> None:
        while not self._is_stopped:
            self._woken.clear()
            has_more = False
            try:
                has_more = self._step()
                self.fault = ""
            except Exception as error:  # The page must go on, and say why it gets no help.
                if not isinstance(error, ChainsdaskError | OSError) and self.fault != str(error):
                    traceback.print_exc()
                self.fault = str(error)
            if not has_more:
                self._woken.wait(_SECONDS_IDLE)
