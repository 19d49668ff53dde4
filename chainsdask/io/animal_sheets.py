"""A lab's sheet of which animal and group each recording shows, as a spreadsheet saved it."""

import dataclasses
import datetime
import re
import unicodedata
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import Row, check_width, read_table, separator_of
from chainsdask.io.paths import is_image, is_stack, is_video

MOST_ROWS, MOST_COLUMNS = 200_000, 200
_MOST_BYTES, _MOST_FOLDERS = 64 << 20, 64
_RECORDING = re.compile(r"(source|video|recording|movie|file)s?(file)?(name|path|id)?|path")
_INDIVIDUAL = re.compile(r"(individual|instance)s?")
_NO_HEADER = (
    "expected a row of headings, with one called source, video, file or recording, and at least one other, such as "
    "animal or group"
)


class SheetRow(NamedTuple):
    line: int
    recording: str
    individual: str
    """Empty if the row is for every individual of its recording."""
    cells: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class AnimalSheet:
    path: Path
    headings: list[str]
    """Of the `cells` of each row: all but the recording's."""
    rows: list[SheetRow]

    def by_recording(self, paths: Sequence[str]) -> dict[str, list[SheetRow]]:
        """The rows of each of the recordings that has any. A row may name a file, with folders or without a suffix."""
        by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in paths:
            *folders, name = _pieces(path)
            for spelling in {name, _without_suffix(name)}:
                for start in range(len(folders) + 1):
                    by_ending[(*folders[start:], spelling)].append(path)
        run_folders = {_last_folder(path) for path in paths}
        listed = {(_last_folder(row.recording), _key(row)) for row in self.rows}
        found: dict[str, dict[str, SheetRow]] = defaultdict(dict)
        for row in self.rows:
            path = self._recording_of(row, by_ending)
            folder = _last_folder(row.recording)
            is_elsewhere = folder not in ("", _last_folder(path))
            # Another folder may be another computer's. But a study may also have day1/a.mp4 and day2/a.mp4.
            if not path or (is_elsewhere and (folder in run_folders or (_last_folder(path), _key(row)) in listed)):
                continue
            earlier = found[path].setdefault(folded(row.individual), row)
            if earlier.cells != row.cells:
                raise UsageError(
                    f"{self.path}, lines {earlier.line} and {row.line}: they say different things of "
                    f"{row.recording}. If it shows several animals, tell them apart in a column called individual"
                )
        return {path: list(rows.values()) for path, rows in found.items()}

    def _recording_of(self, row: SheetRow, by_ending: Mapping[tuple[str, ...], list[str]]) -> str:
        """The one whose path ends most like the row's, or "" if none has its name."""
        pieces = _pieces(row.recording)[-_MOST_FOLDERS:]
        endings = (tuple(pieces[start:]) for start in range(len(pieces)))
        best = next((by_ending[ending] for ending in endings if ending in by_ending), [""])
        if len(best) > 1:
            raise UsageError(
                f"{self.path}, line {row.line}: {row.recording} could be {best[0]} or {best[1]}; "
                "give its folder and suffix too"
            )
        return best[0]


