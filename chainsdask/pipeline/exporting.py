"""Streaming a run's stored results into other tools' files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame, Results
from chainsdask.io.exports import Piece, coco_results, deeplabcut, mot, nwb, sleap, tables
from chainsdask.io.labels import coco
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import images_in
from chainsdask.io.tables import Naming
from chainsdask.measures.smoothed_rows import smoothed_results
from chainsdask.measures.smoothing import Smoothing
from chainsdask.store.batches import BatchReader
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import StoredRun, naming_of
from chainsdask.store.sources import Source

RANKS_ARE_NOT_IDENTITIES = (
    "it has several individuals that are not linked over time, and this export would treat them as if they were. "
    "For a video, detect with --link; or export csv, slp or coco, without --smooth"
)


class ExportFile(NamedTuple):
    """One export, which for DeepLabCut is two or three files, and what its writer must know of the run."""

    paths: Sequence[Path]
    sources: Sequence[Source]
    naming: Naming
    subjects: int
    """How many of the labels are of parts or classes. The rest are of objects' part boxes."""
    of_parts: bool
    skeleton: Sequence[tuple[str, str]]
    threshold: float
    several: bool
    has_identities: bool
    smoothing: Smoothing | None
    scorer: str | None
    """Given, DeepLabCut's files are laid out as its own analysis by that scorer."""

    @classmethod
    def of(
        cls,
        paths: Sequence[Path],
        sources: Sequence[Source],
        header: RunHeader,
        smoothing: Smoothing | None = None,
        scorer: str | None = None,
    ) -> "ExportFile":
        skeleton = header.model.skeleton if header.model else []
        return cls(
            paths=paths,
            sources=sources,
            naming=naming_of(header, sources),
            subjects=len(header.subject_names),
            of_parts=header.finds == "parts",
            skeleton=[edge for edge in skeleton if set(edge) <= set(header.names)],
            threshold=header.threshold,
            several=has_several(header),
            has_identities=header.follows_videos and not sources[0].still,
            smoothing=smoothing,
            scorer=scorer,
        )


def has_several(header: RunHeader) -> bool:
    """Whether the run looks for more than one individual in a frame."""
    return header.finds != "parts" or bool(header.model and header.model.several) or len(header.individuals) > 1


def _pieces(folder: Path, file: ExportFile) -> Iterator[Piece]:
    reader = BatchReader(folder)
    for source in file.sources:
        pieces: Iterable[Piece] = (Piece(source.path, results) for results in reader.results(source))
        if file.smoothing:
            timed = (piece.results for piece in _with_times(_with_identities(pieces, file), "to smooth by"))
            batches = smoothed_results(timed, file.smoothing, file.subjects if file.of_parts else 0)
            pieces = (Piece(source.path, results) for results in batches)
        yield from pieces


def _with_identities(pieces: Iterable[Piece], file: ExportFile) -> Iterator[Piece]:
    """Given boxes can make several individuals of a model that learned from one, which only the rows show."""
    for piece in pieces:
        if piece.source not in file.naming.linked and piece.results.rows["instance"].any():
            raise UsageError(f"{piece.source}: {RANKS_ARE_NOT_IDENTITIES}")
        yield piece


def _with_times(pieces: Iterable[Piece], purpose: str) -> Iterator[Piece]:
    for piece in pieces:
        if np.isnan(piece.results.times).any():
            raise UsageError(
                f"{piece.source}: it does not say when its frames were taken, so there is no time {purpose}"
            )
        yield piece


def write_file(folder: Path, format: str, file: ExportFile) -> None:
    pieces = _pieces(folder, file)
    match format:
        case "dlc":
            _write_deeplabcut(file, list(_with_identities(pieces, file)))
        case "slp":
            videos = _sleap_videos(file.sources)
            sleap.write_predictions(file.paths[0], lambda: _pieces(folder, file), videos, file.naming, file.skeleton)
        case "nwb":
            timed = list(_with_times(_with_identities(pieces, file), "for NWB's series"))
            nwb.write_poses(file.paths[0], timed, file.naming, file.skeleton, _smoothing_text(file.smoothing))
        case "mot":
            _write_mot(file, pieces)
        case "csv":
            tables.write_csv(file.paths[0], pieces, file.naming)
        case "parquet":
            tables.write_parquet(file.paths[0], pieces, file.naming)


def _smoothing_text(smoothing: Smoothing | None) -> str:
    if smoothing is None:
        return ""
    return (
        f"Points that scored under {smoothing.min_score:g} were dropped, gaps of up to {smoothing.max_gap:g} s were "
        f"bridged, and paths were smoothed over up to {smoothing.window:g} s."
    )


def _sleap_videos(sources: Sequence[Source]) -> list[sleap.Video]:
    """Each video, and the images of each folder."""
    recordings: dict[str, list[Source]] = {}
    for source in (source for source in sources if source.frames):
        recordings.setdefault(source.recording, []).append(source)
    return [natsorted(one.path for one in some) if some[0].still else some[0].path for some in recordings.values()]


def _write_deeplabcut(file: ExportFile, pieces: Sequence[Piece]) -> None:
    csv_path, h5_path, *metadata_paths = file.paths
    scorer = file.scorer or deeplabcut.SCORER
    individuals = file.naming.individuals if file.has_identities else ()
    stills = file.sources[0].still
    table = deeplabcut.results_table(pieces, file.naming.labels, stills, file.several, individuals, scorer)
    deeplabcut.write_table(table, csv_path, h5_path)
    for path in metadata_paths:
        deeplabcut.write_metadata(path, pieces, scorer)


def _write_mot(file: ExportFile, pieces: Iterator[Piece]) -> None:
    positions = _positions_in_folder(file.sources) if file.sources[0].still else {}

    def numbered(source: str, results: Results) -> tuple[np.ndarray, np.ndarray]:
        rows = results.rows
        frames = results.for_each_row(results.numbers) + positions.get(source, 0)
        # TrackEval counts every box as a claim, whatever its score.
        is_claim = (rows["score"] >= file.threshold) | bool(file.smoothing)  # Smoothing has dropped the others.
        kept = is_claim & (rows["label"] < file.subjects)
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
        pieces = _pieces(run.folder, file)
        ids = coco_results.write_images(outputs.draft(written[1]), pieces, run.names, run.header.finds == "parts")
    coco_results.write_results(outputs.draft(out), _pieces(run.folder, file), run.names, ids)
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
