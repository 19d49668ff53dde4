"""The export command."""

import dataclasses
import importlib.util
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from natsort import natsort_key

from chainsdask.commands.options import Computing, Form, Option, Overwrite, RunFolder, SourceGlob, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.io.exports.deeplabcut import analysis_names
from chainsdask.io.labels import coco
from chainsdask.io.naming import distinct_names
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import is_tiff, is_video
from chainsdask.measures.smoothing import Smoothing
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.exporting import (
    RANKS_ARE_NOT_IDENTITIES,
    ExportFile,
    has_several,
    write_coco_results,
    write_file,
)
from chainsdask.pipeline.session import reading
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import TABLE, StoredRun, matching
from chainsdask.store.sources import Source

SUFFIXES = {
    "csv": (".csv",),
    "parquet": (".parquet",),
    "dlc": (".csv", ".h5"),
    "slp": (".slp",),
    "nwb": (".nwb",),
    "coco": (".json",),
    "mot": (".txt",),
}
_OF_PARTS = ("dlc", "slp", "nwb")
_OF_ONE_RECORDING = ("dlc", "nwb", "mot")
# For each format that needs one: the module, and the extra that installs it.
_EXTRAS = {"parquet": ("pyarrow", "parquet"), "slp": ("sleap_io", "sleap"), "nwb": ("ndx_pose", "nwb")}
_LONGEST_NAME = 255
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
    scorer: Annotated[
        str | None, Option(Form.TEXT, "NAME", "dlc: name the files as DeepLabCut does for a network of this name")
    ] = None
    smooth: Annotated[
        bool, Option(Form.FLAG, help="drop doubtful points, bridge short gaps and smooth the paths, as measure does")
    ] = False
    overwrite: Overwrite = False


@command(ExportOptions)
def export(options: ExportOptions) -> list[Path]:
    """Write the finished sources of a run as csv, parquet, dlc, slp, nwb, coco or mot, and return the files written.

    If `out` ends in the format's suffix, it is one file. Otherwise it is a folder, with a file for each video and for
    each folder of images. `labels` is the COCO file whose ids to use: by default, the one given to `detect`.
    With a `scorer`, the dlc files have the names that DeepLabCut's own tools look for. With `smooth`, the paths are
    those that `measure` works on.
    """
    run = StoredRun(Path(options.run).absolute())
    sources = run.done_sources(options.source)
    require_unedited(run, [TABLE], "an export would leave those edits out, as it is made from the stored results")
    given_labels = [] if options.labels is None else [Path(options.labels)]
    outputs = Outputs(options.out, options.overwrite, [*run.input_files(), *run.last_labels(), *given_labels])
    files = check_export(options, run.header, sources, run.sources, outputs)
    with outputs, reading("export", run.folder, options.where) as session:
        say_set_aside(run, session.progress.say)
        if unfinished := len(matching(run.sources, options.source, run.folder)) - len(sources):
            session.progress.say(f"note: sources that are not finished yet, and are left out: {unfinished:,}")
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
    _check_format(options, header)
    _check_sources(options, header, [source for source in chosen if source.frames])
    files = _files(options, header, chosen, everything)
    for path in (path for file in files for path in file.paths):
        outputs.check(path)
        if options.format == "dlc" and path.name.lower().startswith(_LABELS_PREFIX):
            raise UsageError(f"{path}: DeepLabCut would take predictions of this name for labels; choose another --out")
    return files


def _check_format(options: ExportOptions, header: RunHeader) -> None:
    format = options.format
    if format not in SUFFIXES:
        raise UsageError(f"no format is called {format!r}; the formats are {', '.join(SUFFIXES)}")
    if (format in _OF_PARTS and header.finds != "parts") or (format == "mot" and header.finds == "parts"):
        raise UsageError(f"the {format} format cannot hold {header.finds}")
    if format in _EXTRAS:
        module, extra = _EXTRAS[format]
        if not importlib.util.find_spec(module):
            raise UsageError(f'writing the {format} format needs the extra: pip install ".[{extra}]"')
    if options.labels is not None and format != "coco":
        raise UsageError(f"--labels gives the ids of a coco export, and the {format} format has none")
    if options.labels is not None and not coco.claims(Path(options.labels)):
        raise UsageError(f"--labels {options.labels}: expected a COCO file")
    if options.scorer is not None and format != "dlc":
        raise UsageError(f"--scorer names the files of a dlc export, and the {format} format has no scorer")
    if options.scorer is not None and not re.fullmatch(r"\w[\w .,+()-]*", options.scorer):
        raise UsageError(
            f"--scorer {options.scorer}: expected a name such as DLC_resnet50_openfieldOct30shuffle1_100000"
        )


