"""DeepLabCut's table of predictions, as CSV and HDF5."""

import errno
import pickle
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.io.exports import Piece
from chainsdask.io.exports.poses import individual_names, instance_count, pose_array
from chainsdask.io.tables import as_text, open_text, printable

if TYPE_CHECKING:
    import pandas as pd

SCORER = "chainsdask"
COORDS = ("x", "y", "likelihood")
# The mark of DeepLabCut's default way to track several animals, the ellipse.
_TRACKED = "_el"
_FILTERED = "_filtered"
_METADATA = "_meta.pickle"
# The last that every Python which DeepLabCut runs on can read.
_PICKLE_PROTOCOL = 4


def analysis_names(video: str, scorer: str, several: bool, smoothed: bool) -> list[str]:
    """The names of the CSV, the .h5 and the metadata that DeepLabCut's own analysis of a video would have."""
    opening = Path(video).stem + scorer
    table = opening + (_TRACKED if several else "") + (_FILTERED if smoothed else "")
    return [f"{table}.csv", f"{table}.h5", opening + _METADATA]


def results_table(
    pieces: Sequence[Piece],
    names: Sequence[str],
    stills: bool,
    several: bool,
    individuals: Sequence[str] = (),
    scorer: str = SCORER,
) -> "pd.DataFrame":
    """A row for each image, or for each frame from 0, since readers take a row's position for its frame."""
    import pandas as pd

    index: Sequence[str] | range
    if stills:
        index = [printable(source) for source, _ in pieces]
        places = [np.full(len(results.numbers), position) for position, (_, results) in enumerate(pieces)]
    else:
        index = range(_last_frame(pieces) + 1)
        places = [results.numbers for _, results in pieces]
    count = max(instance_count(pieces), len(individuals))
    values = pose_array(pieces, places, (len(index), count, len(names)))
    levels = {
        "scorer": [scorer],
        "individuals": individual_names(count, individuals),
        "bodyparts": names,
        "coords": COORDS,
    }
    if not several and count == 1:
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


def write_metadata(path: Path, pieces: Sequence[Piece], scorer: str) -> None:
    """What DeepLabCut's tools read beside a video's table. It is a pickle of plain numbers and text."""
    numbers = np.concatenate([results.numbers for _, results in pieces])
    times = np.concatenate([results.times for _, results in pieces])
    width, height = next((results.sizes[0].tolist() for _, results in pieces if len(results.sizes)), (0, 0))
    has_rate = len(times) > 1 and times[-1] > times[0]
    metadata = {
        "Scorer": scorer,
        "fps": float((numbers[-1] - numbers[0]) / (times[-1] - times[0])) if has_rate else None,
        "nframes": _last_frame(pieces) + 1,
        # Points are always in the whole frame's pixels.
        "cropping": False,
        "cropping_parameters": [0, width, 0, height],
    }
    path.write_bytes(pickle.dumps({"data": metadata}, _PICKLE_PROTOCOL))
