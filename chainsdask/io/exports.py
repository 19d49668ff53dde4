"""Results in other tools' formats. Each writer takes a stream of `Piece`s."""

import json
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame, Results
from chainsdask.evaluation.points import poses_in
from chainsdask.io.tables import COLUMNS, as_text, csv_line, detection_lines, open_text, printable, results_table

if TYPE_CHECKING:
    import pandas as pd

MOST_DEEPLABCUT_POINTS = 40_000_000

Piece = tuple[str, Results]
"""A source's path, and some of its frames."""


def write_csv(path: Path, pieces: Iterable[Piece], names: Sequence[str]) -> None:
    with open_text(path) as file:
        file.write(csv_line(*COLUMNS, "time"))
        for source, results in pieces:
            frames, times = results.for_each_row(results.numbers), results.for_each_row(results.times)
            file.writelines(detection_lines(source, frames, results.rows, names, times))


def write_parquet(path: Path, pieces: Iterable[Piece], names: Sequence[str]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    kinds = [pa.string(), pa.int64(), pa.int32(), pa.string(), *[pa.float32()] * 5, pa.float64()]
    schema = pa.schema(zip((*COLUMNS, "time"), kinds))
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for some in _gathered(pieces, rows=200_000):
            writer.write_table(pa.Table.from_pandas(results_table(some, names), schema, preserve_index=False))


def _gathered(pieces: Iterable[Piece], rows: int) -> Iterator[list[Piece]]:
    some, count = [], 0
    for piece in pieces:
        some.append(piece)
        if (count := count + len(piece[1].rows)) >= rows:
            yield some
            some, count = [], 0
    yield from filter(None, [some])


def write_mot(path: Path, pieces: Iterable[Piece], stills: bool) -> None:
    """Frames and pixels count from 1. Still images are numbered in order."""
    with open_text(path) as file:
        for position, (_, results) in enumerate(pieces):
            frames = results.for_each_row(results.numbers + stills * position + 1).tolist()
            for frame, (instance, _, x, y, width, height, score, _) in zip(frames, results.rows.tolist()):
                if not math.isnan(x):
                    file.write(
                        f"{frame},{instance},{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f},{score:.7g},-1,-1,-1\n"
                    )


def deeplabcut_table(pieces: Sequence[Piece], names: Sequence[str], stills: bool, several: bool) -> "pd.DataFrame":
    """A row for each image, or for each frame from 0, since readers take a row's position for its frame."""
    import pandas as pd

    last = max([*(r.numbers.max(initial=0) for _, r in pieces), *(number for _, r in pieces for number, _ in r.faults)])
    index = [printable(source) for source, _ in pieces] if stills else range(last + 1)
    individuals = 1 + max(int(results.rows["instance"].max(initial=0)) for _, results in pieces)
    if len(index) * individuals * len(names) > MOST_DEEPLABCUT_POINTS:
        raise UsageError(
            f"{pieces[0][0]}: {len(index):,} frames of {individuals:,} individuals are too many for DeepLabCut's "
            "table, which has columns for each in every frame; export csv or parquet"
        )
    values = np.full((len(index), individuals, len(names), 3), (np.nan, np.nan, 0))
    for position, (_, results) in enumerate(pieces):
        rows, places = results.rows, results.for_each_row(results.numbers + stills * position)
        values[places, rows["instance"], rows["label"]] = np.column_stack([rows["x"], rows["y"], rows["score"]])
    levels = {"scorer": ["chainsdask"], "individuals": [f"individual{i + 1}" for i in range(individuals)]}
    levels |= {"bodyparts": list(names), "coords": ["x", "y", "likelihood"]}
    if not several and individuals == 1:
        del levels["individuals"]
    columns = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    return pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)


def write_deeplabcut(table: "pd.DataFrame", csv_path: Path, h5_path: Path) -> None:
    with warnings.catch_warnings():
        # That is pandas's layout, which DeepLabCut expects.
        warnings.filterwarnings("ignore", "serializing objects with pickle")
        table.to_hdf(h5_path, key="df_with_missing", mode="w")
    with open_text(csv_path) as file:
        table.rename(columns=as_text, level="bodyparts").to_csv(file, float_format="%.7g", lineterminator="\n")


def write_coco(
    path: Path,
    pieces: Iterable[Piece],
    names: Sequence[str],
    finds: str,
    images: Mapping[Frame, Any],
    categories: Mapping[str, Any],
) -> None:
    """A results list, for the frames that have ids in `images`."""
    if finds != "parts" and not set(names) & set(categories):
        raise UsageError(f"the labels' categories are {', '.join(categories)}, but the run found {', '.join(names)}")
    with open_text(path) as file:
        file.write("[")
        separator = ""
        for source, results in pieces:
            for frame in (frame for frame in results if Frame(source, frame.number) in images):
                for entry in _coco_entries(frame.rows, names, finds, categories):
                    file.write(separator + json.dumps({"image_id": images[Frame(source, frame.number)]} | entry))
                    separator = ",\n"
        file.write("]\n")


def _coco_entries(
    rows: np.ndarray, names: Sequence[str], finds: str, categories: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    if finds == "parts":
        for pose in poses_in(rows, len(names)):
            if (seen := np.isfinite(pose["x"])).any():
                keypoints = np.nan_to_num(np.column_stack([pose["x"], pose["y"], seen]).astype(float))
                yield {
                    "category_id": next(iter(categories.values()), 1),
                    "keypoints": keypoints.round(2).ravel().tolist(),
                    "score": float(pose["score"].mean()),
                }
        return
    for _, label, *box, score, _ in rows.tolist():
        if names[label] in categories and not math.isnan(box[0]):
            yield {"category_id": categories[names[label]], "bbox": [round(value, 2) for value in box], "score": score}
