"""The review command."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np

from chainsdask.commands.options import Form, NoBrowser, Option, Port, RunFolder, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame, points_of
from chainsdask.io.frames import read_frame
from chainsdask.io.images import read_still
from chainsdask.io.labelling.project import Project
from chainsdask.io.labels.deeplabcut.config import find_config
from chainsdask.io.projects import require_project_folder
from chainsdask.pipeline.model import Model
from chainsdask.store.runs import StoredRun
from chainsdask.web.reviewing.page import ReviewPage
from chainsdask.web.server import serve


@dataclasses.dataclass(frozen=True)
class ReviewOptions:
    run: RunFolder
    _: dataclasses.KW_ONLY
    project: Annotated[
        StrPath | None,
        Option(Form.PATH, "PROJECT", "where fixed frames and arena.toml go (default: the model's own project)"),
    ] = None
    port: Port = None
    no_browser: NoBrowser = False


@command(ReviewOptions)
def review(options: ReviewOptions) -> Path:
    """Serve the page for proofreading `run`, finished or not, until interrupted, and return the run's folder.

    It prints the page's link. Frames that are fixed there become labels in `project`, which may be a new folder.
    """
    run = StoredRun(Path(options.run).absolute())
    if options.project is None:
        project = _trained_from(run)
    else:
        project = Project(Path(options.project).absolute())
        require_project_folder(project.root, "--project")
    serve(ReviewPage(run.folder, project, explanation), options.port, not options.no_browser)
    return run.folder


def explanation(run: StoredRun, frame: Frame, place: np.ndarray | None, part: str | None) -> np.ndarray:
    """The picture that `explain` draws with the run's model, of the animal that is nearest the (x, y) `place`."""
    from chainsdask.commands.explain import explain  # It imports every method, which would slow the page's start.

    if run.header.model is None or run.header.model_path is None:
        raise UsageError("this run was made with no model, so there is none to ask")
    model = Model(run.locate(run.header.model_path))
    if model.header.identity != run.header.model.identity:
        raise UsageError(f"{model.path}: it has been trained again since this run, so it cannot explain these results")
    reference = run.header.reference and run.locate(run.header.reference)
    individual = None
    if place is not None and model.finds == "parts" and not reference:
        individual = _rank_of_nearest(model, frame, place)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "why.png"
        explain(model, frame.source, out, frame=frame.number, part=part, reference=reference, individual=individual)
        return read_still(str(out))


def _rank_of_nearest(model: Model, frame: Frame, place: np.ndarray) -> int | None:
    """`explain` numbers the animals as the model finds them in one frame, and not by their identities."""
    rows = model.rows(read_frame(frame), None, Scan())
    rows = rows[np.isfinite(rows["x"])]
    ranks = np.unique(rows["instance"]).tolist()
    gaps = {rank: np.linalg.norm(points_of(rows[rows["instance"] == rank]).mean(0) - place) for rank in ranks}
    return min(ranks, key=lambda rank: gaps[rank], default=None)


def _trained_from(run: StoredRun) -> Project | None:
    labels = [Path(run.locate(path)) for path in run.header.model.labels] if run.header.model else []
    for config in filter(None, map(find_config, labels)):
        with contextlib.suppress(UsageError):  # It is laid out in a way that cannot be added to.
            return Project(config.parent)
    return None
