"""The boxes of one folder of frames, in a plain table beside them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import UsageError
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.points import name_in
from chainsdask.io.labelling.saving import (
    backup_of,
    csv_text,
    number_cell,
    plain_number_cell,
    replace_files,
    version_of,
)
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.io.labels.deeplabcut import BOXES
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.text import Row, check_width, read_numbers, read_table, read_text
from chainsdask.io.tables import as_text

_NUMBERS = ("x", "y", "width", "height")
_COLUMNS = ("image", "label", *_NUMBERS)


class _BoxRow(NamedTuple):
    image: str
    mark: Mark
    cells: list[str]
    """All of the row's, with those of other people's columns."""


class BoxFolder:
    """The folder's labels, as they are on the disk at this moment. A row with no box says that there is no object."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / BOXES
        self._read_at = {self._path: version_of(self._path)}
        self.notes: list[str] = []
        self._header = list(_COLUMNS)
        self._rows: list[_BoxRow] = []
        if self._path.exists():
            self._read()
        self.marks: dict[str, list[Mark]] = {}
        """By the image's file name."""
        for row in self._rows:
            self.marks.setdefault(row.image, []).append(row.mark)

    def save(self, image: str, marks: Sequence[Mark], _scheme: Scheme) -> None:
        as_read = csv_text([self._header, *(row.cells for row in self._rows)])
        files = backup_of(self._path) if self._path.exists() and read_text(self._path) != as_read else {}
        kept = [row.cells for row in self._rows if row.image != image or row.mark in marks]
        added = [self._cells(image, mark) for mark in marks if mark not in self.marks.get(image, [])]
        files[self._path] = csv_text([self._header, *kept, *added]).encode()
        replace_files(files, self._read_at)

    def _cells(self, image: str, mark: Mark) -> list[str]:
        path = image if as_text(image) == image else f"./{image}"
        cells = {"image": path, "label": mark.name} | {name: number_cell(getattr(mark, name)) for name in _NUMBERS}
        return [cells.get(name.lower(), "") for name in self._header]

    def _read(self) -> None:
        header, *rows = read_table(self._path, lambda cells: "label" in cells)
        self._header = header.cells
        places = {name.lower(): place for place, name in enumerate(header.cells)}
        if lacking := [name for name in _COLUMNS if name not in places]:
            raise UsageError(f"{self._path}, line {header.line}: no column is called {lacking[0]}")
        check_width(self._path, rows, len(header.cells))
        boxes = read_numbers(self._path, (Row(row.line, [row.cell(places[name]) for name in _NUMBERS]) for row in rows))
        locate = Locator(self._path)
        for row, box in zip(rows, boxes):
            cells = [row.cell(place) for place in range(len(header.cells))]
            for name, number in zip(_NUMBERS, box):
                cells[places[name]] = plain_number_cell(cells[places[name]], number)
            mark = Mark("") if any(map(math.isnan, box)) else Mark(row.cell(places["label"]), "", *box)
            image = name_in(self._path.parent, row.cell(places["image"]), locate)
            self._rows.append(_BoxRow(image, mark, cells))
