"""A command's progress: bars on a terminal, log lines elsewhere, and status.json for other shells and the dashboard."""

import contextlib
import dataclasses
import datetime
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from chainsdask.store.folders import write_json

STATUS = "status.json"
LATEST = ".latest"
"""The folder of pictures for the dashboard."""
_SECONDS_BETWEEN_SAVES, _SECONDS_BETWEEN_LINES = 1.0, 10.0
_MOST_FAILURES = 100
_MOST_INPUTS = 5000


@dataclasses.dataclass
class Stage:
    """`resumed` of the `done` units were found already done, and do not count toward the rate."""

    name: str
    unit: str
    total: int
    done: int = 0
    resumed: int = 0
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return (self.done - self.resumed) / max(self.seconds, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None

    def __str__(self) -> str:
        text = f"{self.done:,}/{self.total:,} {self.unit}" + (f", {self.rate:,.1f} {self.unit}/s" if self.rate else "")
        if self.done >= self.total:
            return f"{text}, in {duration(self.seconds)}"
        return text if self.seconds_left is None else f"{text}, {duration(self.seconds_left)} left"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(datetime.timedelta(seconds=round(seconds)))


class Progress:
    """With a `folder`, the state is saved there. `check` is called before each save, and may stop the command."""

    def __init__(
        self, command: str, folder: Path | None, quiet: bool, check: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self.dashboard, self.check = folder, "", check
        self.inputs: dict[str, list[int]] = {}
        """Frames done and in all, of each video."""
        self._command, self._quiet, self._started = command, quiet, time.time()
        self._stages: list[Stage] = []
        self._failures: list[tuple[str, int | None, str]] = []
        self._failed, self._saved, self._logged, self._began = 0, 0.0, 0.0, 0.0
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(24),
            TextColumn("{task.fields[stage]}", markup=False),
        )
        console = Console(stderr=True)
        self._bars = Bars(*columns, console=console) if console.is_terminal and not quiet else None
        self._bar = TaskID(0)

    def __enter__(self) -> "Progress":
        if self._bars:
            self._bars.start()
        self._save("running")
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if self._bars:
            self._bars.stop()
        with contextlib.suppress(Exception):
            self.check()
            self._save(
                "finished" if kind is None else "failed" if isinstance(error, Exception) else "interrupted", error
            )

    def say(self, message: str) -> None:
        if self._bars:
            self._bars.console.print(message, markup=False, highlight=False, soft_wrap=True)
        elif not self._quiet:
            print(message, file=sys.stderr, flush=True)

    def begin(self, name: str, total: int, unit: str, resumed: int = 0) -> None:
        """Start a stage, or add to the last one if it has the same name."""
        if self._stages and self._stages[-1].name == name:
            stage = self._stages[-1]
            stage.total, stage.done, stage.resumed = stage.total + total, stage.done + resumed, stage.resumed + resumed
        else:
            self._stages.append(stage := Stage(name, unit, total, resumed, resumed))
            if self._bars:
                self._bar = self._bars.add_task(name, total=total, stage=stage)
        self._began, self._logged = time.monotonic() - stage.seconds, time.monotonic()
        self.advance(0)

    def advance(self, units: int = 1) -> None:
        stage = self._stages[-1]
        stage.done += units
        stage.seconds = time.monotonic() - self._began
        if self._bars:
            self._bars.update(self._bar, completed=stage.done, total=stage.total)
        elif stage.done >= stage.total or time.monotonic() - self._logged > _SECONDS_BETWEEN_LINES:
            self._logged = time.monotonic()
            self.say(f"{stage.name}: {stage}")

    def fail(self, source: str, frame: int | None, reason: str) -> None:
        self._failed += 1
        if len(self._failures) < _MOST_FAILURES:
            self._failures.append((source, frame, reason))

    def tick(self) -> None:
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.check()
            self._save("running")

    def _save(self, state: str, error: BaseException | None = None) -> None:
        self._saved = time.monotonic()
        if self.folder is None:
            return
        inputs = sorted(self.inputs.items(), key=lambda entry: (entry[1][0] >= entry[1][1], not entry[1][0]))
        status: dict[str, Any] = {
            "command": self._command,
            "state": state,
            "error": str(error or ""),
            "started": self._started,
            "updated": time.time(),
            "dashboard": self.dashboard if state == "running" else "",
            "stages": [
                vars(s) | {"rate": s.rate, "seconds_left": s.seconds_left, "text": str(s)} for s in self._stages
            ],
            "inputs": [{"source": path, "done": done, "total": total} for path, (done, total) in inputs[:_MOST_INPUTS]],
            "failed": self._failed,
            "failures": self._failures,
        }
        with contextlib.suppress(OSError):  # On a full disk, the task that cannot write says so.
            write_json(self.folder / STATUS, status)
