"""Choosing frames of the project's videos, and adding them to it."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.records import Frame
from chainsdask.io import projects
from chainsdask.io.frames import read_frame, read_frames
from chainsdask.io.labelling.project import Project
from chainsdask.io.naming import distinct_names
from chainsdask.pipeline.pictures import shows_the_same
from chainsdask.pipeline.selection import varied_frames
from chainsdask.pipeline.session import reading
from chainsdask.web.pictures import frame_index

# How many frames are looked at for each one that is added. More finds better ones, and keeps the user waiting.
_POOL = 6
# Of those, how many of the most doubtful are kept, to choose varied ones among.
_DOUBTFUL_POOL = 2


def add_frame(project: Project, frame: Frame, image: np.ndarray, is_still: bool = False) -> str:
    """Returns the frame's name in the project, which may have had it already."""
    recording = os.path.dirname(frame.source) if is_still else frame.source
    name = projects.still_name(Path(frame.source)) if is_still else projects.frame_name(frame.number)
    usual = distinct_names({*project.videos(), recording})[recording]
    # A namesake from another rig, or a cropped copy, must not lend this frame its labels.
    for folder in (usual, f"{usual}_{hashlib.sha256(os.fsencode(recording)).hexdigest()[:8]}"):
        place = project.root / projects.FRAMES / folder
        saved = place / name if is_still else projects.saved_frame(place, frame.number)
        if saved is None or not saved.exists():
            return project.add_image(folder, name, image, recording)
        if _is_picture_of(saved, image):
            return f"{folder}/{saved.name}"
    raise UsageError(f"{saved}: it shows something else than {frame} does, so it is left alone")


def _is_picture_of(saved: Path, image: np.ndarray) -> bool:
    try:
        return shows_the_same(image, read_frame(Frame(str(saved))))
    except UnreadableError:
        return False


class Picker:
    """One search for frames to label. `faults` are of the videos that it could not read."""

    def __init__(self, project: Project, closing: threading.Event) -> None:
        self.faults: list[str] = []
        self._closing = closing
        self._project = project

    def add_random(self, count: int) -> None:
        self._add(self._pool(count, count))

    def add_varied(self, count: int, doubt_of: Callable[[np.ndarray], float] | None) -> None:
        """With a model's `doubt_of` a picture, they are among those that it is least sure of."""
        pool = self._pool(count * _POOL, count)
        if doubt_of:
            doubts = {frame: doubt_of(image) for frame, image in self._images(pool)}
            pool = sorted(sorted(doubts, key=lambda frame: -doubts[frame])[: count * _DOUBTFUL_POOL])
        if pool and not self._closing.is_set():
            with reading("label", self._project.root, {"workers": 1, "quiet": True}) as session:
                self._add(varied_frames(pool, count, session))

    def _pool(self, size: int, most_videos: int) -> list[Frame]:
        """Frames that the project lacks, from the videos that it has fewest of."""
        folders = distinct_names(self._project.videos())
        saved = Counter(frame.partition("/")[0] for frame in self._project.contents().frames)
        rng = np.random.default_rng(saved.total())
        lengths: dict[str, int] = {}
        for video in sorted(rng.permutation(sorted(folders)).tolist(), key=lambda video: saved[folders[video]]):
            if len(lengths) == most_videos:
                break
            try:
                lengths[video] = frame_index(video).count
            except UsageError as error:
                self.faults.append(str(error))
        pool = []
        for video, length in lengths.items():
            folder = self._project.root / projects.FRAMES / folders[video]
            numbers = rng.choice(length, min(length, size + saved[folder.name]), replace=False).tolist()
            unsaved = [number for number in numbers if not projects.saved_frame(folder, number)]
            pool += [Frame(video, number) for number in unsaved[: size // len(lengths)]]
        return sorted(pool)

    def _add(self, frames: Sequence[Frame]) -> None:
        for frame, image in self._images(frames):
            add_frame(self._project, frame, image)

    def _images(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        """Those that can be read."""
        for video in sorted({frame.source for frame in frames}):
            numbers = sorted(frame.number for frame in frames if frame.source == video)
            for decoded in read_frames(video, frame_index(video), numbers):
                if self._closing.is_set():
                    return
                if decoded.image is not None:
                    yield Frame(video, decoded.number), decoded.image
