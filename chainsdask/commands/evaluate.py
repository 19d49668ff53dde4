"""The evaluate command."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated, Any

from chainsdask.commands.options import Computing, Form, Option, RunFolder, StrPaths, command
from chainsdask.io.paths import as_paths
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.judging import judge
from chainsdask.pipeline.session import reading
from chainsdask.store.runs import TABLE, StoredRun


@dataclasses.dataclass(frozen=True)
class EvaluateOptions(Computing):
    run: RunFolder
    labels: Annotated[StrPaths, Option(Form.PATHS, "LABELS", positional=True)]


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    """Compare a finished run with labels.

    The figures of frames that the model was `trained` on are apart from those of `unseen` frames; either is None if
    there are none. `not_in_run` counts the labelled frames left out, and `unreadable` those that count as misses.
    """
    run = StoredRun(Path(options.run).absolute()).require_finished()
    require_unedited(run, [TABLE], "the figures would be of the results without those edits")
    labels = as_paths(options.labels)
    with reading("evaluate", run.folder, options.where) as session:
        say_set_aside(run, session.progress.say)
        figures = judge(run, labels, session).figures
    with contextlib.suppress(OSError):  # Someone else's run can still be evaluated.
        run.save_evaluation(labels, figures)
    return figures
