"""The track command."""

import dataclasses
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from chainsdask.commands.options import Computing, Form, Option, StrPath, StrPaths, command
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.settings import given_settings
from chainsdask.io.frames import may_be_sequence
from chainsdask.io.inputs import Inputs
from chainsdask.io.labels import read_labels
from chainsdask.io.paths import as_paths, images_in
from chainsdask.pictorial.tracker import Settings
from chainsdask.pipeline.pairing import pair_frames
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import RunRequest, carry_out
from chainsdask.pipeline.tracking import Start, Tracking
from chainsdask.store.headers import RunHeader
from chainsdask.store.keys import key_of
from chainsdask.store.sources import Source

_SMALLEST_BOX = 4


@dataclasses.dataclass(frozen=True)
class TrackOptions(Computing):
    inputs: Annotated[StrPaths, Option(Form.PATHS, "INPUT", "a video, or a folder of frames", positional=True)]
    boxes: Annotated[StrPaths, Option(Form.PATHS, "FILE", "MOT text or any box labels: one, or one for each input")]
    out: Annotated[StrPath, Option(Form.PATH, "RUN")]
    _: dataclasses.KW_ONLY
    settings: Annotated[
        Mapping[str, Any] | None, Option(Form.SETTINGS, help="change one of the tracker's settings")
    ] = None


@command(TrackOptions)
def track(options: TrackOptions) -> Run:
    """Follow objects through videos or folders of frames, from their boxes in each one's first labelled frame.

    `boxes` is one label file for each input, or one file that names frames of them all. Calling again resumes.
    """
    carry_out(*check_tracking(options), options.where)
    return Run(options.out)


def check_tracking(options: TrackOptions) -> tuple[RunRequest, Tracking]:
    paths, files = [_sequence(path) for path in as_paths(options.inputs)], as_paths(options.boxes)
    if len(files) not in (1, len(paths)):
        raise UsageError(f"--boxes: give one file, or one for each of the {len(paths)} inputs")
    one_each = len(files) == len(paths)
    labels = {file: read_labels([file]) for file in files}
    starts = {path: _start(path, file, labels[file], one_each) for path, file in zip(paths, itertools.cycle(files))}
    tracking = Tracking(Settings(**given_settings(Settings, options.settings or {})), starts)
    header = RunHeader(
        identity={"tracker setting": vars(tracking.settings), "set of classes": tracking.names},
        finds="tracks",
        names=tracking.names,
        threshold=tracking.settings.threshold,
        reference=str(files[0].absolute()),
    )
    inputs = Inputs(dict.fromkeys(sorted(starts)), notes=[note for some in labels.values() for note in some.notes])
    request = RunRequest("track", Path(options.out).absolute(), header, inputs, given_key=lambda p: key_of(starts[p]))
    return request, tracking


def _sequence(path: Path) -> str:
    if (path / "img1").is_dir():
        path = path / "img1"
    is_sequence = bool(images_in(path)) if path.is_dir() else path.exists() and may_be_sequence(str(path))
    if not is_sequence:
        raise UsageError(f"{path}: expected a video, a TIFF stack or a folder of frames")
    return os.path.realpath(path)


def _start(path: str, file: Path, labels: Labels, is_for_it_alone: bool) -> Start:
    """A file that is for this input alone need not name it: its first frame with boxes is taken to be the input's."""
    frames = {frame: some for frame, some in labels.frames.items() if any(one.box for one in some)}
    numbered = [(pair.number, pair.labelled) for pair in pair_frames(list(frames), [Source(path, still=False)])]
    if not numbered and is_for_it_alone:
        numbered = [(frame.number, frame) for frame in frames]
    if not numbered:
        raise UsageError(f"{file}: it has no boxes for {path}")
    number, frame = min(numbered)
    objects = [one for one in frames[frame] if one.box and not one.crowd and not one.difficult]
    boxes = [one.box for one in objects if one.box]
    identities = [position if one.identity is None else one.identity for position, one in enumerate(objects)]
    if not objects or len(set(identities)) < len(objects) or min(min(box[2:]) for box in boxes) < _SMALLEST_BOX:
        raise UsageError(
            f"{file}: its first frame needs boxes of at least {_SMALLEST_BOX} pixels, each with its own identity"
        )
    return Start(number, boxes, identities, [one.name for one in objects])
