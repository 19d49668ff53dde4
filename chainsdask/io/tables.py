"""Results as CSV, and as data frames."""

import csv
import io
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chainsdask.core.records import DETECTION, Results

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("source", "frame", "instance", "label", "x", "y", "width", "height", "score")
FAILURE_COLUMNS = ("source", "frame", "reason")
INDIVIDUAL = "individual"


class Naming(NamedTuple):
    """What the numbers in a run's rows stand for."""

    labels: Sequence[str]
    individuals: Sequence[str] = ()
    """By instance. Empty if they have only their numbers."""
    linked: Collection[str] = ()
    """The sources whose instances are those individuals. In the others they are only ranks."""

    def columns(self, with_time: bool) -> list[str]:
        """Names come last, and only if there are any, so that the other columns keep their places."""
        columns = [*COLUMNS, "time"] if with_time else list(COLUMNS)
        return [*columns, INDIVIDUAL] if self.individuals else columns

    def individuals_in(self, source: str, rows: np.ndarray) -> np.ndarray:
        """The name of each row's individual, or "" if it has none."""
        known = self.individuals if source in self.linked else []
        return np.array([*known, ""], object)[np.minimum(rows["instance"], len(known))]


def open_text(path: Path) -> IO[str]:
    """A file to write UTF-8 to. The bytes of a file name that are not UTF-8 appear as escapes."""
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def as_text(name: str) -> str:
    """The name, behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{name}" if name.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else name


def csv_line(*cells: object) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return line.getvalue().removesuffix("\r\n") + "\n"


def detection_lines(source: str, results: Results, naming: Naming, with_time: bool = False) -> Iterator[str]:
    """A line of `naming.columns` for each row."""
    rows = results.rows
    frames = results.for_each_row(results.numbers)
    endings = [""] * len(rows)
    if with_time:
        endings = ["," if math.isnan(time) else f",{time:.6f}" for time in results.for_each_row(results.times).tolist()]
    if naming.individuals:
        cells = {name: csv_line(name)[:-1] for name in naming.individuals} | {"": ""}
        endings = [f"{ending},{cells[name]}" for ending, name in zip(endings, naming.individuals_in(source, rows))]
    path = csv_line(source)[:-1]
    labels = [csv_line(name)[:-1] for name in naming.labels]
    values = rows[["instance", "label", "x", "y", "width", "height", "score"]].tolist()
    for frame, (instance, label, x, y, width, height, score), ending in zip(frames.tolist(), values, endings):
        place = "," if math.isnan(x) else f"{x:.2f},{y:.2f}"
        size = "," if math.isnan(width) else f"{width:.2f},{height:.2f}"
        yield f"{path},{frame},{instance},{labels[label]},{place},{size},{score:.7g}{ending}\n"


def printable(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def table_of(rows: np.ndarray, names: Sequence[str], **leading: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        leading | {name: rows[name] for name in COLUMNS[2:]} | {"label": np.array(names, object)[rows["label"]]}
    )


def results_table(pieces: Sequence[tuple[str, Results]], naming: Naming) -> "pd.DataFrame":
    """`naming.columns`, with each frame's `time`, for some results of each of some sources."""
    rows = np.concatenate([np.empty(0, DETECTION), *(results.rows for _, results in pieces)])
    frames = np.concatenate([np.empty(0, int), *(results.for_each_row(results.numbers) for _, results in pieces)])
    times = np.concatenate([np.empty(0), *(results.for_each_row(results.times) for _, results in pieces)])
    sources = np.repeat(
        np.array([printable(path) for path, _ in pieces], object), [len(results.rows) for _, results in pieces]
    )
    table = table_of(rows, naming.labels, source=sources, frame=frames).assign(time=times)
    if naming.individuals:
        names = (naming.individuals_in(path, results.rows) for path, results in pieces)
        table[INDIVIDUAL] = np.concatenate([np.empty(0, object), *names])
    return table
