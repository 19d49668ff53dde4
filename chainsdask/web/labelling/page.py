"""What the labelling page can ask for."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from chainsdask.core import poses
from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labelling.marks import Change, Mark
from chainsdask.io.labelling.project import Contents, Project
from chainsdask.io.labelling.scheme import MOST_NAMES, Scheme
from chainsdask.io.projects import VIDEOS
from chainsdask.web.colours import PALETTE, Palette
from chainsdask.web.labelling.assistant import Assistant
from chainsdask.web.labelling.frames import add_frame
from chainsdask.web.labelling.learner import Learner, LearnerState
from chainsdask.web.labelling.proposals import proposals_for, saved_prediction
from chainsdask.web.pictures import Pictures, exact_image, frame_index, jpeg_of


class FrameEntry(msgspec.Struct, frozen=True):
    name: str
    status: Literal["new", "begun", "done"]
    doubt: float | None


class FrameView(msgspec.Struct, frozen=True):
    name: str
    marks: list[Mark]
    proposals: list[Mark]
    fault: str = ""
    """Why its labels cannot be read."""


class State(msgspec.Struct, frozen=True):
    project: str
    scheme: Scheme
    palette: Palette
    frames: list[FrameEntry]
    shown: FrameView | None
    notes: list[str]
    is_picking: bool
    learner: LearnerState
    detect_command: str


class LabelPage:
    html = "label.html"

    def __init__(self, project: Project, individuals: Sequence[str] = (), learner: Learner | None = None) -> None:
        """`individuals` fill in the form of a project that has no parts yet."""
        self.folder = project.root
        self._individuals = list(individuals)
        self._project = project
        self._assistant = Assistant(project, learner or Learner(project.root))
        self._stills = Pictures()
        self._player = Pictures()
        self._videos: dict[str, str] = {}
        """Their paths, by the names that the page was given."""
        self._detect_command = ""

    @property
    def actions(self) -> Sequence[Callable[..., Any]]:
        return [
            self.state,
            self.frame,
            self.edit,
            self.set_scheme,
            self.guess_pairs,
            self.videos,
            self.video_length,
            self.add_frame,
            self.suggest,
            self.train,
            self.stop_training,
        ]

    @property
    def pictures(self) -> Sequence[Callable[..., bytes]]:
        return [self.labelled_frame, self.video_frame]

    def close(self) -> None:
        self._assistant.close()
        self._stills.close()
        self._player.close()

    def state(self, frame: str = "") -> State:
        contents = self._project.contents()
        scheme = Scheme(individuals=self._individuals) if contents.scheme.is_empty else contents.scheme
        self._assistant.wake()
        learner = self._assistant.learner.state()
        if learner.final and not self._detect_command:
            self._detect_command = self._command_to_detect(scheme)
        return State(
            project=str(self.folder),
            scheme=scheme,
            palette=PALETTE,
            frames=[self._entry(name, marks, scheme) for name, marks in contents.frames.items()],
            shown=self._view(frame, contents) if frame in contents.frames else None,
            notes=[*contents.unreadable.values(), *contents.notes, *self._assistant.notes],
            is_picking=self._assistant.is_picking,
            learner=learner,
            detect_command=self._detect_command,
        )

    def frame(self, frame: str) -> FrameView:
        self._project.image_path(frame)
        self._assistant.shown = frame
        self._assistant.wake()
        return self._view(frame, self._project.contents())

    def edit(self, frame: str, changes: list[Change], insist: bool = False) -> FrameView:
        before = self._project.contents().frames.get(frame, [])
        after = self._project.edit(frame, changes, insist)
        contents = self._project.contents()
        if contents.scheme.is_complete(after) and not contents.scheme.is_complete(before):
            self._assistant.notice_finished_frame(contents)
        return self._view(frame, contents)

    def set_scheme(self, scheme: Scheme) -> None:
        self._project.set_scheme(scheme)
        self._assistant.wake()

    def guess_pairs(self, parts: list[str]) -> list[tuple[str, str]]:
        """The left and right pairs that the names show."""
        parts = parts[:MOST_NAMES]
        unpaired = poses.unpaired(parts)
        clear = [part for part in parts if part not in unpaired]
        order = poses.mirror_order(clear) or ()
        return [(clear[first], clear[second]) for first, second in enumerate(order) if first < second]

    def videos(self) -> list[str]:
        root = Path(os.path.realpath(self.folder))
        paths = [Path(video) for video in self._project.videos()]
        self._videos = {str(path.relative_to(root) if path.is_relative_to(root) else path): str(path) for path in paths}
        return list(self._videos)

    def video_length(self, video: str) -> int:
        return frame_index(self._video_path(video)).count

    def add_frame(self, video: str, number: int) -> str:
        path = self._video_path(video)
        return add_frame(self._project, Frame(path, number), exact_image(path, number))

    def suggest(self) -> None:
        if not self._project.videos():
            raise UsageError(f"there is no video to take frames from; put some in {self.folder / VIDEOS}")
        self._assistant.want_frames()

    def train(self, effort: Literal["quick", "normal", "thorough"]) -> None:
        contents = self._project.contents()
        finished = sum(map(contents.scheme.is_complete, contents.frames.values()))
        self._detect_command = ""
        self._assistant.learner.train_final(effort, finished, contents.scheme)

    def stop_training(self) -> None:
        self._assistant.learner.stop()

    def labelled_frame(self, frame: str) -> bytes:
        return jpeg_of(self._stills.image(str(self._project.image_path(frame))))

    def video_frame(self, video: str, number: int) -> bytes:
        return jpeg_of(self._player.image(self._video_path(video), number))

    def _video_path(self, video: str) -> str:
        if video not in self._videos and video not in self.videos():
            raise UsageError(f"{video}: the project has no such video")
        return self._videos[video]

    def _entry(self, name: str, marks: Sequence[Mark], scheme: Scheme) -> FrameEntry:
        if scheme.is_complete(marks):
            return FrameEntry(name, "done", None)
        prediction = self._assistant.predictions.get(name)
        return FrameEntry(name, "begun" if marks else "new", prediction.doubt if prediction else None)

    def _view(self, frame: str, contents: Contents) -> FrameView:
        marks = contents.frames.get(frame, [])
        prediction = self._assistant.predictions.get(frame)
        if prediction is None and not contents.scheme.is_complete(marks):
            prediction = saved_prediction(self._project.image_path(frame))
        proposals = proposals_for(prediction, marks, contents.scheme) if prediction else []
        return FrameView(frame, marks, proposals, contents.unreadable.get(frame.partition("/")[0], ""))

    def _command_to_detect(self, scheme: Scheme) -> str:
        """It does not name the project's own folder, which holds the labelled frames too."""
        folder = self.folder / VIDEOS
        videos = [Path(video) for video in self._project.videos()]
        if folder.is_dir():
            resolved = set(videos)
            at_the_top = [path for path in sorted(self.folder.iterdir()) if Path(os.path.realpath(path)) in resolved]
            videos = [folder, *at_the_top]
        inputs = [_from_here(video) for video in videos] or ["VIDEOS"]
        words = ["chainsdask", "detect", _from_here(self._assistant.learner.final_folder), *inputs]
        if len(scheme.individuals) > 1:
            words += ["--individuals", ",".join(scheme.individuals)]
        return shlex.join([*words, "--out", _from_here(self.folder / "run")])


def _from_here(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
