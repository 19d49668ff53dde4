"""Pauses between commands to a queue's controller."""

import math
from collections.abc import Callable

# Seconds between tries of one kind of command. Shorter pauses replace a lost job sooner, and load the controller.
_SHORTEST_PAUSE = 10.0
_LONGEST_PAUSE = 60.0


class Backoff:
    """When a command may next be given. Each pause is twice the last."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._pause = _SHORTEST_PAUSE
        self._due = -math.inf

    def is_due(self) -> bool:
        return self._clock() >= self._due

    def wait_longer(self) -> None:
        self._due = self._clock() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def start_again(self) -> None:
        """Go back to the shortest pause. A try that is already sooner than that is not put off."""
        self._pause = _SHORTEST_PAUSE
        soon = self._clock() + _SHORTEST_PAUSE
        self._due = soon if self.is_due() else min(self._due, soon)
