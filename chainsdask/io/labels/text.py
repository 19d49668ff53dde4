"""Label files as text, and as tables the way that spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import UsageError

MOST_BYTES = 512 << 20
LARGEST_NUMBER = 1e9
_OPENING_CHARACTERS = 1 << 20
_OPENING_ROWS = 30
_BLANKS = {"", "nan", "na", "n/a", "#n/a", "none", "null"}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Blank past the row's end, since spreadsheets drop the empty cells there."""
        return self.cells[column] if column < len(self.cells) else ""


def check_length(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise UsageError(f"{path}: past the limit of {MOST_BYTES >> 20} MB for a label file; split it")


def read_text(path: Path, most: int = -1) -> str:
    try:
        check_length(path)
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most)
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def read_opening(path: Path) -> str:
    """Enough of a file to tell its format by."""
    return read_text(path, _OPENING_CHARACTERS)


def read_lines(path: Path) -> list[str]:
    """The lines that hold anything, without the spaces around them."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def separator_of(path: Path, is_header: Callable[[list[str]], bool]) -> str | None:
    """The separator under which one of the table's first rows, in lower case, passes `is_header`."""
    if not path.is_file() or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    lines = [line for line in read_opening(path).split("\n") if line.strip(" \t,;")]
    for separator in "\t;,| ":
        for line in lines[:_OPENING_ROWS]:
            if any(is_header([cell.lower() for cell in row.cells]) for row in _rows(path, line, separator)):
                return separator
    return None


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> list[Row]:
    """The rows that hold anything, from the first that passes `is_header`, without the empty columns before them."""
    rows = _rows(path, read_text(path), separator_of(path, is_header) or ",")
    start = next((i for i, row in enumerate(rows) if is_header([cell.lower() for cell in row.cells])), None)
    if start is None:
        raise UsageError(f"{path}: its header is not found; is a quotation mark left open?")
    indent = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows[start:])
    return [Row(row.line, row.cells[indent:]) for row in rows[start:]]


def check_width(path: Path, rows: Iterable[Row], width: int) -> None:
    for row in rows:
        if any(row.cells[width:]):
            raise UsageError(f"{path}, line {row.line}: {len(row.cells)} cells, where the header has {width}")


def _rows(path: Path, text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None
    return [row for row in rows if any(row.cells)]


def read_numbers(path: Path, rows: Iterable[Row]) -> list[list[float]]:
    """Cells as numbers, NaN where blank. A table may use a decimal point or a decimal comma, but not both."""
    rows = list(rows)
    commas = [(row.line, cell) for row in rows for cell in row.cells if re.fullmatch(r"[-+\deE]*,[-+\deE]*", cell)]
    if commas:
        has_points = any("." in cell for row in rows for cell in row.cells)
        if has_points or all(re.fullmatch(r"[1-9],\d{3}", cell) for _, cell in commas):
            line, cell = commas[0]
            raise UsageError(
                f"{path}, line {line}: the comma in {cell!r} could mark decimals or thousands; "
                "save the table with one decimal mark and no thousands separator"
            )
    return [[_number(path, row.line, cell) for cell in row.cells] for row in rows]


def _number(path: Path, line: int, cell: str) -> float:
    if cell.lower() in _BLANKS:
        return math.nan
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise UsageError(f"{path}, line {line}: expected a number, found {cell[:40]!r}") from None
    if not abs(value) < LARGEST_NUMBER:
        raise UsageError(f"{path}, line {line}: {cell[:40]!r} is too large; was a decimal mark lost?")
    return value
