"""Measuring all of a run's recordings on the cluster, and saving the tables with the settings that made them."""

import csv
import dataclasses
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from chainsdask.core.version import __version__
from chainsdask.io.arenas import as_table
from chainsdask.io.ledger import read_ledger
from chainsdask.io.naming import distinct_names
from chainsdask.io.outputs import Outputs
from chainsdask.pipeline.measuring.plan import FEW, Plan, Recording, Table
from chainsdask.pipeline.measuring.recording import Destination, Outcome, measure_recording
from chainsdask.pipeline.measuring.tables import join_pieces
from chainsdask.pipeline.session import Session
from chainsdask.report.methods import Method, methods_paragraph
from chainsdask.report.text import aligned
from chainsdask.store.bundles import refresh
from chainsdask.store.runs import StoredRun

if TYPE_CHECKING:
    import pandas as pd

SETTINGS, METHODS = "settings.json", "methods.txt"
FRAMES, PAIR_FRAMES = "frames", "pair-frames"
_MOST_SHOWN_ROWS, _MOST_SHOWN_COLUMNS, _MOST_SHOWN_WARNINGS = 10, 7, 20
_SHOWN_ENDINGS = ("individual", "other", "seconds", "tracked_share", "_cm", "_px", "_s")
_UNSHOWN_STARTS = ("still_s", "min_", "max_")


@dataclasses.dataclass(frozen=True)
class Measures:
    """What `measure` wrote."""

    path: Path
    files: list[Path]
    warnings: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, name: str = "summary") -> "pd.DataFrame":
        """One of summary, pairs, bins and pair-bins, or a recording's frames/NAME or pair-frames/NAME."""
        import pandas as pd

        names = {"individual": str, "other": str}
        return pd.read_csv(self.path / f"{name}.csv", dtype=names, keep_default_na=False, na_values=[""])

    def __str__(self) -> str:
        lines = []
        for path in (self.path / table.value for table in (Table.SUMMARY, Table.PAIRS)):
            if path in self.files:
                lines += [f"{path}:", _opening_of(path)]
        lines += [f"warning: {warning}" for warning in self.warnings[:_MOST_SHOWN_WARNINGS]]
        if more := len(self.warnings[_MOST_SHOWN_WARNINGS:]):
            lines.append(f"and {more:,} more warnings, which {SETTINGS} lists")
        lines.append(f"All the tables, the settings and a paragraph for your methods are in {self.path}")
        return "\n".join(lines)


def _opening_of(path: Path) -> str:
    """The first rows of a table's main columns."""
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        rows = list(itertools.islice(reader, _MOST_SHOWN_ROWS + 1))
        names = [name for name in reader.fieldnames or () if name.endswith(_SHOWN_ENDINGS)]
    names = [name for name in names if not name.startswith(_UNSHOWN_STARTS)][:_MOST_SHOWN_COLUMNS]
    shown = [[os.path.basename(row["source"]), *(row[name] for name in names)] for row in rows[:_MOST_SHOWN_ROWS]]
    return aligned([["source", *names], *shown]) + ("\n  ..." if rows[_MOST_SHOWN_ROWS:] else "")


def measure_study(
    run: StoredRun,
    plan: Plan,
    recordings: Sequence[Recording],
    notes: Sequence[str],
    out: Path,
    with_frames: bool,
    outputs: Outputs,
    session: Session,
) -> Measures:
    names = distinct_names(source.path for source in run.sources if not source.still)
    files = []
    with outputs:
        scratch = outputs.scratch(out)
        jobs = []
        for position, recording in enumerate(recordings):
            # Which tables a recording has is known only once it has been read, so they become drafts then.
            tables = [scratch / f"{position}-{kind}" if with_frames else None for kind in (FRAMES, PAIR_FRAMES)]
            jobs.append((plan, recording, Destination(scratch, position, *tables)))
            for kind in (FRAMES, PAIR_FRAMES) if with_frames else ():
                outputs.check(out / kind / f"{names[recording.source.path]}.csv")
        outcomes = session.map("measure", measure_recording, jobs)
        refresh(scratch)
        has_pairs = any(outcome.pairs for outcome in outcomes)
        for table, headings in plan.headings.items():
            if has_pairs or not table.is_of_pairs:
                files.append(out / table.value)
                join_pieces(scratch, table, len(recordings), headings, outputs.draft(files[-1]))
        warnings = [*notes, *_warnings(recordings, outcomes, with_frames)]
        method = _method(run, plan, recordings, outcomes)
        files += [out / SETTINGS, out / METHODS]
        outputs.draft(out / SETTINGS).write_text(_settings(run, plan, recordings, outcomes, warnings), "utf-8")
        outputs.draft(out / METHODS).write_text(methods_paragraph(method), "utf-8", "backslashreplace")
        for _, recording, destination in jobs:
            for kind, written in ((FRAMES, destination.frames), (PAIR_FRAMES, destination.pair_frames)):
                if written and written.exists():
                    files.append(out / kind / f"{names[recording.source.path]}.csv")
                    written.replace(outputs.draft(files[-1]))
    _remove_outdated(out, set(files))
    return Measures(out, files, warnings)


def _warnings(recordings: Sequence[Recording], outcomes: Sequence[Outcome], with_frames: bool) -> list[str]:
    warnings = []
    for recording, outcome in zip(recordings, outcomes):
        warnings += [f"{recording.source.path}: {warning}" for warning in outcome.warnings]
        if with_frames and outcome.pairs and not outcome.has_pair_frames:
            warnings.append(f"{recording.source.path}: it has over {FEW} individuals, so no table in {PAIR_FRAMES}/")
    return warnings


def _method(run: StoredRun, plan: Plan, recordings: Sequence[Recording], outcomes: Sequence[Outcome]) -> Method:
    settings = plan.settings
    arenas = [recording.arena for recording in recordings if recording.arena]
    return Method(
        header=run.header,
        smoothing=settings.smoothing,
        part=settings.part,
        near=settings.near,
        distances=settings.distances,
        angles=settings.angles,
        has_zones=any(arena.zones for arena in arenas),
        has_outline=any(arena.outline for arena in arenas),
        used=[outcome.used for outcome in outcomes if outcome.used],
    )


def _settings(
    run: StoredRun, plan: Plan, recordings: Sequence[Recording], outcomes: Sequence[Outcome], warnings: Sequence[str]
) -> str:
    arenas = {id(one.arena): as_table(one.arena) for one in recordings if one.arena}
    saved = {
        "chainsdask": __version__,
        "run": str(run.folder),
        "model": run.header.model_path,
        "settings": plan.settings,
        "arenas": list(arenas.values()),
        "recordings": {recording.source.path: outcome.used for recording, outcome in zip(recordings, outcomes)},
        "warnings": warnings,
    }
    return json.dumps(msgspec.to_builtins(saved), indent=1) + "\n"


def _remove_outdated(out: Path, written: set[Path]) -> None:
    """An earlier command's tables would pass for results of these settings. Those that were edited stay."""
    earlier = [out / table.value for table in Table]
    earlier += [out / kind / name for kind in (FRAMES, PAIR_FRAMES) for name in read_ledger(out / kind)]
    outputs = Outputs()
    for path in earlier:
        if path not in written and path.suffix == ".csv" and path.is_file() and outputs.is_ours(path):
            path.unlink()