def folded(name: str) -> str:
    """The same for names that differ only in letter case, or in how their accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def _pieces(path: str) -> list[str]:
    return re.split(r"[/\\]+", folded(path).rstrip("/\\"))


def _last_folder(path: str) -> str:
    """Empty for a bare name."""
    return ["", *_pieces(path)][-2]


def _without_suffix(name: str) -> str:
    path = Path(name)
    return path.stem if is_video(path) or is_stack(path) or is_image(path) else name


def _key(row: SheetRow) -> str:
    return _without_suffix(_pieces(row.recording)[-1])


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _is_header(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(_RECORDING.fullmatch(_plain(cell)) for cell in cells)


def read_animal_sheet(path: Path) -> AnimalSheet:
    if not path.is_file():
        raise UsageError(f"{path}: there is no such file")
    if path.stat().st_size > _MOST_BYTES:
        raise UsageError(f"{path}: past the limit of {_MOST_BYTES >> 20} MB for a sheet of animals")
    header, *rows = _table(path)
    if len(rows) > MOST_ROWS or sum(map(bool, header.cells)) > MOST_COLUMNS:
        raise UsageError(f"{path}: past the limit of {MOST_ROWS:,} rows and {MOST_COLUMNS} columns")
    headed = [column for column, heading in enumerate(header.cells) if heading]
    check_width(path, rows, headed[-1] + 1)
    _check_headings(path, header, rows)
    recording = _only_column(path, header, _RECORDING)
    individual = _only_column(path, header, _INDIVIDUAL)
    assert recording is not None  # The header was found by it.
    others = [column for column in headed if column != recording]
    entries = []
    for row in rows:
        if not row.cell(recording):
            raise UsageError(f"{path}, line {row.line}: its {header.cells[recording]} is empty; name the recording")
        who = "" if individual is None else row.cell(individual)
        entries.append(SheetRow(row.line, row.cell(recording), who, tuple(row.cell(column) for column in others)))
    return AnimalSheet(path, [header.cells[column] for column in others], entries)


def _check_headings(path: Path, header: Row, rows: Sequence[Row]) -> None:
    seen = set()
    for column, heading in enumerate(header.cells):
        if heading and folded(heading) in seen:
            raise UsageError(f"{path}, line {header.line}: two columns are called {heading}")
        seen.add(folded(heading))
        # pandas and R save row numbers in a first column with no heading.
        filled = [row for row in rows if row.cell(column) and not (column == 0 and row.cell(column).isdigit())]
        if filled and not heading:
            raise UsageError(f"{path}, line {filled[0].line}: {filled[0].cell(column)!r} has no heading above it")


def _only_column(path: Path, header: Row, pattern: re.Pattern[str]) -> int | None:
    columns = [column for column, heading in enumerate(header.cells) if pattern.fullmatch(_plain(heading))]
    if len(columns) > 1:
        first, second, *_ = (header.cells[column] for column in columns)
        raise UsageError(f"{path}, line {header.line}: {first} and {second} could mean the same; rename one of them")
    return columns[0] if columns else None


def _table(path: Path) -> list[Row]:
    """The rows that hold anything, from the headings on."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_table(path)
    if suffix not in (".csv", ".tsv", ".txt"):
        raise UsageError(f"{path}: save the sheet as .xlsx or .csv")
    if separator_of(path, _is_header) in (None, " "):
        raise UsageError(f"{path}: {_NO_HEADER}")
    return read_table(path, _is_header)


def _workbook_table(path: Path) -> list[Row]:
    tables = {}
    for title, rows in _worksheets(path):
        if starts := [position for position, row in enumerate(rows) if _is_header(row.cells)]:
            tables[title] = rows[starts[0] :]
    if len(tables) > 1:
        raise UsageError(f"{path}: its sheets {' and '.join(tables)} each list recordings; put them all on one")
    if not tables:
        raise UsageError(f"{path}: {_NO_HEADER}")
    return next(iter(tables.values()))


def _worksheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    import openpyxl  # Slow to import.

    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):  # Of styles that it lacks.
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise UsageError(f"{path}: past the limit of {_MOST_BYTES >> 20} MB, unpacked, for a sheet of animals")
            workbook = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UsageError(f"{path}: it cannot be read as an Excel workbook ({error})") from None
    for sheet in workbook.worksheets:
        # iter_rows would make a cell for every place up to the last one that has ever been formatted.
        texts = {place: _text(cell.value) for place, cell in sheet._cells.items() if cell.value is not None}
        for merged in sheet.merged_cells.ranges:  # One name may stand beside the rows of several animals.
            for line in range(merged.min_row, merged.max_row + 1):
                texts[line, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
        lines: dict[int, list[str]] = defaultdict(list)
        for (line, column), text in sorted(texts.items()):
            if text:
                lines[line] += [""] * (column - 1 - len(lines[line])) + [text]
        yield sheet.title, [Row(line, cells) for line, cells in lines.items()]


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
