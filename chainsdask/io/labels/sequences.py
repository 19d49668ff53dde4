"""For formats that label a sequence frame by frame, and leave out the frames in which there is nothing."""

import os
from collections.abc import Callable
from pathlib import Path

from chainsdask.core.errors import UnreadableError
from chainsdask.core.labels import Labels
from chainsdask.core.records import Frame
from chainsdask.io.frames import index_of
from chainsdask.io.labels.locating import names_in
from chainsdask.io.paths import is_video

# A sequence with labels in a smaller share of its frames is taken to be labelled only in part. A lower share would
# teach animals that nobody labelled as background; a higher one would overlook false detections of rare visitors.
_LEAST_LABELLED_SHARE = 0.1


def only_video_in(folder: Path) -> str:
    """Its resolved path, or "" unless there is exactly one."""
    videos = [name for name in names_in(folder) if is_video(name)]
    return os.path.realpath(folder / videos[0]) if len(videos) == 1 else ""


def length_of(video: str) -> int:
    """Its number of frames, or 0 if it cannot be read."""
    try:
        return index_of(video).count if os.path.isfile(video) else 0
    except UnreadableError:
        return 0


def add_empty_frames(
    labels: Labels, sequence: range, frame_at: Callable[[int], Frame], labelled: set[int], path: Path
) -> None:
    """Add the frames of `sequence` that are not `labelled` as showing nothing, unless only some were ever looked at."""
    rest = len(sequence) - sum(number in sequence for number in labelled)
    if not rest or len(labelled) < 2:
        return
    share = 1 - rest / len(sequence)
    is_sampled = share <= 0.5 and not any(number + sequence.step in labelled for number in labelled)
    if is_sampled or share < _LEAST_LABELLED_SHARE:
        labels.notes.append(
            f"{path}: only {len(labelled)} of {len(sequence)} frames have labels, so the others count as unlabelled"
        )
        return
    for number in sequence:
        labels.frames.setdefault(frame_at(number), [])
    labels.notes.append(f"{path}: {rest} of {len(sequence)} frames have no label, so they are taken to show no object")
