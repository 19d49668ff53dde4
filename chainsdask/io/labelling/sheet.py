"""A DeepLabCut table as cells of text, so that an edit leaves every other cell as it was."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chainsdask.io.labelling.saving import csv_text, number_cell, plain_number_cell
from chainsdask.io.labels.deeplabcut.config import LABELLED_DATA
from chainsdask.io.labels.deeplabcut.pandas_hdf import read_stored_table
from chainsdask.io.labels.deeplabcut.tables import (
    HEADERS,
    Column,
    Point,
    Table,
    csv_columns,
    hdf_columns,
    positions_of,
    read_csv_rows,
)
from chainsdask.io.labels.text import Row

_NUMERIC = ("x", "y", "likelihood")
_PATH_STEPS = 3


@dataclasses.dataclass
class SheetRow:
    image: list[str]
    """Its path: whole in one cell, or a step in each."""
    cells: list[str]


@dataclasses.dataclass
class Sheet:
    has_individuals: bool
    columns: list[Column] = dataclasses.field(default_factory=list)
    rows: list[SheetRow] = dataclasses.field(default_factory=list)
    path_cells: int = _PATH_STEPS
    places: dict[Point, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """The x and y columns of each point."""

    def add_points(self, points: Sequence[Point]) -> None:
        for point in points:
            self.places[point] = (len(self.columns), len(self.columns) + 1)
            self.columns += [Column(point, "x"), Column(point, "y")]
            for row in self.rows:
                row.cells += ["", ""]

    def add_row(self, image: Path) -> SheetRow:
        steps = [LABELLED_DATA, image.parent.name, image.name]
        if self.path_cells != _PATH_STEPS:
            steps = ["/".join(steps), *[""] * (self.path_cells - 1)]
        self.rows.append(SheetRow(steps, [""] * len(self.columns)))
        return self.rows[-1]

    def put(self, row: SheetRow, point: Point, x: float | None, y: float | None) -> None:
        for place, number in zip(self.places[point], (x, y)):
            row.cells[place] = number_cell(None) if number is None else plain_number_cell(row.cells[place], number)

    def csv(self) -> str:
        padding = [""] * (self.path_cells - 1)
        header = [[level, *padding, *names] for level, names in self._levels(self.columns).items()]
        return csv_text([*header, *([*row.image, *row.cells] for row in self.rows)])

    def hdf(self) -> bytes:
        """The columns of numbers, in the layout that DeepLabCut trains from."""
        import pandas as pd

        numeric = [place for place, column in enumerate(self.columns) if column.coordinate in _NUMERIC]
        levels = self._levels([self.columns[place] for place in numeric])
        columns = pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
        if self.path_cells == 1:
            index = pd.Index([row.image[0] for row in self.rows])
        else:
            index = pd.MultiIndex.from_tuples([tuple(row.image) for row in self.rows])
        cells = np.array([row.cells for row in self.rows], object)[:, numeric]
        values = [[_number(cell) for cell in row] for row in cells]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "serializing objects with pickle")  # That is pandas's layout.
            # In memory, since HDF5 reports a full disk late or not at all.
            with pd.HDFStore("labels.h5", "w", driver="H5FD_CORE", driver_core_backing_store=0) as store:
                store.put("df_with_missing", pd.DataFrame(values, index, columns, dtype=float), track_times=False)
                return store.root._v_file.get_file_image()

    def _levels(self, columns: Sequence[Column]) -> dict[str, list[str]]:
        names = [(*column.point, column.coordinate) for column in columns]
        levels = {level: list(cells) for level, cells in zip(HEADERS, zip(*names))}
        if not self.has_individuals:
            del levels["individuals"]
        return levels


def sheet_of(table: Table) -> Sheet:
    """All of the table's file, with the columns that hold no point too."""
    sheet = _from_hdf(table.path) if table.path.suffix == ".h5" else _from_csv(table.path)
    sheet.places = positions_of(table.path, sheet.columns)
    for row, values in zip(sheet.rows, table.values):
        for point, (x, y) in zip(table.points, values):
            sheet.put(row, point, x, y)  # Decimal commas become points.
    return sheet


def _from_csv(path: Path) -> Sheet:
    header, body = read_csv_rows(path)
    columns = csv_columns(header)
    start = next(place for place, column in enumerate(columns) if column.coordinate in _NUMERIC)
    width = max(len(row.cells) for row in header.values())
    kept = []
    for place in range(start, width):
        *point, coordinate = (header.get(level, Row(0, [])).cell(place) for level in HEADERS)
        kept.append(columns[place] if coordinate.lower() in _NUMERIC else Column(Point(*point), coordinate))
    rows = [SheetRow(row.cells[:start], [row.cell(place) for place in range(start, width)]) for row in body]
    for row in rows:
        row.image += [""] * (start - len(row.image))
    return Sheet("individuals" in header, kept, rows, start)


def _from_hdf(path: Path) -> Sheet:
    stored = read_stored_table(path)
    rows = [SheetRow(list(key), list(map(number_cell, values))) for key, values in zip(stored.rows, stored.values)]
    has_individuals = len(stored.columns[0]) == len(HEADERS)
    return Sheet(has_individuals, hdf_columns(path, stored.columns), rows, len(rows[0].image) if rows else _PATH_STEPS)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
