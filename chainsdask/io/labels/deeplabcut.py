"""DeepLabCut's labels: a CollectedData CSV, or a project folder of them.

A project's config.yaml is not read. It goes stale, and the tables say all that is needed.
"""

from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame, merged
from chainsdask.io.labels.text import Row, read_numbers, read_table, separator_of

_HEADERS = ("scorer", "individuals", "bodyparts", "coords")
# DeepLabCut's name for the owner of landmarks that belong to no animal.
_SCENE = "single"


def claims(path: Path) -> bool:
    return bool(_tables(path)) if path.is_dir() or path.name == "config.yaml" else bool(separator_of(path, _is_header))


def read(path: Path) -> Labels:
    if path.is_dir() or path.name == "config.yaml":
        return merged([(table, _read_table(table)) for table in _tables(path)])
    return _read_table(path)


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 2 and not set(cells).isdisjoint(_HEADERS)


def _tables(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    for pattern in ("labeled-data/*/CollectedData*.csv", "CollectedData*.csv", "*/CollectedData*.csv"):
        if tables := sorted(folder.glob(pattern)):
            return tables
    return []


def _read_table(path: Path) -> Labels:
    rows = read_table(path, _is_header)
    header = {row.cells[0].lower(): row.cells for row in rows[:4] if row.cells[0].lower() in _HEADERS}
    body = [row for row in rows if row.cells[0].lower() not in _HEADERS]
    columns = _columns(path, header)
    first, width = min(min(pair) for pair in columns.values()), len(header["coords"])
    for row in body:
        if any(row.cells[width:]):
            raise UsageError(f"{path}, line {row.line}: {len(row.cells)} cells, where the header has {width}")
    wanted = [column for pair in columns.values() for column in pair]
    padded = (Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in body)
    numbers = read_numbers(path, (Row(row.line, [row.cells[column] for column in wanted]) for row in padded))
    animals = list(dict.fromkeys(animal for animal, _ in columns))
    labels = Labels(classes=["animal"])
    if _SCENE in animals and len(animals) > 1:
        animals.remove(_SCENE)
        labels.notes.append(f"{path}: the unique body parts belong to no individual, and are left out")
    labels.parts = list(dict.fromkeys(part for animal, part in columns if animal in animals))
    locate = Locator(path)
    for row, values in zip(body, numbers):
        name = "/".join(filter(None, row.cells[:first]))
        if not name:
            raise UsageError(f"{path}, line {row.line}: the row names no image")
        poses = np.full((len(animals), len(labels.parts), 2), np.nan)
        for (animal, part), point in zip(columns, np.reshape(values, (-1, 2))):
            if np.isnan(point).sum() == 1:
                raise UsageError(f"{path}, line {row.line}: {part} has only one of x and y")
            if animal in animals:
                poses[animals.index(animal), labels.parts.index(part)] = point
        instances = [
            Instance("animal", points=pose, identity=i) for i, pose in enumerate(poses) if np.isfinite(pose).any()
        ]
        if instances:
            add_frame(labels, Frame(locate(name)), instances, f"{path}, line {row.line}")
        else:
            labels.unlabelled.append(Frame(locate(name)))
    return labels


def _columns(path: Path, header: dict[str, list[str]]) -> dict[tuple[str, str], tuple[int, int]]:
    """The x and y columns of each individual's each part."""
    if "bodyparts" not in header or "coords" not in header:
        raise UsageError(f"{path}: a DeepLabCut table needs rows that start with bodyparts and with coords")
    found: dict[tuple[str, str], dict[str, int]] = {}
    animal = part = ""
    for column, axis in enumerate(cell.lower() for cell in header["coords"]):
        if axis in ("x", "y"):
            # A spreadsheet that merges equal cells keeps only the first.
            animal = "".join(header.get("individuals", [])[column : column + 1]) or animal
            part = "".join(header["bodyparts"][column : column + 1]) or part
            if not part or found.setdefault((animal, part), {}).setdefault(axis, column) != column:
                raise UsageError(f"{path}: column {column + 1} is a second {axis} for {part!r}, or names no part")
    if not found or any(len(axes) < 2 for axes in found.values()):
        raise UsageError(f"{path}: each body part needs an x and a y in the coords row")
    return {key: (axes["x"], axes["y"]) for key, axes in found.items()}
