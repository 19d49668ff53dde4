"""The report command."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

from chainsdask.commands.options import Computing, Form, Option, Overwrite, StrPath, StrPaths, command
from chainsdask.io.arenas import Arena, read_arenas
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import as_paths
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.judging import Evaluation, judge
from chainsdask.pipeline.reporting import comparison_of, section_of
from chainsdask.pipeline.session import reading
from chainsdask.report.pages import render
from chainsdask.store.runs import TABLE, StoredRun


@dataclasses.dataclass(frozen=True)
class ReportOptions(Computing):
    runs: Annotated[StrPaths, Option(Form.PATHS, "RUN", positional=True, in_job=False)]
    _: dataclasses.KW_ONLY
    labels: Annotated[
        StrPaths | None, Option(Form.PATHS, "LABELS", "default: those that the run was last evaluated against")
    ] = None
    arena: Annotated[StrPath | None, Option(Form.PATH, "ARENA.toml", "draw its zones on the maps")] = None
    out: Annotated[StrPath | None, Option(Form.PATH, "HTML", "default: report.html in the first run")] = None
    overwrite: Overwrite = False


@command(ReportOptions)
def report(options: ReportOptions) -> Path:
    """Write one HTML file, which needs no network, about a run or comparing several, and return its path.

    Errors are against `labels`, or else those that each run was last evaluated against. `out` is by default
    report.html in the first run.
    """
    runs = [StoredRun(path) for path in dict.fromkeys(path.absolute() for path in as_paths(options.runs))]
    for run in runs:
        require_unedited(run, [TABLE], "a report would show the results without those edits")
    out, outputs, arenas = check_report(options, [path for run in runs for path in run.input_files()])
    shared = Path(os.path.commonpath([run.folder.parent for run in runs]))
    sections = []
    evaluations: dict[str, Evaluation] = {}
    with reading("report", runs[0].folder, options.where) as session:
        for run in runs:
            say_set_aside(run, session.progress.say)
            title = str(run.folder.relative_to(shared))
            if options.labels:
                evaluations[title] = judge(run.require_finished(), as_paths(options.labels), session)
            elif run.finished and (files := run.last_labels()):
                evaluations[title] = judge(run, files, session)
            sections.append(section_of(run, title, evaluations.get(title), arenas, session))
    comparison = comparison_of(evaluations) if len(runs) > 1 else None
    with outputs:
        outputs.draft(out).write_bytes(render("report.html", runs=sections, comparison=comparison))
    return out


def check_report(options: ReportOptions, inputs: list[str]) -> tuple[Path, Outputs, list[Arena]]:
    """The page's path, what will write it, and the arenas to draw."""
    named = Path(options.out).absolute() if options.out else as_paths(options.runs)[0].absolute() / "report.html"
    out = named if named.suffix.lower() in (".html", ".htm") else named / "report.html"
    outputs = Outputs(named, options.overwrite, [*inputs, *filter(None, [options.arena])])
    outputs.check(out)
    return out, outputs, read_arenas(Path(options.arena).absolute()) if options.arena else []
