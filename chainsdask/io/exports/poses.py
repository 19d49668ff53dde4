"""A recording's poses as one array, for the formats that have a column or a series for each individual and part."""

from collections.abc import Sequence

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.exports import Piece

MOST_POINTS = 40_000_000
NO_POINT = (np.nan, np.nan, 0)


def individual_names(count: int, known: Sequence[str] = ()) -> list[str]:
    """A name for each of at least `count` instances. Those past the `known` ones are numbered, as DeepLabCut does."""
    names = list(known)
    for instance in range(len(names), count):
        name = f"individual{instance + 1}"
        while name in known:
            name += "_"
        names.append(name)
    return names


def instance_count(pieces: Sequence[Piece]) -> int:
    return 1 + max(int(results.rows["instance"].max(initial=0)) for _, results in pieces)


def pose_array(pieces: Sequence[Piece], places: Sequence[np.ndarray], shape: tuple[int, int, int]) -> np.ndarray:
    """(frames, individuals, parts, 3) x, y and score, of `shape`. `places` gives the frames of each piece a row."""
    frames, individuals, parts = shape
    if frames * individuals * parts > MOST_POINTS:
        source, _ = pieces[0]
        raise UsageError(
            f"{source}: {frames:,} frames of {individuals:,} individuals are too many for this format, which has "
            "a place for each in every frame; export csv, parquet or slp"
        )
    values = np.full((*shape, len(NO_POINT)), NO_POINT)
    for (_, results), place in zip(pieces, places):
        rows = results.rows
        found = np.column_stack([rows["x"], rows["y"], rows["score"]])
        values[results.for_each_row(place), rows["instance"], rows["label"]] = found
    return values
