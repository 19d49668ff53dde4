"""What the review page can ask for."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.project import Project
from chainsdask.linking.corrections import Action, Correction
from chainsdask.pipeline.aggregation import require_unedited
from chainsdask.pipeline.correcting import add_correction, correction_text, undo_correction
from chainsdask.pipeline.status import read_status
from chainsdask.store.runs import TABLE, StoredRun
from chainsdask.store.sources import Source
from chainsdask.web.background import Worker
from chainsdask.web.colours import PALETTE
from chainsdask.web.pictures import PicturesAhead, exact_image, jpeg_of, keyframe_near
from chainsdask.web.reviewing.arenas import ArenaView, arena_view, save_arena
from chainsdask.web.reviewing.fixing import Fix, fix_for, send_fix
from chainsdask.web.reviewing.poses import FramePoses, poses_in, skeleton_for, subjects_at
from chainsdask.web.reviewing.ranking import Quality, quality_of
from chainsdask.web.reviewing.recordings import Recording, Recordings
from chainsdask.web.reviewing.state import Details, Listed, State
from chainsdask.web.reviewing.table import TableKeeper
from chainsdask.web.reviewing.timeline import Bins, Event, Kind, Timeline

# The page opens on the worst recording that can be found in this long.
_SECONDS_TO_RANK = 0.4
_ARENA_FILE = "arena.toml"

Count = Annotated[int, msgspec.Meta(ge=0)]
Explainer = Callable[[StoredRun, Frame, np.ndarray | None, str | None], np.ndarray]
"""Draws why a run's model answers as it does for a frame, and perhaps for the animal at an (x, y), and for one part."""


