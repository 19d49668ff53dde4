"""The train command, run beside the page in a process of its own."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psutil

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.status import read_status

# 3 is for a model that was trained, though some frames could not be read.
_TRAINED_STATUSES = (0, 3)
_NICENESS = 10
_SECONDS_TO_STOP = 10


class TrainingProgress(msgspec.Struct, frozen=True):
    stage: str
    share: float
    """Of that stage."""
    seconds: float


class Training:
    def __init__(self, project: Path, out: Path, options: Sequence[str]) -> None:
        self.out = out
        self._started = time.time()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 It lasts as long as this object.
        words = [sys.executable, "-P", "-m", "chainsdask", "train", str(project), "--out", str(out), "--quiet"]
        self._process = subprocess.Popen(
            [*words, *options], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=self._log
        )
        with contextlib.suppress(psutil.Error):  # The page comes first.
            psutil.Process(self._process.pid).nice(_NICENESS)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def fault(self) -> str:
        """Once it has ended: why it failed, if it did."""
        if self._process.returncode in _TRAINED_STATUSES:
            return ""
        self._log.seek(0)
        lines = self._log.read().strip().splitlines()
        return lines[-1].removeprefix("chainsdask train: ") if lines else "it was ended from outside"

    def progress(self) -> TrainingProgress:
        seconds = time.time() - self._started
        with contextlib.suppress(UsageError):  # It has saved none yet.
            status = read_status(self.out)
            if status.started >= self._started and status.stages:
                stage = status.stages[-1]
                return TrainingProgress(stage.name, stage.done / max(stage.total, 1), seconds)
        return TrainingProgress("starting", 0, seconds)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
