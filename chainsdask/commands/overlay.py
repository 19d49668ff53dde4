"""The overlay command."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from chainsdask.commands.options import Form, Option, Overwrite, RunFolder, SourceGlob, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.core.sequences import evenly
from chainsdask.io.inputs import parse_frames
from chainsdask.io.naming import distinct_names
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import is_image, is_video
from chainsdask.io.video import write_video
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.frames import Illustrator, index_in, shown_frames, with_square_pixels
from chainsdask.pipeline.sources import require_unchanged
from chainsdask.report.drawing import check_picture_name, save_picture, sheet
from chainsdask.store.runs import TABLE, StoredRun
from chainsdask.store.sources import Source

_MOST_ON_A_SHEET, _SHEET_COLUMNS, _SHEET_SIDE = 12, 4, 400
_STILLS_A_SECOND = 5.0
_MOVIES = (".mp4", ".mov", ".mkv", ".avi")


@dataclasses.dataclass(frozen=True)
class OverlayOptions:
    run: RunFolder
    out: Annotated[
        StrPath, Option(Form.PATH, "PATH", "a video (.mp4), one sheet of pictures (.png, .jpg), or a folder")
    ]
    _: dataclasses.KW_ONLY
    source: SourceGlob = None
    frames: Annotated[str | slice | None, Option(Form.TEXT, "A:B:STEP")] = None
    no_zoom: Annotated[bool, Option(Form.FLAG, help="show whole frames alone, with no close-ups")] = False
    overwrite: Overwrite = False


class _Wanted(NamedTuple):
    source: Source
    numbers: Sequence[int]


class _Picture(NamedTuple):
    source: Source
    number: int
    pixels: np.ndarray


@command(OverlayOptions)
def overlay(options: OverlayOptions) -> list[Path]:
    """Draw a run's detections on its frames, and return the files written.

    `out` is a video (.mp4, .mov, .mkv, .avi), one sheet of up to 12 frames (.png, .jpg), or a folder for a picture a
    frame. Small subjects get close-ups, unless `no_zoom`. Points below the model's threshold are hollow.
    """
    run, out = StoredRun(Path(options.run).absolute()), Path(options.out).absolute()
    require_unedited(run, [TABLE], "an overlay would show the results without those edits")
    say_set_aside(run, _say)
    wanted = _wanted(run, run.done_sources(options.source), parse_frames(options.frames))
    illustrator = Illustrator(run, [entry.source for entry in wanted], zooms=not options.no_zoom)
    with Outputs(out, options.overwrite, run.input_files()) as outputs:
        if is_video(out) or is_image(out):
            outputs.check(out)
        if is_video(out):
            return [_movie(run, illustrator, wanted, out, outputs)]
        if is_image(out):
            return [_sheet(run, illustrator, wanted, out, outputs)]
        return _folder(run, illustrator, wanted, out, outputs)


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _wanted(run: StoredRun, sources: Sequence[Source], frames: slice) -> list[_Wanted]:
    stills = [source for source in sources if source.still]
    wanted = [_Wanted(source, [0]) for source in stills[frames]]
    for source in (source for source in sources if not source.still):
        batches = run.reader.results(source, frames.start or 0, frames.stop or np.inf)
        numbers = np.concatenate([np.zeros(0, int), *(results.numbers for results in batches)])
        allowed = range(numbers.max(initial=-1) + 1)[frames]
        wanted.append(_Wanted(source, [number for number in numbers.tolist() if number in allowed]))
    wanted = [entry for entry in wanted if entry.numbers]
    if not wanted:
        raise UsageError(f"{run.folder}: it has no results for those frames")
    return wanted


def _pictures(
    run: StoredRun, illustrator: Illustrator, wanted: Sequence[_Wanted], side: int | None = None
) -> Iterator[_Picture]:
    """Tiles `side` pixels wide, or else whole frames."""
    require_unchanged([entry.source for entry in wanted], _say)
    drawn = 0
    for source, numbers in wanted:
        for frame in shown_frames(run, source, numbers):
            if side is None:
                pixels = illustrator.whole(frame)
            else:
                canvas = illustrator.tile(frame, side)
                if not drawn:  # One legend serves the whole sheet.
                    canvas.legend(illustrator.legend)
                canvas.caption(source.caption(frame.number))
                pixels = canvas.pixels
            drawn += 1
            yield _Picture(source, frame.number, pixels)
    if not drawn:
        raise UsageError(f"{wanted[0].source.path}: it can no longer be read; has it moved since the run?")
    if missed := sum(len(entry.numbers) for entry in wanted) - drawn:
        _say(f"note: {missed:,} frames could not be read, and are left out")


def _with_square_pixels(run: StoredRun, pictures: Iterator[_Picture]) -> Iterator[_Picture]:
    for source, some in itertools.groupby(pictures, lambda picture: picture.source):
        aspect = index_in(run, source).pixel_aspect
        for picture in some:
            yield picture._replace(pixels=with_square_pixels(picture.pixels, aspect))


def _sheet(run: StoredRun, illustrator: Illustrator, wanted: Sequence[_Wanted], out: Path, outputs: Outputs) -> Path:
    check_picture_name(out)
    starts = np.cumsum([0, *(len(entry.numbers) for entry in wanted)]).tolist()
    picks = evenly(range(starts[-1]), _MOST_ON_A_SHEET)
    picked = []
    for (source, numbers), start in zip(wanted, starts):
        if some := [numbers[pick - start] for pick in picks if 0 <= pick - start < len(numbers)]:
            picked.append(_Wanted(source, some))
    pictures = _with_square_pixels(run, _pictures(run, illustrator, picked, _SHEET_SIDE if len(picks) > 1 else None))
    return save_picture(sheet([picture.pixels for picture in pictures], _SHEET_COLUMNS), out, outputs)


def _folder(
    run: StoredRun, illustrator: Illustrator, wanted: Sequence[_Wanted], out: Path, outputs: Outputs
) -> list[Path]:
    names = distinct_names(source.path for source in run.sources)

    def path_of(source: Source, number: int) -> Path:
        frame = "" if source.still else f"-{number:06d}"
        return out / f"{names[source.path]}{frame}-overlay.jpg"

    for source, numbers in wanted:
        for number in numbers:
            outputs.check(path_of(source, number))
    pictures = _with_square_pixels(run, _pictures(run, illustrator, wanted))
    return [save_picture(pixels, path_of(source, number), outputs) for source, number, pixels in pictures]


def _movie(run: StoredRun, illustrator: Illustrator, wanted: Sequence[_Wanted], out: Path, outputs: Outputs) -> Path:
    if out.suffix.lower() not in _MOVIES:
        raise UsageError(f"{out}: a video's name must end in one of {', '.join(_MOVIES)}")
    if len(wanted) > 1 and not all(entry.source.still for entry in wanted):
        raise UsageError(f"{run.folder}: it has {len(wanted)} sources; a video shows one, so pick it with --source")
    pictures = (picture.pixels for picture in _pictures(run, illustrator, wanted))
    first = next(pictures)
    height, width, _ = first.shape
    index = index_in(run, wanted[0].source)
    draft = outputs.draft(out, is_drawing=True)
    write_video(
        draft, itertools.chain([first], pictures), index.rate or _STILLS_A_SECOND, (width, height), index.pixel_aspect
    )
    return out
