"""One of DeepLabCut's tables, from its CSV or its HDF5 file: a row for each image, and columns for each point."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.deeplabcut.pandas_hdf import Key, read_stored_table
from chainsdask.io.labels.text import LARGEST_NUMBER, Row, check_width, read_numbers, read_table, separator_of

LABELS = "CollectedData"
PREDICTIONS = "machinelabels"
HDF_SUFFIXES = (".h5", ".hdf5")
SCENE = "single"
"""DeepLabCut's name for the owner of the unique body parts, which belong to no animal."""
HEADERS = ("scorer", "individuals", "bodyparts", "coords")


class Point(NamedTuple):
    """What a pair of x and y columns is of. A single-animal table has no individual."""

    scorer: str
    individual: str
    part: str


class Column(NamedTuple):
    point: Point
    coordinate: str


class Table(NamedTuple):
    """`values` is (images, points, 2). `places` say where each row is, for messages."""

    path: Path
    images: list[str]
    places: list[str]
    points: list[Point]
    values: np.ndarray
    has_likelihoods: bool

    @property
    def is_predictions(self) -> bool:
        """A person has gone over a table that the labelling tool saved, even if it kept the model's likelihoods."""
        is_for_review = self.path.name.lower().startswith(PREDICTIONS)
        return is_for_review or (self.has_likelihoods and not self.path.name.startswith(LABELS))


def is_table(path: Path) -> bool:
    return (path.is_file() and path.suffix.lower() in HDF_SUFFIXES) or bool(separator_of(path, _is_header))


def load_table(path: Path) -> Table:
    return _from_hdf(path) if path.suffix.lower() in HDF_SUFFIXES else _from_csv(path)


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 2 and not set(cells).isdisjoint(HEADERS)


def read_csv_rows(path: Path) -> tuple[dict[str, Row], list[Row]]:
    """The header's rows, by their names, and the others."""
    rows = read_table(path, _is_header)
    header = {row.cell(0).lower(): row for row in rows[: len(HEADERS)] if row.cell(0).lower() in HEADERS}
    if "bodyparts" not in header or "coords" not in header:
        raise UsageError(f"{path}: a DeepLabCut table needs rows that start with bodyparts and with coords")
    return header, [row for row in rows if row.cell(0).lower() not in HEADERS]


def _from_csv(path: Path) -> Table:
    header, body = read_csv_rows(path)
    columns = csv_columns(header)
    positions = positions_of(path, columns)
    wanted = [position for pair in positions.values() for position in pair]
    check_width(path, body, len(columns))
    numbers = read_numbers(path, (Row(row.line, [row.cell(position) for position in wanted]) for row in body))
    return Table(
        path,
        images=["/".join(filter(None, row.cells[: min(wanted)])) for row in body],
        places=[f"{path}, line {row.line}" for row in body],
        points=list(positions),
        values=np.reshape(numbers, (len(body), len(positions), 2)),
        has_likelihoods=any(column.coordinate == "likelihood" for column in columns),
    )


def csv_columns(header: dict[str, Row]) -> list[Column]:
    scorers = header.get("scorer", Row(0, []))
    individuals = header.get("individuals", Row(0, []))
    columns = []
    point = Point("", "", "")
    for position, cell in enumerate(header["coords"].cells):
        if cell.lower() in ("x", "y"):
            # A spreadsheet that merges equal cells keeps only the first.
            point = Point(
                scorers.cell(position) or point.scorer,
                individuals.cell(position) or point.individual,
                header["bodyparts"].cell(position) or point.part,
            )
        columns.append(Column(point, cell.lower()))
    return columns


def hdf_columns(path: Path, keys: Sequence[Key]) -> list[Column]:
    columns = []
    for key in keys:
        if len(key) not in (3, 4):
            raise UsageError(f"{path}: not a DeepLabCut table, whose columns have a scorer, bodyparts and coords")
        scorer, *individual, part, coordinate = key
        columns.append(Column(Point(scorer, "".join(individual), part), coordinate.lower()))
    return columns


def _from_hdf(path: Path) -> Table:
    stored = read_stored_table(path)
    columns = hdf_columns(path, stored.columns)
    positions = positions_of(path, columns)
    values = stored.values[:, list(positions.values())]
    if (np.abs(values) >= LARGEST_NUMBER).any():
        raise UsageError(f"{path}: a coordinate is infinite, or too large to be in any picture")
    return Table(
        path,
        images=["/".join(filter(None, key)) for key in stored.rows],
        places=[f"{path}, row {number + 1}" for number in range(len(stored.rows))],
        points=list(positions),
        values=values,
        has_likelihoods=any(column.coordinate == "likelihood" for column in columns),
    )


def positions_of(path: Path, columns: Sequence[Column]) -> dict[Point, tuple[int, int]]:
    """The x and y columns of each point."""
    coordinates = {position: column for position, column in enumerate(columns) if column.coordinate in ("x", "y")}
    # Scorers matter only where they repeat each other's parts. Spreadsheets number a name that is dragged along a row.
    kinds = {(column.point.individual, column.point.part, column.coordinate) for column in coordinates.values()}
    has_rivals = len(kinds) < len(coordinates)
    first_scorer = next((column.point.scorer for column in coordinates.values()), "")
    found: dict[Point, dict[str, int]] = {}
    for position, (point, coordinate) in coordinates.items():
        axes = found.setdefault(point if has_rivals else point._replace(scorer=first_scorer), {})
        if not point.part or coordinate in axes:
            raise UsageError(
                f"{path}: column {position + 1} is a second {coordinate} for {point.part!r}, or names no part"
            )
        axes[coordinate] = position
    if not found or any(len(axes) < 2 for axes in found.values()):
        raise UsageError(f"{path}: each body part needs an x and a y in the coords row")
    return {point: (axes["x"], axes["y"]) for point, axes in found.items()}
