"""MOTChallenge text: frame, identity, left, top, width, height, and more, with frames and pixels counted from 1.

The frames are the images of img1, beside the file or one folder up, or else those of the only video there. With
neither, a frame's source is empty, and `track` and `evaluate` take it for the one sequence that they were given.
"""

import math
import os
import re
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.text import read_numbers, read_table, separator_of
from chainsdask.io.paths import images_in, is_video

_NAME = "person"
_CLASSED_COLUMNS = 9


def claims(path: Path) -> bool:
    return bool(separator_of(path, _is_data))


def _is_data(cells: list[str]) -> bool:
    return len(cells) >= 6 and all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell) for cell in cells[:6])


def read(path: Path) -> Labels:
    rows = read_table(path, _is_data)
    homes = [path.absolute().parent, path.absolute().parent.parent]
    images = next((images_in(home / "img1") for home in homes if (home / "img1").is_dir()), [])
    videos = [os.path.realpath(entry) for entry in homes[0].iterdir() if is_video(entry)]
    labels = Labels(classes=[_NAME])
    for row, values in zip(rows, read_numbers(path, rows)):
        if len(values) < 6 or math.isnan(sum(values[:6])) or values[0] < 1 or values[0] % 1 or values[1] % 1:
            raise UsageError(f"{path}, line {row.line}: expected frame (from 1), identity, left, top, width, height")
        number, identity, left, top, width, height = int(values[0]) - 1, int(values[1]), *values[2:6]
        if images and number >= len(images):
            raise UsageError(f"{path}, line {row.line}: frame {number + 1}, but img1 has {len(images)} images")
        if images:
            frame = Frame(os.path.realpath(images[number]))
        else:
            frame = Frame(videos[0] if len(videos) == 1 else "", number)
        ignored = values[6:7] == [0] or (len(values) == _CLASSED_COLUMNS and values[7] > 1)
        box = (left - 1, top - 1, width, height)
        instance = Instance(_NAME, box, identity=identity if identity >= 0 else None, difficult=ignored)
        labels.frames.setdefault(frame, []).append(instance)
    return labels
