"""DeepLabCut's table of predictions, as CSV and HDF5."""

import errno
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.exports import Piece
from chainsdask.io.tables import as_text, open_text, printable

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 40_000_000
SCORER = "chainsdask"
COORDS = ("x", "y", "likelihood")
NO_POINT = (np.nan, np.nan, 0)


def individual_names(count: int) -> list[str]:
    return [f"individual{number + 1}" for number in range(count)]


def results_table(pieces: Sequence[Piece], names: Sequence[str], stills: bool, several: bool) -> "pd.DataFrame":
    """A row for each image, or for each frame from 0, since readers take a row's position for its frame."""
    import pandas as pd

    index = [printable(source) for source, _ in pieces] if stills else range(_last_frame(pieces) + 1)
    individuals = 1 + max(int(results.rows["instance"].max(initial=0)) for _, results in pieces)
    if len(index) * individuals * len(names) > MOST_POINTS:
        raise UsageError(
            f"{pieces[0][0]}: {len(index):,} frames of {individuals:,} individuals are too many for DeepLabCut's "
            "table, which has columns for each in every frame; export csv or parquet"
        )
    values = np.full((len(index), individuals, len(names), len(COORDS)), NO_POINT)
    for position, (_, results) in enumerate(pieces):
        rows = results.rows
        places = position if stills else results.for_each_row(results.numbers)
        values[places, rows["instance"], rows["label"]] = np.column_stack([rows["x"], rows["y"], rows["score"]])
    levels = {"scorer": [SCORER], "individuals": individual_names(individuals), "bodyparts": names, "coords": COORDS}
    if not several and individuals == 1:
        del levels["individuals"]
    columns = pd.MultiIndex.from_product([list(level) for level in levels.values()], names=list(levels))
    return pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)


def _last_frame(pieces: Sequence[Piece]) -> int:
    read = [int(results.numbers.max(initial=0)) for _, results in pieces]
    unreadable = [number for _, results in pieces for number, _ in results.faults]
    return max(read + unreadable)


def write_table(table: "pd.DataFrame", csv_path: Path, h5_path: Path) -> None:
    from tables import HDF5ExtError

    try:
        with warnings.catch_warnings():
            # That is pandas's layout, which DeepLabCut expects.
            warnings.filterwarnings("ignore", "serializing objects with pickle")
            table.to_hdf(h5_path, key="df_with_missing", mode="w")
    except HDF5ExtError:
        raise OSError(errno.EIO, "it could not be written; is the disk full?", h5_path.name) from None
    for level in {"individuals", "bodyparts"} & set(table.columns.names):
        table = table.rename(columns=as_text, level=level)
    with open_text(csv_path) as file:
        table.rename(index=lambda name: as_text(name) if isinstance(name, str) else name).to_csv(
            file, float_format="%.7g", lineterminator="\n"
        )
