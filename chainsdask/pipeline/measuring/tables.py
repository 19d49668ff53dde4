"""The lines of the measures' tables, and joining the recordings' pieces of them."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from chainsdask.io.tables import csv_line
from chainsdask.measures.subjects import SECONDS_DECIMALS, Column
from chainsdask.pipeline.measuring.plan import Table

_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def figure_lines(headings: Sequence[str], texts: Mapping[str, str], columns: Sequence[Column]) -> Iterator[str]:
    """A line for each of the columns' values. Each has the same `texts`, and is empty under other headings."""
    cells = {name: _text_cell(text) for name, text in texts.items()}
    for values in zip(*(column.values.tolist() for column in columns)):
        for column, value in zip(columns, values):
            cells[column.name] = "" if math.isnan(value) else f"{value:.{column.decimals}f}"
        yield ",".join(cells.get(heading, "") for heading in headings) + "\n"


def _text_cell(text: str) -> str:
    return text if not text or _NEGATIVE_NUMBER.fullmatch(text) else csv_line(text)[:-1]


class FrameTable:
    """A line for each frame and individual, or pair, in order of frames."""

    def __init__(self, file: IO[str], who: Sequence[str], columns: Sequence[Column]) -> None:
        self._file = file
        self._template = "".join(f",%.{column.decimals}f" for column in columns) + "\n"
        self._numbers: list[int] = []
        self._lines: list[str] = []
        file.write(csv_line("frame", "time_s", *who, *(column.name for column in columns)))

    def add(self, numbers: range, times: np.ndarray, who: Sequence[str], columns: Sequence[Column]) -> None:
        names = csv_line(*who)[:-1]
        rows = zip(*(column.values.tolist() for column in columns))
        endings = "".join(map(self._template.__mod__, rows)).replace("nan", "").splitlines(keepends=True)
        self._numbers += numbers
        self._lines += [
            f"{number},{time:.{SECONDS_DECIMALS}f},{names}{ending}"
            for number, time, ending in zip(numbers, times.tolist(), endings)
        ]

    def flush(self) -> None:
        """Write what has been added. No later line may be of an earlier frame."""
        self._file.writelines(self._lines[i] for i in np.argsort(self._numbers, kind="stable").tolist())
        self._numbers.clear()
        self._lines.clear()


def piece_path(scratch: Path, table: Table, position: int) -> Path:
    return scratch / f"{position}-{table.value}"


def join_pieces(scratch: Path, table: Table, count: int, headings: Sequence[str], draft: Path) -> None:
    with draft.open("wb") as whole:
        whole.write(csv_line(*headings).encode(errors="backslashreplace"))
        for position in range(count):
            with piece_path(scratch, table, position).open("rb") as piece:
                shutil.copyfileobj(piece, whole)
