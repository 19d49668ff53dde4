"""The rows of detections.csv with each frame's time, as CSV or Parquet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from chainsdask.io.exports import Piece
from chainsdask.io.tables import INDIVIDUAL, Naming, csv_line, detection_lines, open_text, results_table

_ROWS_A_GROUP = 200_000


def write_csv(path: Path, pieces: Iterable[Piece], naming: Naming) -> None:
    with open_text(path) as file:
        file.write(csv_line(*naming.columns(with_time=True)))
        for source, results in pieces:
            file.writelines(detection_lines(source, results, naming, with_time=True))


def write_parquet(path: Path, pieces: Iterable[Piece], naming: Naming) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    kinds = {"source": pa.string(), "frame": pa.int64(), "instance": pa.int32(), "label": pa.string()}
    kinds |= {"time": pa.float64(), INDIVIDUAL: pa.string()}
    schema = pa.schema([(name, kinds.get(name, pa.float32())) for name in naming.columns(with_time=True)])
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for some in _in_groups(pieces):
            writer.write_table(pa.Table.from_pandas(results_table(some, naming), schema, preserve_index=False))


def _in_groups(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    some: list[Piece] = []
    rows = 0
    for piece in pieces:
        some.append(piece)
        rows += len(piece.results.rows)
        if rows >= _ROWS_A_GROUP:
            yield some
            some, rows = [], 0
    if some:
        yield some
