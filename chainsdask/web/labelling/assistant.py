"""What goes on behind the labelling page: training, predicting, and finding the next frames."""

import contextlib
import threading

import numpy as np

from chainsdask.core.errors import ChainsdaskError, UnreadableError, UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.labelling.project import Contents, Project
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.model import Model
from chainsdask.web.background import Worker
from chainsdask.web.labelling.frames import Picker
from chainsdask.web.labelling.learner import Learner
from chainsdask.web.labelling.proposals import Prediction, prediction_of

# A few frames come at once, so that labelling can start while the others are chosen.
_AT_ONCE, _FIRST_FRAMES, _MORE_FRAMES = 2, 14, 8
# With this few frames left to label, it looks for more.
_RUNNING_LOW = 3


class Assistant:
    def __init__(self, project: Project, learner: Learner) -> None:
        self.learner = learner
        self.predictions: dict[str, Prediction] = {}
        self.shown = ""
        """The frame on the screen, which is predicted first."""
        self.is_picking = False
        self._project = project
        self._model: Model | None = None
        self._predicted: set[str] = set()
        """By the present model. Until a frame is, it keeps the last model's prediction."""
        self._predicting = threading.Lock()
        self._has_looked = False
        self._is_stuck = False
        """Whether the last search added no frame. It is then not tried again unasked."""
        self._closing = threading.Event()
        self._notes: list[str] = []
        self._workers = (Worker(self._learn), Worker(self._pick))

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *(worker.fault for worker in self._workers if worker.fault)]

    def wake(self) -> None:
        for worker in self._workers:
            worker.wake()

    def want_frames(self) -> None:
        self.is_picking = True
        self.wake()

    def notice_finished_frame(self, contents: Contents) -> None:
        if len(_unfinished(contents)) <= _RUNNING_LOW and not self._is_stuck:
            self.want_frames()

    def close(self) -> None:
        self._closing.set()
        self.learner.close()
        for worker in self._workers:
            worker.stop()

    def _learn(self) -> bool:
        contents = self._project.contents()
        unfinished = _unfinished(contents)
        self.learner.step(len(contents.frames) - len(unfinished), contents.scheme)
        if folder := self.learner.take_fresh_model():
            model = Model(folder)
            self._model = None if model.header.reference == "boxes" else model
            self._predicted = set()
        # A frame of boxes counts as finished from its first one.
        wanted = [self.shown, *unfinished] if self.shown in contents.frames else unfinished
        frame = next((frame for frame in wanted if frame not in self._predicted), None)
        if self._model is None or frame is None:
            return False
        self._predicted.add(frame)
        with contextlib.suppress(UnreadableError, UsageError):  # The page says so when it shows the frame.
            image = read_frame(Frame(str(self._project.image_path(frame))))
            self.predictions[frame] = self._predict(self._model, image, len(contents.scheme.individuals))
        return True

    def _predict(self, model: Model, image: np.ndarray, individuals: int) -> Prediction:
        with self._predicting:
            rows = call(model.rows, (image, None, Scan(individuals=individuals or None)))
        return prediction_of(rows, model.names, model.threshold)

    def _pick(self) -> bool:
        contents = self._project.contents()
        if not contents.frames and not contents.scheme.is_empty and not self._has_looked:
            self.is_picking = True
        if not self.is_picking:
            return False
        self._has_looked = True
        picker = Picker(self._project, self._closing)
        model = self._model
        individuals = len(contents.scheme.individuals)
        try:
            if contents.frames:
                doubt_of = (lambda image: self._predict(model, image, individuals).doubt) if model else None
                picker.add_varied(_MORE_FRAMES, doubt_of)
            else:
                picker.add_random(_AT_ONCE)
                picker.add_varied(_FIRST_FRAMES, None)
            self._notes = sorted(set(picker.faults))
        except (ChainsdaskError, OSError) as error:
            self._notes = [f"No more frames could be added: {error}"]
        finally:
            self.is_picking = False
        self._is_stuck = len(self._project.contents().frames) == len(contents.frames)
        if self._is_stuck and not self._notes and self._project.videos():
            self._notes = ["The project has every frame of its videos already"]
        return False


def _unfinished(contents: Contents) -> list[str]:
    return [frame for frame, marks in contents.frames.items() if not contents.scheme.is_complete(marks)]
