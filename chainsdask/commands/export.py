"""The export command."""

import importlib.util
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

from natsort import natsort_key

from chainsdask.commands.evaluate import last_labels
from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io import exports
from chainsdask.io.labels import coco
from chainsdask.io.naming import check_not_among, distinct_names
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.session import reading
from chainsdask.store.folders import replacing, write_json
from chainsdask.store.runs import BatchReader, Source, StoredRun

SUFFIXES = {"csv": (".csv",), "parquet": (".parquet",), "dlc": (".csv", ".h5"), "coco": (".json",), "mot": (".txt",)}


def export(
    run: StrPath,
    format: str,
    out: StrPath,
    *,
    source: str | None = None,
    labels: StrPath | None = None,
    **where: Unpack[Where],
) -> list[Path]:
    """Write the finished sources of a run as csv, parquet, dlc, coco or mot, and return the files written.

    If `out` ends in the format's suffix, it is one file. Otherwise it is a folder, with a file for each video and for
    each folder of images. `labels` is the COCO file whose ids to use: by default, the one given to `detect`.
    """
    stored, out = StoredRun(Path(run).absolute()), Path(out).absolute()
    check_format(format, stored.header["finds"])
    sources = stored.done_sources(source)
    known = [*stored.header["inputs"], *last_labels(stored), *filter(None, [labels])]
    check_not_among(out, known)
    single = out.suffix.lower() in SUFFIXES[format] and not out.is_dir()
    if format == "coco":
        return _coco(stored, sources, out if single else out / "results.json", [labels] if labels else known)
    ordered = sorted(sources, key=lambda entry: (entry.recording, natsort_key(entry.path)))
    groups = {home: list(some) for home, some in itertools.groupby(ordered, lambda entry: entry.recording)}
    if single and format in ("dlc", "mot") and len(groups) > 1:
        raise UsageError(
            f"{out}: {format} needs a file for each of the {len(groups)} sources; give a folder, or use --source"
        )
    if not single and out.is_file():
        raise UsageError(f"{out}: this is a file, but its name does not end in {SUFFIXES[format][0]}")
    names = distinct_names({entry.recording for entry in stored.sources})
    if single:
        files = {out: ordered if len(groups) == 1 else sources}
    else:
        filled = {home: some for home, some in groups.items() if any(entry.frames for entry in some)}
        files = {out / f"{names[home]}{SUFFIXES[format][0]}": some for home, some in filled.items()}
    several = bool(stored.header["model"] and stored.header["model"]["several"])
    with reading("export", stored.folder, where) as session:
        jobs = [(stored.folder, format, some, stored.names, several, path) for path, some in files.items()]
        return [path for written in session.map("export", _write, jobs) for path in written]


def check_format(format: str, finds: str) -> None:
    if format not in SUFFIXES:
        raise UsageError(f"no format is called {format!r}; the formats are {', '.join(SUFFIXES)}")
    if (format == "dlc" and finds != "parts") or (format == "mot" and finds == "parts"):
        raise UsageError(f"the {format} format cannot hold {finds}")
    if format == "parquet" and not importlib.util.find_spec("pyarrow"):
        raise UsageError('writing Parquet needs the extra: pip install ".[parquet]"')


def _pieces(folder: Path, sources: Sequence[Source]) -> Iterator[exports.Piece]:
    reader = BatchReader(folder)
    return ((source.path, results) for source in sources for results in reader.results(source))


def _write(
    folder: Path, format: str, sources: Sequence[Source], names: Sequence[str], several: bool, path: Path
) -> list[Path]:
    pieces, stills = _pieces(folder, sources), sources[0].still
    if format == "dlc":
        paths = [path.with_suffix(suffix) for suffix in SUFFIXES["dlc"]]
        with replacing(paths[0]) as text, replacing(paths[1]) as binary:
            exports.write_deeplabcut(exports.deeplabcut_table(list(pieces), names, stills, several), text, binary)
        return paths
    with replacing(path) as draft:
        if format == "mot":
            exports.write_mot(draft, pieces, stills)
        else:
            (exports.write_csv if format == "csv" else exports.write_parquet)(draft, pieces, names)
    return [path]


def _coco(run: StoredRun, sources: Sequence[Source], out: Path, files: Sequence[StrPath]) -> list[Path]:
    """With no COCO file to take ids from, the frames are numbered, and listed in a second file."""
    written, finds = [out], run.header["finds"]
    images: dict[Frame, Any] = {}
    categories: dict[str, Any] = {}
    paths = {source.path for source in sources}
    for file in dict.fromkeys(Path(file) for file in files if coco.claims(Path(file))):
        own, kinds = coco.identifiers(file)
        own = {frame: number for frame, number in own.items() if frame.source in paths and frame not in images}
        if set(own.values()) & set(images.values()):
            raise UsageError(f"{file}: its image ids clash with another input's; name one file with --labels")
        images, categories = images | own, categories or (kinds if own else {})
    if not images:
        listed = [(source, frame) for source, results in _pieces(run.folder, sources) for frame in results]
        images = {Frame(source, frame.number): i for i, (source, frame) in enumerate(listed, 1)}
        categories = {name: i for i, name in enumerate(["subject"] if finds == "parts" else run.names, 1)}
        keypoints = {"keypoints": run.names} if finds == "parts" else {}
        written.append(out.with_suffix(".images.json"))
        entries = [
            {"id": i, "file_name": source, "frame": frame.number, "width": frame.size[0], "height": frame.size[1]}
            for i, (source, frame) in enumerate(listed, 1)
        ]
        named = [{"id": i, "name": name} | keypoints for name, i in categories.items()]
        write_json(written[1], {"info": {}, "images": entries, "annotations": [], "categories": named})
    with replacing(out) as draft:
        exports.write_coco(draft, _pieces(run.folder, sources), run.names, finds, images, categories)
    return written
