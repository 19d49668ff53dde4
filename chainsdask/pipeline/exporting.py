"""Streaming a run's stored results into other tools' files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame, Results
from chainsdask.io.exports import Piece, coco_results, deeplabcut, mot, tables
from chainsdask.io.labels import coco
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import images_in
from chainsdask.io.tables import Naming
from chainsdask.store.batches import BatchReader
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import StoredRun, naming_of
from chainsdask.store.sources import Source

RANKS_ARE_NOT_IDENTITIES = (
    "it has several individuals that are not linked over time, and DeepLabCut's table would present them as if they "
    "were. For a video, detect with --link; or export csv or coco"
)


class ExportFile(NamedTuple):
    """One export, which for DeepLabCut is two files, and what its writer must know of the run."""

    paths: Sequence[Path]
    sources: Sequence[Source]
    naming: Naming
    subjects: int
    """How many of the labels are of parts or classes. The rest are of objects' part boxes."""
    threshold: float
    several: bool
    has_identities: bool

    @classmethod
    def of(cls, paths: Sequence[Path], sources: Sequence[Source], header: RunHeader) -> "ExportFile":
        return cls(
            paths,
            sources,
            naming_of(header, sources),
            len(header.subject_names),
            header.threshold,
            several=bool(header.model and header.model.several),
            has_identities=header.follows_videos and not sources[0].still,
        )


def _pieces(folder: Path, sources: Sequence[Source]) -> Iterator[Piece]:
    reader = BatchReader(folder)
    return (Piece(source.path, results) for source in sources for results in reader.results(source))


def write_file(folder: Path, format: str, file: ExportFile) -> None:
    pieces = _pieces(folder, file.sources)
    if format == "dlc":
        _write_deeplabcut(file, pieces)
    elif format == "mot":
        _write_mot(file, pieces)
    elif format == "csv":
        tables.write_csv(file.paths[0], pieces, file.naming)
    else:
        tables.write_parquet(file.paths[0], pieces, file.naming)


def _write_deeplabcut(file: ExportFile, pieces: Iterator[Piece]) -> None:
    held = []
    for piece in pieces:
        # Given boxes can make several individuals of a model that learned from one.
        if not file.has_identities and piece.results.rows["instance"].any():
            raise UsageError(f"{piece.source}: {RANKS_ARE_NOT_IDENTITIES}")
        held.append(piece)
    table = deeplabcut.results_table(held, file.naming.labels, file.sources[0].still, file.several)
    deeplabcut.write_table(table, *file.paths)


def _write_mot(file: ExportFile, pieces: Iterator[Piece]) -> None:
    positions = _positions_in_folder(file.sources) if file.sources[0].still else {}

    def numbered(source: str, results: Results) -> tuple[np.ndarray, np.ndarray]:
        rows = results.rows
        frames = results.for_each_row(results.numbers) + positions.get(source, 0)
        # TrackEval counts every box as a claim, whatever its score.
        kept = (rows["score"] >= file.threshold) & (rows["label"] < file.subjects)
        return frames[kept], rows[kept]

    mot.write_boxes(file.paths[0], (numbered(*piece) for piece in pieces), file.has_identities)


def _positions_in_folder(stills: Sequence[Source]) -> dict[str, int]:
    """Each image's frame number: its place in its folder, also if the run left others out."""
    paths = [source.path for source in stills]
    folder = Path(stills[0].recording)
    present = [str(path) for path in images_in(folder)] if folder.is_dir() else []
    return {path: position for position, path in enumerate(present if set(paths) <= set(present) else paths)}


def write_coco_results(run: StoredRun, file: ExportFile, given: Sequence[Path], outputs: Outputs) -> list[Path]:
    """With no COCO file to take ids from, the frames are numbered, and listed in a second file."""
    out = file.paths[0]
    known = [Path(run.locate(path)) for path in run.header.inputs] + run.last_labels()
    ids = _ids_from(given or known, run, file.sources)
    written = [out]
    if ids is None and given:
        raise UsageError(f"{given[0]}: it names none of the run's frames, such as {file.sources[0].path}")
    if ids is None:
        written.append(out.with_suffix(".images.json"))
        pieces = _pieces(run.folder, file.sources)
        ids = coco_results.write_images(outputs.draft(written[1]), pieces, run.names, run.header.finds == "parts")
    coco_results.write_results(outputs.draft(out), _pieces(run.folder, file.sources), run.names, ids)
    return written


def _ids_from(files: Sequence[Path], run: StoredRun, sources: Sequence[Source]) -> coco_results.Ids | None:
    paths = {source.path for source in sources}
    images: dict[Frame, int | str] = {}
    first = None
    for file in dict.fromkeys(Path(os.path.realpath(file)) for file in files if coco.claims(file)):
        listed = coco.identifiers(file)[0]
        new = {frame: number for frame, number in listed.items() if frame.source in paths and frame not in images}
        if set(new.values()) & set(images.values()):
            raise UsageError(f"{file}: its image ids clash with another input's; name one file with --labels")
        images |= new
        if new and first is None:
            first = file
    if first is None:
        return None
    categories = coco.identifiers(first)[1]
    if run.header.finds != "parts":
        if not set(run.names) & set(categories):
            raise UsageError(
                f"{first}: its categories are {', '.join(categories)}, but the run found {', '.join(run.names)}"
            )
        return coco_results.Ids(images, categories)
    keypoints = coco.keypoint_category(first, run.names)
    if keypoints and not set(keypoints[1]) & set(run.names):
        raise UsageError(f"{first}: its parts are {', '.join(keypoints[1])}, but the run found {', '.join(run.names)}")
    category, parts = keypoints or (next(iter(categories.values()), 1), run.names)
    return coco_results.Ids(images, categories, coco_results.KeypointCategory(category, parts))
