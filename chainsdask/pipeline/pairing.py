"""Which frame of a run each labelled frame is. A file's name alone never decides that."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.paths import images_in
from chainsdask.store.runs import Source

# Root mean square, in grey levels, between thumbnails: well above what compression changes.
_SAME_PICTURE = 2.5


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
        if os.path.isdir(source.path)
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


def same_picture(pair: Pair) -> bool:
    try:
        pictures = [read_frame(frame) for frame in (pair.labelled, Frame(pair.source.path, pair.number))]
    except UnreadableError:
        return False
    small = [cv2.resize(picture, (48, 48), interpolation=cv2.INTER_AREA).mean(2) for picture in pictures]
    return pictures[0].shape == pictures[1].shape and bool(np.std(small[0] - small[1]) < _SAME_PICTURE)