class ReviewPage:
    html = "review.html"

    def __init__(self, run: Path, project: Project | None, explain: Explainer) -> None:
        self.folder = run
        self._project = project
        self._explain = explain
        self._arena_file = (project.root if project else run.parent) / _ARENA_FILE
        self._recordings = Recordings(run)
        self._pictures = PicturesAhead()
        self._table = TableKeeper(run)
        self._qualities: dict[Recording, Quality] = {}
        self._skeleton: list[tuple[str, str]] = []
        self._timeline: Timeline | None = None
        self._reader = Worker(lambda: bool(self._timeline and self._timeline.read_more()) or self._rank_one())
        self._explaining = threading.Lock()

    @property
    def actions(self) -> Sequence[Callable[..., Any]]:
        return [
            self.state,
            self.details,
            self.poses,
            self.timeline,
            self.next_event,
            self.expect,
            self.quick_position,
            self.correct,
            self.undo,
            self.start_fix,
            self.send_fix,
            self.arena,
            self.save_arena,
        ]

    @property
    def pictures(self) -> Sequence[Callable[..., bytes]]:
        return [self.frame, self.explanation]

    def close(self) -> None:
        self._reader.stop()
        self._pictures.close()
        self._table.close()

    def state(self) -> State:
        deadline = time.monotonic() + (0 if self._qualities else _SECONDS_TO_RANK)
        while time.monotonic() < deadline and self._rank_one():
            pass
        self._reader.wake()
        listed = [Listed(name, one.is_done, self._qualities.get(one)) for name, one in self._recordings.all().items()]
        listed.sort(key=lambda one: one.quality.badness if one.quality else (False, -1, 0), reverse=True)
        header = self._recordings.run.header
        return State(
            run=str(self.folder),
            project=str(self._project.root) if self._project else None,
            finds=header.finds,
            names=header.subject_names,
            palette=PALETTE,
            recordings=listed,
            activity=self._activity(),
            is_table_behind=self._table.is_behind,
            notes=[note for note in (self._table.fault, self._reader.fault) if note],
        )

    def details(self, recording: str) -> Details:
        one = self._recordings.named(recording)
        if not one.span:
            raise UsageError(f"{one.path}: {one.sources[0].fault or 'the run covers none of its frames'}")
        corrections = one.corrections()
        self._skeleton = self._skeleton or skeleton_for(one)
        return Details(
            first=one.span[0],
            last=one.span[-1],
            stride=one.stride,
            has_identities=one.has_identities,
            individuals=one.run.header.individuals if one.has_identities else [],
            skeleton=self._skeleton,
            corrections=[(correction.start, correction_text(correction, one.run)) for correction in corrections],
            version=str((one.sources[0].key, one.is_done or len(one.batch_spans()) + 1, corrections)),
        )

    def poses(self, recording: str, start: Count, stop: Count) -> list[FramePoses]:
        return poses_in(self._recordings.named(recording), range(start, stop))

    def timeline(self, recording: str, start: Count, stop: Count, bins: Annotated[int, msgspec.Meta(ge=1)]) -> Bins:
        timeline = self._timeline_of(recording)
        if start >= stop or start not in timeline.recording.span or stop - 1 not in timeline.recording.span:
            raise UsageError(f"{recording}: the run does not cover frames {start} to {stop - 1}")
        return timeline.bins(range(start, stop), bins)

    def next_event(self, recording: str, position: int, is_backward: bool, kinds: list[Kind]) -> Event | None:
        timeline = self._timeline_of(recording)
        while timeline.read_more():
            pass
        events = [event for event in timeline.events() if event.kind in kinds]
        if is_backward:
            return next((event for event in reversed(events) if event.first < position), None)
        return next((event for event in events if event.first > position), None)

    def expect(self, recording: str, position: int) -> None:
        """Get ready to show a frame."""
        one = self._recordings.named(recording)
        self._pictures.expect(*one.unchanged_frame(position), one.index())

    def quick_position(self, recording: str, position: int, slack: Count) -> int:
        """The position within `slack` whose frame is quickest to show."""
        one = self._recordings.named(recording)
        return keyframe_near(one.index(), position, slack) if one.stride == 1 else position

    def correct(self, recording: str, action: Action, instances: list[Count], start: Count, stop: Count | None) -> str:
        one = self._recordings.named(recording)
        if len(instances) != (1 if action == "delete" else 2) or (stop is not None and stop <= start):
            raise UsageError("choose the individuals, and a last frame that does not come before the first")
        correction = Correction(action, tuple(instances), start, stop)
        (change,) = add_correction(one.run, [self._video_to_correct(one)], correction)
        self._notice_correction(one)
        text = correction_text(correction, one.run)
        if action == "merge" and change.frames_with_both:
            return f"{text}. Both were in {change.frames_with_both:,} frames, which keep only the surer"
        return text

    def undo(self, recording: str) -> str:
        one = self._recordings.named(recording)
        entry = undo_correction(one.run, [self._video_to_correct(one)])
        self._notice_correction(one)
        others = f", in all {len(entry.videos)} videos" if len(entry.videos) > 1 else ""
        return correction_text(entry.correction, one.run) + others

    def start_fix(self, recording: str, position: int) -> Fix:
        return fix_for(self._required_project(), self._recordings.named(recording), position)

    def send_fix(self, recording: str, position: int, marks: list[Mark], insist: bool = False) -> str:
        one = self._recordings.named(recording)
        image = exact_image(*one.unchanged_frame(position), one.index())
        return send_fix(self._required_project(), one, position, image, marks, insist)

    def arena(self, recording: str) -> ArenaView:
        return arena_view(self._arena_file, self._recordings.named(recording))

    def save_arena(self, recording: str, table: dict[str, Any], version: str) -> ArenaView:
        return save_arena(self._arena_file, self._recordings.named(recording), table, version)

    def frame(self, recording: str, position: int) -> bytes:
        one = self._recordings.named(recording)
        return jpeg_of(self._pictures.image(*one.unchanged_frame(position), one.index()))

    def explanation(self, recording: str, position: int, instance: int | None = None, part: str | None = None) -> bytes:
        one = self._recordings.named(recording)
        chosen = [subject for subject in subjects_at(one, position) if subject.instance == instance]
        place = np.array([(mark.x, mark.y) for mark in chosen[0].marks], float).mean(0) if chosen else None
        with self._explaining:
            return jpeg_of(self._explain(one.run, one.unchanged_frame(position), place, part))

    def _timeline_of(self, name: str) -> Timeline:
        recording = self._recordings.named(name)
        timeline = self._timeline
        if timeline and timeline.recording is recording:
            timeline.catch_up()
        else:
            timeline = Timeline(recording)
            self._timeline = timeline
        self._reader.wake()
        return timeline

    def _rank_one(self) -> bool:
        """Returns whether any was left."""
        waiting = (one for one in self._recordings.all().values() if one not in self._qualities and one.is_done)
        if recording := next(waiting, None):
            self._qualities[recording] = quality_of(recording)
        return recording is not None

    def _video_to_correct(self, recording: Recording) -> Source:
        if not recording.video or not recording.has_identities:
            raise UsageError(f"{recording.name}: only a finished video that is linked over time has identities")
        require_unedited(recording.run, [TABLE], "a correction would replace it")
        return recording.video

    def _notice_correction(self, recording: Recording) -> None:
        self._qualities[recording] = quality_of(recording)
        self._table.notice_correction()

    def _required_project(self) -> Project:
        if self._project is None:
            raise UsageError("there is no project to send labels to; start review again with --project FOLDER")
        return self._project

    def _activity(self) -> str:
        if self._recordings.run.finished:
            return ""
        with contextlib.suppress(UsageError):
            status = read_status(self.folder)
            if status.state == "running":
                stage = f": {status.stages[-1].name}, {status.stages[-1].text}" if status.stages else ""
                return f"The run is going on{stage}"
        return "The run has stopped before its end. Give its command again to finish it"
