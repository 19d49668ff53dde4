"""The export command."""

import dataclasses
import importlib.util
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from natsort import natsort_key

from chainsdask.commands.options import Computing, Form, Option, Overwrite, RunFolder, SourceGlob, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.io.labels import coco
from chainsdask.io.naming import distinct_names
from chainsdask.io.outputs import Outputs
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.exporting import RANKS_ARE_NOT_IDENTITIES, ExportFile, write_coco_results, write_file
from chainsdask.pipeline.session import reading
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import TABLE, StoredRun
from chainsdask.store.sources import Source

SUFFIXES = {"csv": (".csv",), "dlc": (".csv", ".h5"), "coco": (".json",), "mot": (".txt",), "parquet": (".parquet",)}
_LABELS_PREFIX = "collecteddata"


@dataclasses.dataclass(frozen=True)
class ExportOptions(Computing):
    run: RunFolder
    format: Annotated[str, Option(Form.TEXT, choices=tuple(SUFFIXES))]
    out: Annotated[StrPath, Option(Form.PATH, "PATH", "a file, or a folder for one file a source")]
    _: dataclasses.KW_ONLY
    source: SourceGlob = None
    labels: Annotated[
        StrPath | None, Option(Form.PATH, "COCO", "coco: the file whose image and category ids to use")
    ] = None
    overwrite: Overwrite = False


@command(ExportOptions)
def export(options: ExportOptions) -> list[Path]:
    """Write the finished sources of a run as csv, parquet, dlc, coco or mot, and return the files written.

    If `out` ends in the format's suffix, it is one file. Otherwise it is a folder, with a file for each video and for
    each folder of images. `labels` is the COCO file whose ids to use: by default, the one given to `detect`.
    """
    run = StoredRun(Path(options.run).absolute())
    sources = run.done_sources(options.source)
    require_unedited(run, [TABLE], "an export would leave those edits out, as it is made from the stored results")
    given_labels = [] if options.labels is None else [Path(options.labels)]
    outputs = Outputs(options.out, options.overwrite, [*run.input_files(), *run.last_labels(), *given_labels])
    files = check_export(options, run.header, sources, run.sources, outputs)
    with outputs, reading("export", run.folder, options.where) as session:
        say_set_aside(run, session.progress.say)
        if options.format == "coco":
            return write_coco_results(run, files[0], given_labels, outputs)
        if options.format == "mot" and not all(run.has_identities(source) for source in sources):
            session.progress.say("note: these boxes are not linked over time, so each has -1 for its identity")
        drafts = [file._replace(paths=[outputs.draft(path) for path in file.paths]) for file in files]
        session.map("export", write_file, [(run.folder, options.format, draft) for draft in drafts])
    return [path for file in files for path in file.paths]


def check_export(
    options: ExportOptions, header: RunHeader, chosen: Sequence[Source], everything: Sequence[Source], outputs: Outputs
) -> list[ExportFile]:
    """The files to write for the `chosen` sources. Their names depend on `everything` that the run has."""
    _check_format(options, header, chosen)
    files = _files(options, header, chosen, everything)
    for path in (path for file in files for path in file.paths):
        outputs.check(path)
        if options.format == "dlc" and path.name.lower().startswith(_LABELS_PREFIX):
            raise UsageError(f"{path}: DeepLabCut would take predictions of this name for labels; choose another --out")
    return files


def _check_format(options: ExportOptions, header: RunHeader, sources: Sequence[Source]) -> None:
    format = options.format
    if format not in SUFFIXES:
        raise UsageError(f"no format is called {format!r}; the formats are {', '.join(SUFFIXES)}")
    if (format == "dlc" and header.finds != "parts") or (format == "mot" and header.finds == "parts"):
        raise UsageError(f"the {format} format cannot hold {header.finds}")
    if format == "parquet" and not importlib.util.find_spec("pyarrow"):
        raise UsageError('writing Parquet needs the extra: pip install ".[parquet]"')
    if options.labels is not None and format != "coco":
        raise UsageError(f"--labels gives the ids of a coco export, and the {format} format has none")
    if options.labels is not None and not coco.claims(Path(options.labels)):
        raise UsageError(f"--labels {options.labels}: expected a COCO file")
    if format == "dlc" and header.model and header.model.several:
        for source in sources:
            if source.frames and (source.still or not header.follows_videos):
                raise UsageError(f"{source.recording}: {RANKS_ARE_NOT_IDENTITIES}")


def _files(
    options: ExportOptions, header: RunHeader, chosen: Sequence[Source], everything: Sequence[Source]
) -> list[ExportFile]:
    out, suffixes = Path(options.out).absolute(), SUFFIXES[options.format]
    ordered = sorted((one for one in chosen if one.frames), key=lambda one: (one.recording, natsort_key(one.path)))
    recordings = {home: list(some) for home, some in itertools.groupby(ordered, lambda one: one.recording)}
    if not recordings:
        raise UsageError(f"{chosen[0].path}: there are no results to export: {chosen[0].fault}")

    def file(path: Path, sources: Sequence[Source]) -> ExportFile:
        paths = [path if path.suffix.lower() == suffix else path.with_suffix(suffix) for suffix in suffixes]
        return ExportFile.of(paths, sources, header)

    if out.suffix.lower() in suffixes and not out.is_dir():
        if options.format in ("dlc", "mot") and len(recordings) > 1:
            raise UsageError(
                f"{out}: {options.format} needs a file for each of the {len(recordings)} sources; "
                "give a folder, or use --source"
            )
        return [file(out, ordered if len(recordings) == 1 else chosen)]
    if out.is_file():
        raise UsageError(f"{out}: this is a file, but its name does not end in {suffixes[0]}")
    if options.format == "coco":
        return [file(out / "results.json", chosen)]
    names = distinct_names({source.recording for source in everything})
    return [file(out / f"{names[home]}{suffixes[0]}", sources) for home, sources in recordings.items()]
