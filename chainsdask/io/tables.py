"""Results as CSV, and as data frames."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from chainsdask.core.records import DETECTION, Results

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("source", "frame", "instance", "label", "x", "y", "width", "height", "score")
FAILURE_COLUMNS = ("source", "frame", "reason")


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


def detection_lines(
    source: str, frames: np.ndarray, rows: np.ndarray, names: Sequence[str], times: np.ndarray | None = None
) -> Iterator[str]:
    """The lines of `COLUMNS` for rows, each with its frame's number and, if given, a last column for its time."""
    source, labels = csv_line(source)[:-1], [csv_line(name)[:-1] for name in names]
    endings = [""] * len(rows) if times is None else ["," if math.isnan(t) else f",{t:.6f}" for t in times.tolist()]
    for frame, (instance, label, x, y, width, height, score, _), ending in zip(frames.tolist(), rows.tolist(), endings):
        place = "," if math.isnan(x) else f"{x:.2f},{y:.2f}"
        size = "," if math.isnan(width) else f"{width:.2f},{height:.2f}"
        yield f"{source},{frame},{instance},{labels[label]},{place},{size},{score:.7g}{ending}\n"


def printable(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def table_of(rows: np.ndarray, names: Sequence[str], **leading: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        leading | {name: rows[name] for name in COLUMNS[2:]} | {"label": np.array(names, object)[rows["label"]]}
    )


def results_table(pieces: Sequence[tuple[str, Results]], names: Sequence[str]) -> "pd.DataFrame":
    """`COLUMNS`, and each frame's `time`, for some results of each of some sources."""
    rows = np.concatenate([np.empty(0, DETECTION), *(results.rows for _, results in pieces)])
    frames = np.concatenate([np.empty(0, int), *(results.for_each_row(results.numbers) for _, results in pieces)])
    times = np.concatenate([np.empty(0), *(results.for_each_row(results.times) for _, results in pieces)])
    sources = np.repeat(
        np.array([printable(path) for path, _ in pieces], object), [len(results.rows) for _, results in pieces]
    )
    return table_of(rows, names, source=sources, frame=frames).assign(time=times)
