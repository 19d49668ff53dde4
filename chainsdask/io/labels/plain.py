"""A plain table with the columns image, label, x, y, and optionally frame, instance, width and height.

Rows with a width and a height are boxes, and the others are points. `source` may stand for `image`, so a corrected
detections.csv is a label file too.
"""

import math
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.text import Row, read_numbers, read_table, separator_of
from chainsdask.io.paths import is_image, is_video

_NUMBERS = ("x", "y", "width", "height", "frame")


def claims(path: Path) -> bool:
    return bool(separator_of(path, _is_header))


def _is_header(cells: list[str]) -> bool:
    return len({"label", "x", "y"} & set(cells)) > 1 and ("image" in cells or "source" in cells)


def _usual_spellings(names: list[str]) -> dict[str, str]:
    """Names that were typed row by row, and differ only in case, Unicode form or a full stop, are one name."""
    keys = {
        name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name, _ in Counter(names).most_common()
    }
    usual = {key: name for name, key in reversed(keys.items())}
    return {name: usual[key] for name, key in keys.items()}


def read(path: Path) -> Labels:
    header, *rows = read_table(path, _is_header)
    names = [cell.lower() for cell in header.cells]
    if lacking := {"label", "x", "y"} - set(names):
        raise UsageError(f"{path}, line {header.line}: no column is called {lacking.pop()}")
    if twice := [name for name in ("image", "label", "instance", *_NUMBERS) if names.count(name) > 1]:
        raise UsageError(f"{path}, line {header.line}: two columns are called {twice[0]}")
    rows = [row for row in rows if row.cells != header.cells]
    for row in rows:
        if any(row.cells[len(names) :]):
            raise UsageError(f"{path}, line {row.line}: {len(row.cells)} cells, where the header has {len(names)}")
    records = [dict(zip(names, row.cells)) for row in rows]
    numeric = (Row(row.line, [record.get(name, "") for name in _NUMBERS]) for row, record in zip(rows, records))
    labels, locate = Labels(), Locator(path)
    spellings = _usual_spellings([record.get("label", "") for record in records])
    labels.notes += [f"{path}: {odd!r} is read as {usual!r}" for odd, usual in spellings.items() if odd != usual]
    poses: dict[tuple[Frame, str], dict[str, tuple[float, float]]] = {}
    for row, record, (x, y, width, height, number) in zip(rows, records, read_numbers(path, numeric)):
        place, name = f"{path}, line {row.line}", spellings[record.get("label", "")]
        image, individual = record.get("image") or record.get("source"), record.get("instance", "")
        if not image or not (name or (math.isnan(x) and (is_image(image) or is_video(image)))):
            raise UsageError(f"{place}: the row needs an image and a label")
        if math.isnan(x) != math.isnan(y) or math.isnan(width) != math.isnan(height):
            raise UsageError(f"{place}: x and y, and width and height, come in pairs")
        if number < 0 or number % 1 > 0:
            raise UsageError(f"{place}: a frame is a whole number from 0, not {number:g}")
        frame = Frame(locate(image), 0 if math.isnan(number) else int(number))
        instances = labels.frames.setdefault(frame, [])
        if not math.isnan(width + x):
            identity = int(individual) if individual.isdecimal() and len(individual) < 10 else None
            instances.append(Instance(name, (x, y, width, height), identity=identity))
        elif name:
            pose = poses.setdefault((frame, individual), {})
            if name in pose and not np.array_equal(pose[name], (x, y), equal_nan=True):
                raise UsageError(f"{place}: a second {name} in {frame}; add an instance column to tell them apart")
            if name in pose:
                labels.notes.append(f"{place}: {name} in {frame} is a duplicate, and is used once")
            pose[name] = (x, y)
    labels.classes = list(dict.fromkeys(one.name for instances in labels.frames.values() for one in instances))
    if labels.classes and any(not math.isnan(x) for pose in poses.values() for x, _ in pose.values()):
        raise UsageError(f"{path}: some rows are boxes and others are points; keep them in separate files")
    if poses and not labels.classes:
        labels.parts, labels.classes = list(dict.fromkeys(name for pose in poses.values() for name in pose)), ["animal"]
        for (frame, _), pose in poses.items():
            points = np.array([pose.get(part, (np.nan, np.nan)) for part in labels.parts])
            labels.frames[frame].append(Instance("animal", points=points))
    return labels
