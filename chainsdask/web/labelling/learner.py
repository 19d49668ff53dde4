"""When to train while someone labels, and how each model did."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from chainsdask.core.catalogue import QUICK
from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.store.folders import write_json
from chainsdask.store.headers import ModelHeader
from chainsdask.store.models import trained_header
from chainsdask.web.labelling.training import Training, TrainingProgress

FEWEST_FRAMES = 10
# It trains again after this many more frames, or this share more. Sooner keeps the machine busy for little gain.
_MORE_FRAMES, _MORE_SHARE = 5, 0.1
# A login node has many cores, and other users.
_MOST_QUICK_WORKERS = 4
# Object detectors have no --effort. These settings trade accuracy for a training of seconds.
_QUICK_FOR_OBJECTS = ("--set", "views=400", "--set", "steps=600", "--set", "rows=20000")
_WORK = ".chainsdask"


class Score(msgspec.Struct, frozen=True):
    """How a model did on the frames that it kept aside."""

    frames: int
    error: float | None
    """For parts, the median in pixels. For objects, the percentage by which average precision falls short."""


class LearnerState(msgspec.Struct, frozen=True):
    progress: TrainingProgress | None
    is_final: bool
    """Whether the training under way, or else the last one, is of the real model."""
    fault: str
    scores: list[Score]
    """Of each quick model."""
    next_at: int
    """The number of finished frames at which it next trains."""
    final: Score | None


class Learner:
    def __init__(self, project: Path, start: Callable[[Path, Path, Sequence[str]], Training] = Training) -> None:
        self.final_folder = project / "model"
        self._quick_folder = project / _WORK / "quick-model"
        self._scores_file = project / _WORK / "scores.json"
        self._project = project
        self._start = start
        self._lock = threading.RLock()
        self._training: Training | None = None
        self._is_final = False
        self._is_closed = False
        self._fault = ""
        self._scores: list[Score] = []
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._scores = msgspec.json.decode(self._scores_file.read_bytes(), type=list[Score])
        self._tried_at = self._scores[-1].frames if self._scores and _header_in(self._quick_folder) else 0
        self._final = _header_in(self.final_folder)
        trained = [folder for folder in (self._quick_folder, self.final_folder) if _header_in(folder)]
        self._fresh_model = max(trained, key=lambda folder: (folder / "zarr.json").stat().st_mtime, default=None)

    def step(self, finished_frames: int, scheme: Scheme) -> None:
        """Note a training that has ended, and start a quick one if it is due."""
        with self._lock:
            if self._training and not self._training.is_running:
                self._finish(self._training)
            if not self._training and not self._is_closed and finished_frames >= self._next_at():
                self._tried_at = finished_frames
                effort = _QUICK_FOR_OBJECTS if scheme.classes else ("--effort", QUICK)
                workers = min(os.cpu_count() or 1, _MOST_QUICK_WORKERS)
                self._begin(self._quick_folder, [*effort, "--workers", str(workers)])

    def train_final(self, effort: str, finished_frames: int, scheme: Scheme) -> None:
        with self._lock:
            if self._training and self._is_final:
                raise UsageError("the model is being trained already")
            self.stop()
            self._tried_at = max(self._tried_at, finished_frames)
            self._begin(self.final_folder, [] if scheme.classes else ["--effort", effort])

    def take_fresh_model(self) -> Path | None:
        """The folder of a model that has been trained since the last call."""
        with self._lock:
            folder = self._fresh_model
            self._fresh_model = None
        return folder

    def state(self) -> LearnerState:
        training = self._training
        final = _score_of(self._final, len(self._final.trained_on)) if self._final else None
        progress = training.progress() if training else None
        return LearnerState(progress, self._is_final, self._fault, self._scores, self._next_at(), final)

    def stop(self) -> None:
        with self._lock:
            if self._training:
                self._training.stop()
            self._training = None

    def close(self) -> None:
        self._is_closed = True
        self.stop()

    def _next_at(self) -> int:
        return max(self._tried_at + max(_MORE_FRAMES, round(_MORE_SHARE * self._tried_at)), FEWEST_FRAMES)

    def _begin(self, folder: Path, options: Sequence[str]) -> None:
        self._fault = ""
        self._is_final = folder == self.final_folder
        self._training = self._start(self._project, folder, options)

    def _finish(self, training: Training) -> None:
        header = _header_in(training.out)
        self._fault = training.fault
        if header and not training.fault:
            self._fresh_model = training.out
            if self._is_final:
                self._final = header
            else:
                self._scores = [*self._scores, _score_of(header, self._tried_at)]
                with contextlib.suppress(OSError):  # Only the chart would lose it.
                    write_json(self._scores_file, self._scores)
        self._training = None


def _header_in(folder: Path) -> ModelHeader | None:
    try:
        return trained_header(folder)
    except ChainsdaskError:
        return None


def _score_of(header: ModelHeader, frames: int) -> Score:
    figure = header.validation.get("median_px" if header.finds == "parts" else "ap50")
    if figure is None or math.isnan(figure):
        return Score(frames, None)
    return Score(frames, figure if header.finds == "parts" else 100 * (1 - figure))
