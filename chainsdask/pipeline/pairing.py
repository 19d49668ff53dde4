"""Which frame of a run each labelled frame is. A file's name alone never decides that."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.records import Frame
from chainsdask.io.paths import images_in
from chainsdask.pipeline.pictures import grey_thumbnail
from chainsdask.store.sources import Source

# Root mean square, in grey levels, between thumbnails: well above what compression changes.
_SAME_PICTURE = 2.5
_COMPARED_SIZE = (48, 48)

Offset = tuple[int, int]


class Pair(NamedTuple):
    """`unproven` marks an image that only its folder and its name tie to a frame of a video."""

    labelled: Frame
    source: Source
    number: int
    unproven: bool = False


def pair_frames(labelled: Sequence[Frame], sources: Sequence[Source]) -> list[Pair]:
    by_path = {source.path: source for source in sources}
    sequences = [source for source in sources if not source.still]
    in_folders = {
        os.path.realpath(image): (source, number)
        for source in sequences
        if source.frames and os.path.isdir(source.path)
        for number, image in enumerate(images_in(Path(source.path)))
    }
    by_stem: dict[str, list[Source]] = {}
    for source in sequences:
        by_stem.setdefault(Path(source.path).stem, []).append(source)
    pairs = []
    for frame in labelled:
        path = Path(frame.source)
        if frame.source in by_path:
            pairs.append(Pair(frame, by_path[frame.source], frame.number))
        elif frame.source in in_folders:
            pairs.append(Pair(frame, *in_folders[frame.source]))
        elif not frame.source and len(sequences) == 1:
            pairs.append(Pair(frame, sequences[0], frame.number))
        elif named := re.fullmatch(r"img(\d+)", path.stem):
            # DeepLabCut keeps frame 12 of mouse.mp4 as labeled-data/mouse/img012.png.
            pairs += [Pair(frame, source, int(named[1]), unproven=True) for source in by_stem.get(path.parent.name, [])]
    return sorted(pairs, key=lambda pair: (pair.source.path, pair.number))


def place_in(frame: np.ndarray, image: np.ndarray, cut: Offset | None) -> Offset | None:
    """Where the image's corner lies in the video's frame, if it shows all of that, or the part that starts at `cut`."""
    offset = (0, 0) if image.shape == frame.shape else cut
    if offset is None:
        return None
    left, top = offset
    height, width, _ = image.shape
    shown = frame[top : top + height, left : left + width]
    if shown.shape != image.shape:
        return None
    differences = grey_thumbnail(image, _COMPARED_SIZE) - grey_thumbnail(shown, _COMPARED_SIZE)
    return offset if np.std(differences) < _SAME_PICTURE else None
