"""The suggest command."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np

from chainsdask.commands.options import Computing, Form, Option, StrPath, StrPaths, command
from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.core.records import Frame
from chainsdask.io import projects
from chainsdask.io.inputs import find_sources
from chainsdask.io.labelling.scheme import listed_names
from chainsdask.io.labels.deeplabcut import ProjectColumns, project_columns
from chainsdask.io.naming import distinct_names
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import as_paths
from chainsdask.pipeline.examples import say_notes
from chainsdask.pipeline.pictures import pictures_of
from chainsdask.pipeline.planning import plan_unstored
from chainsdask.pipeline.selection import spread_frames, unsure_frames, varied_frames
from chainsdask.pipeline.session import Session, reading
from chainsdask.pipeline.sources import require_unchanged
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

# How many frames are looked at for each one that is suggested. More gives more varied frames, and less unsure ones.
_POOL_OF_ANY, _POOL_OF_UNSURE = 12, 4


@dataclasses.dataclass(frozen=True)
class SuggestOptions(Computing):
    inputs: Annotated[
        StrPaths,
        Option(Form.PATHS, "RUN|INPUT", "a run, for its unsure frames, or videos, for varied ones", positional=True),
    ]
    count: Annotated[int, Option(Form.INTEGER, "N")]
    out: Annotated[StrPath, Option(Form.PATH, "DIR")]
    _: dataclasses.KW_ONLY
    parts: Annotated[
        Sequence[str] | str | None, Option(Form.TEXT, "A,B", "the parts to label; for a run, those to be unsure of")
    ] = None


@command(SuggestOptions)
def suggest(options: SuggestOptions) -> list[Path]:
    """Write `count` frames to label into the DeepLabCut project `out`, and return their paths.

    From images and videos, they are varied ones, and `parts` names what to label. From a run of parts, they are varied
    ones among those where it is least sure of `parts` (by default, of any), with its predictions as machine labels.
    """
    paths, project, parts = as_paths(options.inputs), Path(options.out).absolute(), listed_names(options.parts)
    is_run = len(paths) == 1 and (paths[0] / "zarr.json").is_file()
    run = StoredRun(paths[0].absolute()) if is_run else None
    _check(options.count, project, parts, run)
    with reading("suggest", project, options.where) as session:
        if run is None:
            sources = _readable_sources(paths, session)
            frames = spread_frames(sources, options.count * _POOL_OF_ANY)
        else:
            sources = run.sources
            frames = unsure_frames(run, parts or run.names, options.count * _POOL_OF_UNSURE, session)
        by_path = {source.path: source for source in sources}
        if run is not None:
            require_unchanged([by_path[path] for path in {frame.source for frame in frames}], session.progress.say)
        places = _free_places(project, frames, by_path)
        chosen = {frame: places[frame] for frame in varied_frames(list(places), options.count, session)}
        with Outputs(remembered=False) as outputs:
            sizes = _write_frames(chosen, by_path, outputs)
            columns = projects.new_columns(parts, 1)
            if run is not None:
                columns = _write_predictions(project, chosen, run, outputs, session)
            if not (project / projects.CONFIG).exists():
                skeleton = run.header.model.skeleton if run and run.header.model else []
                projects.write_config(project, project_columns(project, "") or columns, skeleton, sizes, outputs)
    return list(chosen.values())


def _check(count: int, project: Path, parts: Sequence[str], run: StoredRun | None) -> None:
    if count < 1:
        raise UsageError(f"--count {count}: give 1 or more")
    projects.require_project_folder(project, "--out")
    columns = project_columns(project, "")
    if run is None and not parts and columns is None:
        raise UsageError("name the parts to label, as in --parts snout,left_ear,right_ear")
    if run is not None and (run.header.finds != "parts" or not set(parts) <= set(run.names)):
        raise UsageError(
            f"{run.folder}: suggest needs a run of parts, and --parts among its own: {', '.join(run.names)}"
        )
    if run is not None and columns is not None and not set(run.names) & set(columns.bodyparts):
        raise UsageError(
            f"{project}: its parts are {', '.join(columns.bodyparts)}, but the run found {', '.join(run.names)}"
        )


def _readable_sources(paths: Sequence[Path], session: Session) -> list[Source]:
    inputs = find_sources(paths)
    sources = plan_unstored(dict.fromkeys(inputs.sources), slice(None), session).sources
    faults = inputs.failures | {source.path: source.fault for source in sources if source.fault}
    say_notes(inputs.notes, session)
    say_notes([f"{path}: {fault}" for path, fault in faults.items()], session)
    return sources


def _free_places(project: Path, frames: Sequence[Frame], sources: Mapping[str, Source]) -> dict[Frame, Path]:
    """Where each of the frames would be saved, for those that the project does not have yet."""
    folders = distinct_names({source.recording for source in sources.values()})
    places: dict[Path, Frame] = {}
    for frame in frames:
        source = sources[frame.source]
        folder = project / projects.FRAMES / folders[source.recording]
        path = folder / (projects.still_name(Path(source.path)) if source.still else projects.frame_name(frame.number))
        if not path.exists() and (source.still or not projects.saved_frame(folder, frame.number)):
            places.setdefault(path, frame)
    return {frame: path for path, frame in places.items()}


def _write_frames(
    chosen: Mapping[Frame, Path], sources: Mapping[str, Source], outputs: Outputs
) -> dict[str, tuple[int, int]]:
    """Returns the width and height of each recording."""
    sizes = {}
    for frame, decoded in pictures_of(list(chosen)):
        if decoded.image is None:
            raise ChainsdaskError(f"{frame}: it could be read a moment ago, but not now: {decoded.fault}")
        source, path = sources[frame.source], chosen[frame]
        original = Path(source.path) if source.still else None
        outputs.draft(path).write_bytes(projects.image_bytes(decoded.image, path.name, original))
        height, width, _ = decoded.image.shape
        sizes[source.recording] = (width, height)
    return sizes


def _write_predictions(
    project: Path, chosen: Mapping[Frame, Path], run: StoredRun, outputs: Outputs, session: Session
) -> ProjectColumns:
    """Returns the columns that a new project is given."""
    sources = {source.path: source for source in run.sources}
    rows = {
        path: run.reader.frames(sources[frame.source], [frame.number])[frame.number].rows
        for frame, path in chosen.items()
    }
    new = projects.new_columns(run.names, max(len(np.unique(some["instance"])) for some in rows.values()))
    left_out: set[str] = set()
    for folder, paths in itertools.groupby(sorted(rows), lambda path: path.parent):
        columns = project_columns(project, folder.name) or new
        left_out |= set(run.names) - set(columns.bodyparts)
        projects.write_predictions(folder, {path.name: rows[path] for path in paths}, run.names, columns, outputs)
        if len(columns.individuals) > 1:
            session.progress.say(
                f"note: in {folder.name}, the model does not know who is who; check each animal's name"
            )
    if left_out:
        session.progress.say(f"note: the project has no {', '.join(sorted(left_out))}, so those points are left out")
    return new
