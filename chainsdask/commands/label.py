"""The label command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from chainsdask.commands.individuals import Individuals, parse_individuals
from chainsdask.commands.options import Form, NoBrowser, Option, Port, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.io.exports.poses import individual_names
from chainsdask.io.labelling.project import Project
from chainsdask.io.labelling.scheme import Scheme, listed_names
from chainsdask.io.projects import CONFIG, VIDEOS
from chainsdask.web.labelling.page import LabelPage
from chainsdask.web.server import serve


@dataclasses.dataclass(frozen=True)
class LabelOptions:
    project: Annotated[
        StrPath, Option(Form.PATH, "PROJECT", "a folder of videos, or a DeepLabCut project", positional=True)
    ]
    _: dataclasses.KW_ONLY
    parts: Annotated[
        Sequence[str] | str | None, Option(Form.TEXT, "A,B", "the parts to label; without this, the page asks")
    ] = None
    individuals: Annotated[
        Sequence[str] | str | int | None, Option(Form.TEXT, "N|NAME,NAME", "how many animals there are, or their names")
    ] = None
    port: Port = None
    no_browser: NoBrowser = False


@command(LabelOptions)
def label(options: LabelOptions) -> Path:
    """Serve the page for labelling `project`, until interrupted, and return the project's folder.

    It prints the page's link. `parts` and `individuals` are added to the project; the page asks if it has none.
    """
    project = Project(_project_folder(Path(options.project).absolute()))
    contents = project.contents()
    if not contents.frames and not project.videos() and not (project.root / CONFIG).exists():
        raise UsageError(f"{project.root}: it holds no video and no frames; put your videos in {project.root / VIDEOS}")
    scheme = _asked_for(options, contents.scheme)
    if scheme != contents.scheme and not scheme.is_empty:
        project.set_scheme(scheme)
    serve(LabelPage(project, scheme.individuals), options.port, not options.no_browser)
    return project.root


def _project_folder(path: Path) -> Path:
    if path.name == CONFIG and path.is_file():
        return path.parent
    if path.is_file():
        raise UsageError(f"{path}: this is a file; give the folder that holds your videos")
    if not path.is_dir():
        raise UsageError(f"{path}: no such folder")
    if (path / "zarr.json").exists():
        raise UsageError(f"{path}: this is a model or a run; give the folder that holds your videos")
    # A project's own videos/ would otherwise become a second project inside it.
    return path.parent if path.name == VIDEOS and (path.parent / CONFIG).is_file() else path


def _asked_for(options: LabelOptions, scheme: Scheme) -> Scheme:
    parts = listed_names(options.parts) or scheme.parts
    return msgspec.structs.replace(
        scheme,
        parts=parts,
        individuals=_individuals(parse_individuals(options.individuals), scheme.individuals),
        skeleton=[ends for ends in scheme.skeleton if {*parts, *scheme.landmarks}.issuperset(ends)],
        pairs=[pair for pair in scheme.pairs if {*parts, *scheme.landmarks}.issuperset(pair)],
    )


def _individuals(given: Individuals | None, present: list[str]) -> list[str]:
    """A number keeps the names that the project has. One animal needs no name."""
    if given is None:
        return present
    if given.names or (given.count == 1 and not present):
        return given.names
    return [*present, *individual_names(given.count)[len(present) :]][: given.count]
