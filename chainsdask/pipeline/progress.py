"""A command's progress: bars on a terminal, log lines elsewhere, and status.json for other shells and the dashboard."""

import contextlib
import dataclasses
import datetime
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bars

from chainsdask.pipeline.privacy import is_public_log
from chainsdask.pipeline.status import (
    Failure,
    InputStatus,
    StageStatus,
    State,
    Status,
    remove_dashboard_link,
    write_dashboard_link,
    write_status,
)

LATEST = ".latest"
"""The folder of pictures for the dashboard."""
_SECONDS_BETWEEN_SAVES = 1.0
_SECONDS_BETWEEN_LINES = 10.0
# status.json is written every second, so it lists only so many.
_MOST_FAILURES = 100
_MOST_INPUTS = 5000
# In seconds. An estimate is no surer than this.
_ROUNDED_TO = 5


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
        phrases = [f"{self.done:,}/{self.total:,} {self.unit}"]
        if self.rate:
            phrases.append(f"{self.rate:,.1f} {self.unit}/s")
        if self.done >= self.total:
            phrases.append(f"in {duration(self.seconds)}")
        elif self.seconds_left is not None:
            phrases.append(f"{duration(self.seconds_left)} left")
        return ", ".join(phrases)

    def status(self) -> StageStatus:
        return StageStatus(**dataclasses.asdict(self), rate=self.rate, seconds_left=self.seconds_left, text=str(self))


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(datetime.timedelta(seconds=round(seconds)))


class _TimeLeft(NamedTuple):
    """Of a command that has many stages."""

    end: float

    def __str__(self) -> str:
        seconds = _ROUNDED_TO * math.ceil((self.end - time.monotonic()) / _ROUNDED_TO)
        return f"about {datetime.timedelta(seconds=seconds)} left in all" if seconds > 0 else "nearly done"


class Progress:
    """With a `folder`, the state is saved there. `check` is called before each save, and may stop the command."""

    def __init__(
        self, command: str, folder: Path | None, quiet: bool, check: Callable[[], None] = lambda: None
    ) -> None:
        self.folder = folder
        self.check = check
        self.inputs: dict[str, list[int]] = {}
        """Frames done and in all, of each video."""
        self._command = command
        self._quiet = quiet
        self._started = time.time()
        self._stages: list[Stage] = []
        self._failures: list[Failure] = []
        self._failure_count = 0
        self._warnings: list[str] = []
        self._last_save = 0.0
        self._last_line = 0.0
        self._stage_start = 0.0
        self._bars = None if quiet else _terminal_bars()
        self._bar = TaskID(0)
        self._time_left: _TimeLeft | None = None
        self._whole_bar: TaskID | None = None

    def __enter__(self) -> "Progress":
        if self._bars:
            self._bars.start()
        if self.folder:
            remove_dashboard_link(self.folder)  # A killed command leaves its own.
        self._save("running")
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._time_left = None
        if self._bars:
            if self._whole_bar is not None:
                self._bars.remove_task(self._whole_bar)
            self._bars.stop()
        self._warnings = []
        with contextlib.suppress(Exception):
            self.check()
            self._save(_final_state(error), error)
            if self.folder:
                remove_dashboard_link(self.folder)

    def say(self, message: str) -> None:
        if self._bars:
            self._bars.console.print(message, markup=False, highlight=False, soft_wrap=True)
        elif not self._quiet:
            print(message, file=sys.stderr, flush=True)

    def announce_dashboard(self, link: str) -> None:
        """Give the link, which holds a token, to the command's owner and to nobody else."""
        if self.folder:
            with contextlib.suppress(OSError):  # The command can do without.
                write_dashboard_link(self.folder, link)
        if not is_public_log(sys.stderr):
            self.say(f"dashboard: {link}")
        elif self.folder:
            self.say(f"dashboard: others can read this log, so get the link from chainsdask status {self.folder}")

    def set_warnings(self, warnings: Sequence[str]) -> None:
        """Replace the list of what is holding the work up. Each is printed when it joins the list."""
        for warning in warnings:
            if warning not in self._warnings:
                self.say(f"warning: {warning}")
        if self._warnings and not warnings:
            self.say("nothing is holding the work up any more")
        self._warnings = list(warnings)

    def begin(self, name: str, total: int, unit: str, resumed: int = 0) -> None:
        """Start a stage, or add to the last one if it has the same name."""
        if not self._stages or self._stages[-1].name != name:
            self._stages.append(Stage(name, unit, total=0))
            if self._bars:
                self._bar = self._bars.add_task(name, total=total, stage=self._stages[-1])
        stage = self._stages[-1]
        stage.total += total
        stage.done += resumed
        stage.resumed += resumed
        self._stage_start = time.monotonic() - stage.seconds
        self._last_line = time.monotonic()
        self.advance(0)

    def expect(self, seconds: float) -> None:
        """The whole command should end in so long."""
        self._time_left = _TimeLeft(time.monotonic() + seconds)
        if self._bars:
            if self._whole_bar is None:
                self._whole_bar = self._bars.add_task(self._command, total=None, stage="")
            self._bars.update(self._whole_bar, stage=self._time_left)

    def _with_time_left(self, text: str) -> str:
        return f"{text}; {self._time_left}" if self._time_left else text

    def advance(self, units: int = 1) -> None:
        stage = self._stages[-1]
        stage.done += units
        stage.seconds = time.monotonic() - self._stage_start
        if self._bars:
            self._bars.update(self._bar, completed=stage.done, total=stage.total)
        elif stage.done >= stage.total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(self._with_time_left(f"{stage.name}: {stage}"))

    def fail(self, source: str, frame: int | None, reason: str) -> None:
        self._failure_count += 1
        if len(self._failures) < _MOST_FAILURES:
            self._failures.append(Failure(source, frame, reason))

    def tick(self) -> None:
        if time.monotonic() - self._last_save > _SECONDS_BETWEEN_SAVES:
            self.check()
            self._save("running")

    def _save(self, state: State, error: BaseException | None = None) -> None:
        self._last_save = time.monotonic()
        if self.folder is None:
            return
        inputs = [InputStatus(source, done, total) for source, (done, total) in self.inputs.items()]
        stages = [stage.status() for stage in self._stages]
        if stages:
            stages[-1] = dataclasses.replace(stages[-1], text=self._with_time_left(stages[-1].text))
        current = Status(
            command=self._command,
            state=state,
            error=str(error or ""),
            started=self._started,
            updated=time.time(),
            stages=stages,
            inputs=sorted(inputs, key=_under_way_first)[:_MOST_INPUTS],
            failed=self._failure_count,
            failures=self._failures,
            warnings=self._warnings,
        )
        with contextlib.suppress(OSError):  # On a full disk, the task that cannot write says so.
            write_status(self.folder, current)


def _terminal_bars() -> Bars | None:
    console = Console(stderr=True)
    if not console.is_terminal:
        return None
    name = TextColumn("{task.description}", markup=False)
    figures = TextColumn("{task.fields[stage]}", markup=False)
    return Bars(name, BarColumn(24), figures, console=console)


def _final_state(error: BaseException | None) -> State:
    if error is None:
        return "finished"
    return "failed" if isinstance(error, Exception) else "interrupted"


def _under_way_first(video: InputStatus) -> tuple[bool, bool]:
    is_finished = video.done >= video.total
    is_waiting = video.done == 0
    return is_finished, is_waiting
