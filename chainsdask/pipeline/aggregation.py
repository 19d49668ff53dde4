"""Joining a run's batches into detections.csv and failures.csv, on the cluster and a piece at a time."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.ledger import add_to_ledger, entry_for, read_ledger
from chainsdask.io.outputs import Outputs
from chainsdask.io.tables import FAILURE_COLUMNS, Naming, csv_line, detection_lines, open_text, printable
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.session import Session, reading
from chainsdask.store.batches import BatchReader, count_rows
from chainsdask.store.corrections import CorrectionLog
from chainsdask.store.runs import FAILURES, TABLE, StoredRun, naming_of, read_listing
from chainsdask.store.sources import Source
from chainsdask.store.waiting import lock_when_free

MOST_TABLE_ROWS = 10_000_000
_FRAMES_A_PIECE = 20_000
# With no table to write, a task only reads.
_FRAMES_A_PIECE_OF_FAILURES = 1_000_000
# One process writes about so many rows in the time that a cluster takes to start.
_MOST_ROWS_WITHOUT_CLUSTER = 1_000_000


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


def aggregate(sources: Sequence[Source], rows: int, session: Session) -> None:
    if rows <= MOST_TABLE_ROWS:
        tables = [FAILURES, TABLE]
        pieces = pieces_of(sources)
    else:
        tables = [FAILURES]
        pieces = pieces_of(sources, _FRAMES_A_PIECE_OF_FAILURES)
        session.progress.say(
            f"{rows:,} rows are too many for one {TABLE}; chainsdask export writes a file for each source"
        )
    _write_tables(tables, pieces, session)
    _say_counts(CorrectionLog(session.folder).set_aside(sources), session.progress.say)


def is_aggregated(folder: Path, sources: Sequence[Source]) -> bool:
    """Whether a finished run, whose batches are whole, has the tables that `aggregate` would write."""
    if not (folder / FAILURES).exists():
        return False
    if (folder / TABLE).exists():
        return CorrectionLog(folder).is_in_table()
    return count_rows(folder, sources, enough=MOST_TABLE_ROWS + 1) > MOST_TABLE_ROWS


def say_set_aside(run: StoredRun, say: Callable[[str], None]) -> None:
    """Name the videos whose corrections do not apply to the results that they have."""
    _say_counts(run.reader.log.set_aside(run.sources), say)


def _say_counts(set_aside: dict[str, int], say: Callable[[str], None]) -> None:
    for path, count in set_aside.items():
        corrections = "1 correction is" if count == 1 else f"{count:,} corrections are"
        say(
            f"note: {path}: {corrections} set aside, since the video has been linked anew with other results, or has "
            "left the run. Check who is who again"
        )


def refresh_table(folder: Path, where: Where) -> None:
    """Bring detections.csv up to date with the corrections. A small run starts no cluster.

    A run that has yet to write its table is left to do so, since it then applies the corrections itself.
    """
    log = CorrectionLog(folder)

    def is_needed() -> bool:
        return not log.is_in_table() and ((folder / TABLE).exists() or read_listing(folder).finished)

    with lock_when_free(folder, is_needed) as lock:
        if lock is None or not is_needed():
            return
        run = StoredRun(folder)
        require_unedited(run, [TABLE], "the corrections would replace it")
        rows = count_rows(folder, run.sources, enough=MOST_TABLE_ROWS + 1)
        if rows > MOST_TABLE_ROWS:
            return
        pieces = [run.sources] if rows <= _MOST_ROWS_WITHOUT_CLUSTER else pieces_of(run.sources)
        with reading("correct", folder, where) as session:
            _write_tables([TABLE], pieces, session)


def _write_tables(tables: Sequence[str], pieces: Sequence[Sequence[Source]], session: Session) -> None:
    run = StoredRun(session.folder)
    namings = [naming_of(run.header, piece) for piece in pieces]
    while True:
        state = run.reader.log.state()
        with Outputs() as outputs:
            scratch = outputs.scratch(session.folder)
            drafts = {table: outputs.draft(session.folder / table) for table in tables}
            jobs = [(session.folder, piece, namings[i], tables, scratch, i) for i, piece in enumerate(pieces)]
            session.map("aggregate", _write_piece, jobs)
            session.map("aggregate", _join, [(scratch, len(pieces), drafts, namings[0])])
            session.progress.check()
        # Someone may have corrected the run meanwhile, and have found no table to bring up to date.
        if TABLE not in tables or run.reader.log.state() == state:
            run.reader.log.record_table(state)
            return


def _heading(table: str, naming: Naming) -> str:
    return csv_line(*(FAILURE_COLUMNS if table == FAILURES else naming.columns(with_time=False)))


def _lines(table: str, reader: BatchReader, source: Source, naming: Naming) -> Iterator[str]:
    if table == FAILURES and source.fault:
        yield csv_line(source.path, None, source.fault)
    for results in reader.results(source):
        if table == FAILURES:
            yield from (csv_line(source.path, number, fault) for number, fault in results.faults)
        else:
            yield from detection_lines(source.path, results, naming)


def _write_piece(
    folder: Path, sources: Sequence[Source], naming: Naming, tables: Sequence[str], scratch: Path, piece: int
) -> None:
    reader = BatchReader(folder)
    for table in tables:
        with open_text(scratch / f"{piece}-{table}") as file:
            for source in sources:
                file.writelines(_lines(table, reader, source, naming))


def _join(scratch: Path, pieces: int, drafts: dict[str, Path], naming: Naming) -> None:
    for table, draft in drafts.items():
        with draft.open("wb") as whole:
            whole.write(_heading(table, naming).encode())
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


def remember_table(run: StoredRun) -> None:
    """Enter a copied run's table in the ledger, while it can still be told from an edited one by what it holds."""
    path = run.folder / TABLE
    if path.exists() and TABLE not in read_ledger(run.folder) and not _is_edited(run, TABLE):
        add_to_ledger(run.folder, [entry_for(path)])


def _is_edited(run: StoredRun, table: str) -> bool:
    path = run.folder / table
    if table in read_ledger(run.folder):
        return not Outputs().is_ours(path)
    # The ledger is a hidden file, which a copy may lack.
    naming = naming_of(run.header, run.listing.sources)
    expected = hashlib.sha256(_heading(table, naming).encode())
    for source in run.listing.sources:
        for line in _lines(table, run.reader, source, naming):
            expected.update(printable(line).encode())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest() != expected.digest()
