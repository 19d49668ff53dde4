"""Joining a run's batches into detections.csv and failures.csv, on the cluster and a piece at a time."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.ledger import read_ledger
from chainsdask.io.outputs import Outputs
from chainsdask.io.tables import COLUMNS, FAILURE_COLUMNS, csv_line, detection_lines, open_text, printable
from chainsdask.pipeline.session import Session
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import FAILURES, TABLE, StoredRun
from chainsdask.store.sources import Source

MOST_TABLE_ROWS = 10_000_000
_FRAMES_A_PIECE = 20_000
# With no table to write, a task only reads.
_FRAMES_A_PIECE_OF_FAILURES = 1_000_000
_HEADINGS = {TABLE: COLUMNS, FAILURES: FAILURE_COLUMNS}


def pieces_of(sources: Sequence[Source], frames: int = _FRAMES_A_PIECE) -> list[list[Source]]:
    """The sources, in order, as lists of about `frames` frames. A long one is split between its batches."""
    pieces: list[list[Source]] = [[]]
    filled = 0.0
    for source in sources:
        batch_count = max(len(source.batches), 1)
        frames_a_batch = max(source.frames / batch_count, 1)
        step = max(int(frames // frames_a_batch), 1)
        for start in range(0, batch_count, step):
            if filled >= frames:
                pieces.append([])
                filled = 0
            some = source.batches[start : start + step]
            pieces[-1].append(source._replace(batches=some, fault="" if start else source.fault))
            filled += frames_a_batch * len(some)
    return pieces


def aggregate(sources: Sequence[Source], names: Sequence[str], rows: int, session: Session) -> None:
    if rows <= MOST_TABLE_ROWS:
        tables = [FAILURES, TABLE]
        pieces = pieces_of(sources)
    else:
        tables = [FAILURES]
        pieces = pieces_of(sources, _FRAMES_A_PIECE_OF_FAILURES)
        session.progress.say(
            f"{rows:,} rows are too many for one {TABLE}; chainsdask export writes a file for each source"
        )
    with Outputs() as outputs:
        scratch = outputs.scratch(session.folder)
        drafts = {table: outputs.draft(session.folder / table) for table in tables}
        jobs = [(session.folder, piece, names, tables, scratch, i) for i, piece in enumerate(pieces)]
        session.map("aggregate", _write_piece, jobs)
        session.map("aggregate", _join, [(scratch, len(pieces), drafts)])
        session.progress.check()


def _lines(table: str, reader: BatchReader, source: Source, names: Sequence[str]) -> Iterator[str]:
    if table == FAILURES and source.fault:
        yield csv_line(source.path, None, source.fault)
    for results in reader.results(source):
        if table == FAILURES:
            yield from (csv_line(source.path, number, fault) for number, fault in results.faults)
        else:
            yield from detection_lines(source.path, results.for_each_row(results.numbers), results.rows, names)


def _write_piece(
    folder: Path, sources: Sequence[Source], names: Sequence[str], tables: Sequence[str], scratch: Path, piece: int
) -> None:
    reader = BatchReader(folder)
    for table in tables:
        with open_text(scratch / f"{piece}-{table}") as file:
            for source in sources:
                file.writelines(_lines(table, reader, source, names))


def _join(scratch: Path, pieces: int, drafts: dict[str, Path]) -> None:
    for table, draft in drafts.items():
        with draft.open("wb") as whole:
            whole.write(csv_line(*_HEADINGS[table]).encode())
            for piece in range(pieces):
                with (scratch / f"{piece}-{table}").open("rb") as file:
                    shutil.copyfileobj(file, whole)


def require_unedited(run: StoredRun, tables: Sequence[str], otherwise: str) -> None:
    """The tables are made from the stored results, and never read back."""
    for table in tables:
        if (run.folder / table).exists() and _is_edited(run, table):
            raise UsageError(
                f"{run.folder / table}: it has been edited, and {otherwise}. To go on, give it another name; "
                "your edits stay in that file"
            )


def _is_edited(run: StoredRun, table: str) -> bool:
    path = run.folder / table
    if table in read_ledger(run.folder):
        return not Outputs().is_ours(path)
    # The ledger is a hidden file, which a copy may lack.
    expected = hashlib.sha256(csv_line(*_HEADINGS[table]).encode())
    for source in run.listing.sources:
        for line in _lines(table, run.reader, source, run.names):
            expected.update(printable(line).encode())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest() != expected.digest()