def _check_sources(options: ExportOptions, header: RunHeader, sources: Sequence[Source]) -> None:
    for_videos = {"--smooth": options.smooth, "--scorer": options.scorer, "the nwb format": options.format == "nwb"}
    for_videos_only = next((words for words, is_given in for_videos.items() if is_given), None)
    needs_identities = has_several(header) and (options.smooth or options.format in ("dlc", "nwb"))
    for source in sources:
        if source.still and for_videos_only:
            raise UsageError(f"{source.path}: {for_videos_only} is for videos, and this is a still image; use --source")
        if needs_identities and (source.still or not header.follows_videos):
            raise UsageError(f"{source.recording}: {RANKS_ARE_NOT_IDENTITIES}")
        if options.format == "slp" and not (source.still or is_video(source.path) or is_tiff(source.path)):
            raise UsageError(f"{source.path}: a .slp can show only videos, TIFF stacks and still images")


def _files(
    options: ExportOptions, header: RunHeader, chosen: Sequence[Source], everything: Sequence[Source]
) -> list[ExportFile]:
    out, suffixes = Path(options.out).absolute(), SUFFIXES[options.format]
    ordered = sorted((one for one in chosen if one.frames), key=lambda one: (one.recording, natsort_key(one.path)))
    recordings = {home: list(some) for home, some in itertools.groupby(ordered, lambda one: one.recording)}
    if not recordings:
        raise UsageError(f"{chosen[0].path}: there are no results to export: {chosen[0].fault}")

    smoothing = Smoothing(min_score=header.threshold) if options.smooth else None

    def file(path: Path, sources: Sequence[Source]) -> ExportFile:
        paths = [path if path.suffix.lower() == suffix else path.with_suffix(suffix) for suffix in suffixes]
        return ExportFile.of(paths, sources, header, smoothing)

    if out.suffix.lower() in suffixes and not out.is_dir():
        if options.scorer:
            raise UsageError(f"{out}: --scorer chooses the files' names, so give --out a folder")
        if options.format in _OF_ONE_RECORDING and len(recordings) > 1:
            raise UsageError(
                f"{out}: {options.format} needs a file for each of the {len(recordings)} sources; "
                "give a folder, or use --source"
            )
        return [file(out, ordered if len(recordings) == 1 else chosen)]
    if out.is_file():
        raise UsageError(f"{out}: this is a file, but its name does not end in {suffixes[0]}")
    if options.format == "coco":
        return [file(out / "results.json", chosen)]
    if options.scorer:
        each = _analysis_paths(out, list(recordings), options.scorer, has_several(header), options.smooth)
        return [
            ExportFile.of(paths, sources, header, smoothing, options.scorer)
            for paths, sources in zip(each, recordings.values())
        ]
    names = distinct_names({source.recording for source in everything})
    return [file(out / f"{names[home]}{suffixes[0]}", sources) for home, sources in recordings.items()]


def _analysis_paths(out: Path, videos: Sequence[str], scorer: str, several: bool, smooth: bool) -> list[list[Path]]:
    """Each video's files. DeepLabCut finds them by the video's exact name, so that cannot be made distinct."""
    owners: dict[str, str] = {}
    paths = []
    for video in videos:
        names = analysis_names(video, scorer, several, smooth)
        if (owner := owners.setdefault(names[0].casefold(), video)) != video:
            raise UsageError(
                f"{video}: DeepLabCut could not tell its files from those of {owner}; "
                "export the two to different folders, with --source"
            )
        if max(len(os.fsencode(name)) for name in names) > _LONGEST_NAME:
            raise UsageError(f"{video}: with the scorer's, its name is too long for a file")
        paths.append([out / name for name in names])
    return paths
