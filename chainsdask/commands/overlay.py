"""The overlay command."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.sequences import evenly
from chainsdask.io.frames import read_frames
from chainsdask.io.inputs import parse_frames
from chainsdask.io.naming import check_not_among, distinct_names
from chainsdask.io.paths import StrPath, is_video
from chainsdask.io.video import write_video
from chainsdask.pipeline.planning import index_in
from chainsdask.report.drawing import PICTURE_SUFFIXES, Canvas, save_picture, sheet
from chainsdask.store.folders import replacing
from chainsdask.store.runs import Source, StoredRun

_Wanted = Sequence[tuple[Source, Sequence[int]]]
_MOST_ON_A_SHEET, _SHEET_COLUMNS, _SHEET_SIDE = 12, 4, 400
_STILLS_A_SECOND = 5.0
_MOVIES = (".mp4", ".mov", ".mkv", ".avi")


def overlay(run: StrPath, out: StrPath, *, source: str | None = None, frames: str | slice | None = None) -> list[Path]:
    """Draw a run's detections on its frames, and return the files written.

    `out` is a video (.mp4, .mov, .mkv, .avi), one sheet of up to 12 frames (.png, .jpg), or a folder for a picture a
    frame. Points whose score is below the model's threshold are hollow.
    """
    stored, out = StoredRun(Path(run).absolute()), Path(out).absolute()
    check_not_among(out, [entry.path for entry in stored.sources])
    wanted = _wanted(stored, stored.done_sources(source), parse_frames(frames))
    if is_video(out):
        return [_movie(stored, wanted, out)]
    if out.suffix.lower() in PICTURE_SUFFIXES:
        starts = np.cumsum([0, *(len(numbers) for _, numbers in wanted)])
        picks = evenly(range(starts[-1]), _MOST_ON_A_SHEET)
        some = [
            (entry, [numbers[i - start] for i in picks if 0 <= i - start < len(numbers)])
            for (entry, numbers), start in zip(wanted, starts)
        ]
        pictures = [picture for *_, picture in _pictures(stored, some, _SHEET_SIDE if len(picks) > 1 else None)]
        return [save_picture(sheet(pictures, _SHEET_COLUMNS), out)]
    names = distinct_names(entry.path for entry in stored.sources)
    return [
        save_picture(picture, out / f"{names[entry.path]}{'' if entry.still else f'-{number:06d}'}-overlay.jpg")
        for entry, number, picture in _pictures(stored, wanted)
    ]


def _wanted(run: StoredRun, sources: Sequence[Source], frames: slice) -> _Wanted:
    wanted = [(source, [0]) for source in [source for source in sources if source.still][frames]]
    for source in (source for source in sources if not source.still):
        batches = run.reader.results(source, frames.start or 0, frames.stop or np.inf)
        numbers = np.concatenate([np.zeros(0, int), *(results.numbers for results in batches)])
        allowed = range(numbers.max(initial=-1) + 1)[frames]
        wanted.append((source, [number for number in numbers.tolist() if number in allowed]))
    if not (wanted := [(source, numbers) for source, numbers in wanted if numbers]):
        raise UsageError(f"{run.folder}: it has no results for those frames")
    return wanted


def drawn_frames(
    run: StoredRun, source: Source, numbers: Sequence[int], side: int | None = None
) -> Iterator[tuple[int, Canvas]]:
    """Those of the rising frames that have results and can still be read, `side` pixels long or at their own size."""
    for start in range(0, len(numbers), 4096):
        results = run.reader.frames(source, numbers[start : start + 4096])
        for decoded in read_frames(source.path, index_in(run.folder, source), sorted(results)):
            if decoded.image is not None:
                canvas = Canvas(decoded.image, side / max(decoded.image.shape[:2]) if side else 1)
                canvas.rows(results[decoded.number].rows, run.names, run.header["threshold"], run.has_identities)
                yield decoded.number, canvas


def _pictures(run: StoredRun, wanted: _Wanted, side: int | None = None) -> Iterator[tuple[Source, int, np.ndarray]]:
    count = 0
    for source, numbers in wanted:
        for number, canvas in drawn_frames(run, source, numbers, side):
            if run.header["finds"] == "parts":
                canvas.legend(run.names)
            canvas.caption(source.caption(number))
            count += 1
            yield source, number, canvas.pixels
    if not count:
        raise UsageError(f"{wanted[0][0].path}: it can no longer be read; has it moved since the run?")


def _movie(run: StoredRun, wanted: _Wanted, out: Path) -> Path:
    if out.suffix.lower() not in _MOVIES:
        raise UsageError(f"{out}: a video's name must end in one of {', '.join(_MOVIES)}")
    if len(wanted) > 1 and not all(source.still for source, _ in wanted):
        raise UsageError(f"{run.folder}: it has {len(wanted)} sources; a video shows one, so pick it with --source")
    index = index_in(run.folder, wanted[0][0])
    rate = index.rate or _STILLS_A_SECOND
    pictures = (picture for *_, picture in _pictures(run, wanted))
    first = next(pictures)
    with replacing(out) as draft:
        write_video(
            draft, itertools.chain([first], pictures), float(rate), (first.shape[1], first.shape[0]), index.pixel_aspect
        )
    return out
