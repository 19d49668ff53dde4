"""Joining a run's batches into detections.csv and failures.csv, on the cluster and a piece at a time."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from chainsdask.io.tables import COLUMNS, FAILURE_COLUMNS, csv_line, detection_lines, open_text
from chainsdask.pipeline.session import Session
from chainsdask.store.bundles import UNFINISHED
from chainsdask.store.runs import BatchReader, Source

TABLE, FAILURES = "detections.csv", "failures.csv"
MOST_TABLE_ROWS = 10_000_000
_FRAMES_A_PIECE = 20_000


def pieces_of(sources: Sequence[Source], frames: int = _FRAMES_A_PIECE) -> list[list[Source]]:
    """The sources, in order, as lists of about `frames` frames. A long one is split between its batches."""
    pieces: list[list[Source]] = [[]]
    filled = 0.0
    for source in sources:
        each = max(source.frames / max(len(source.batches), 1), 1)
        step = max(int(frames // each), 1)
        for start in range(0, max(len(source.batches), 1), step):
            if filled >= frames:
                pieces, filled = [*pieces, []], 0
            some = source.batches[start : start + step]
            pieces[-1].append(source._replace(batches=some, fault="" if start else source.fault))
            filled += each * len(some)
    return pieces


def aggregate(sources: Sequence[Source], names: Sequence[str], rows: int, session: Session) -> None:
    tables = [FAILURES, TABLE] if rows <= MOST_TABLE_ROWS else [FAILURES]
    if TABLE not in tables:
        session.progress.say(
            f"{rows:,} rows are too many for one {TABLE}; chainsdask export writes a file for each source"
        )
    scratch = session.folder / f"{UNFINISHED}{uuid.uuid4().hex}"
    scratch.mkdir()
    try:
        pieces = pieces_of(sources, _FRAMES_A_PIECE if TABLE in tables else 50 * _FRAMES_A_PIECE)
        jobs = [(session.folder, piece, names, TABLE in tables, scratch / str(i)) for i, piece in enumerate(pieces)]
        session.map("aggregate", _write_piece, jobs)
        session.map("aggregate", _join, [(scratch, len(pieces), tables)])
        session.progress.check()
        for name in tables:
            (scratch / name).replace(session.folder / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_piece(folder: Path, sources: Sequence[Source], names: Sequence[str], with_table: bool, stem: Path) -> None:
    reader = BatchReader(folder)
    with open_text(Path(f"{stem}-{TABLE}")) as table, open_text(Path(f"{stem}-{FAILURES}")) as failures:
        for source in sources:
            if source.fault:
                failures.write(csv_line(source.path, None, source.fault))
            for results in reader.results(source):
                failures.writelines(csv_line(source.path, number, fault) for number, fault in results.faults)
                if with_table:
                    table.writelines(
                        detection_lines(source.path, results.for_each_row(results.numbers), results.rows, names)
                    )


def _join(scratch: Path, pieces: int, tables: Sequence[str]) -> None:
    for name in tables:
        with (scratch / name).open("wb") as whole:
            whole.write(csv_line(*(COLUMNS if name == TABLE else FAILURE_COLUMNS)).encode())
            for i in range(pieces):
                with (scratch / f"{i}-{name}").open("rb") as piece:
                    shutil.copyfileobj(piece, whole)
