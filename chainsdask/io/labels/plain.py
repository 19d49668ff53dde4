"""A plain table with the columns image, label, x, y, and optionally frame, instance, width and height.

Rows with a width and a height are boxes, and the others are points. `source` may stand for `image`, so a corrected
detections.csv is a label file too.
"""

import functools
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import distinct, note_repeat
from chainsdask.io.labels.text import Row, check_width, read_numbers, read_table, separator_of
from chainsdask.io.paths import is_image, is_video

_NUMBERS = ("x", "y", "width", "height", "frame")


class _Entry(NamedTuple):
    """One row. A blank number is NaN."""

    place: str
    frame: Frame
    name: str
    individual: str
    x: float
    y: float
    width: float
    height: float

    @property
    def is_box(self) -> bool:
        return not math.isnan(self.x + self.width)


def claims(path: Path) -> bool:
    return bool(separator_of(path, _is_header))


def _is_header(cells: list[str]) -> bool:
    return len({"label", "x", "y"} & set(cells)) > 1 and ("image" in cells or "source" in cells)


def read(path: Path) -> Labels:
    labels = Labels()
    entries = _entries(path, labels.notes)
    labels.frames = {entry.frame: [] for entry in entries}
    individuals = distinct(entry.individual for entry in entries if entry.individual)
    if not all(name.removeprefix("-").removesuffix(".0").isdecimal() for name in individuals):
        labels.individuals = individuals
    boxes = [entry for entry in entries if entry.is_box]
    points = [entry for entry in entries if entry.name and not entry.is_box]
    if not boxes:
        _add_poses(labels, points)
    elif all(math.isnan(entry.x) for entry in points):
        _add_boxes(labels, boxes)
    else:
        raise UsageError(f"{path}: some rows are boxes and others are points; keep them in separate files")
    return labels


def _entries(path: Path, notes: list[str]) -> list[_Entry]:
    header, *rows = read_table(path, _is_header)
    columns = _columns(path, header)
    rows = [row for row in rows if row.cells != header.cells]
    check_width(path, rows, len(header.cells))

    def cell(row: Row, column: str) -> str:
        return row.cell(columns[column]) if column in columns else ""

    spellings = _usual_spellings([cell(row, "label") for row in rows])
    notes += [f"{path}: {odd!r} is read as {usual!r}" for odd, usual in spellings.items() if odd != usual]
    numbers = read_numbers(path, (Row(row.line, [cell(row, column) for column in _NUMBERS]) for row in rows))
    locator = Locator(path)
    locate = functools.cache(locator)
    entries = []
    for row, (x, y, width, height, number) in zip(rows, numbers):
        place = f"{path}, line {row.line}"
        name = spellings[cell(row, "label")]
        image = cell(row, "image") or cell(row, "source")
        is_empty_frame = math.isnan(x) and (is_image(image) or is_video(image))
        if not image or not (name or is_empty_frame):
            raise UsageError(f"{place}: the row needs an image and a label")
        if math.isnan(x) != math.isnan(y) or math.isnan(width) != math.isnan(height):
            raise UsageError(f"{place}: x and y, and width and height, come in pairs")
        if number < 0 or number % 1 > 0:
            raise UsageError(f"{place}: a frame is a whole number from 0, not {number:g}")
        frame = Frame(locate(image), 0 if math.isnan(number) else int(number))
        entries.append(_Entry(place, frame, name, cell(row, "instance"), x, y, width, height))
    notes += locator.notes
    return entries


def _columns(path: Path, header: Row) -> dict[str, int]:
    names = [cell.lower() for cell in header.cells]
    if lacking := {"label", "x", "y"} - set(names):
        raise UsageError(f"{path}, line {header.line}: no column is called {lacking.pop()}")
    if twice := [name for name in ("image", "label", "instance", *_NUMBERS) if names.count(name) > 1]:
        raise UsageError(f"{path}, line {header.line}: two columns are called {twice[0]}")
    return {name: position for position, name in enumerate(names)}


def _usual_spellings(names: list[str]) -> dict[str, str]:
    """Names that were typed row by row, and differ only in case, Unicode form or a full stop, are one name."""
    usual: dict[str, str] = {}
    spellings = {}
    for name, _ in Counter(names).most_common():
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings[name] = usual.setdefault(key, name)
    return spellings


def _add_boxes(labels: Labels, entries: Sequence[_Entry]) -> None:
    labels.classes = distinct(entry.name for entry in entries)
    positions = {name: position for position, name in enumerate(labels.individuals)}
    for entry in entries:
        identity = positions.get(entry.individual)
        digits = entry.individual.removesuffix(".0")
        if not positions and digits.isdecimal() and len(digits) < 10:
            identity = int(digits)
        box = (entry.x, entry.y, entry.width, entry.height)
        labels.frames[entry.frame].append(Instance(entry.name, box, identity=identity))


def _add_poses(labels: Labels, entries: Sequence[_Entry]) -> None:
    """A numbered instance is no identity, since in a run that was not linked it is only a rank."""
    poses: dict[tuple[Frame, str], dict[str, tuple[float, float]]] = {}
    for entry in entries:
        pose = poses.setdefault((entry.frame, entry.individual), {})
        if entry.name not in pose:
            pose[entry.name] = (entry.x, entry.y)
        elif np.array_equal(pose[entry.name], (entry.x, entry.y), equal_nan=True):
            note_repeat(labels, f"{entry.place}: {entry.name} in {entry.frame}")
        else:
            raise UsageError(
                f"{entry.place}: a second {entry.name} in {entry.frame}; add an instance column to tell them apart"
            )
    labels.parts = distinct(name for pose in poses.values() for name in pose)
    labels.classes = ["animal"] if poses else []
    positions = {name: position for position, name in enumerate(labels.individuals)}
    for (frame, individual), pose in poses.items():
        points = np.array([pose.get(part, (np.nan, np.nan)) for part in labels.parts])
        labels.frames[frame].append(Instance("animal", points=points, identity=positions.get(individual)))
