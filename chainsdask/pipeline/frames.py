"""A run's frames, read again and drawn on."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.sequences import batches, evenly
from chainsdask.io.frames import FrameIndex, read_frames
from chainsdask.pipeline.measuring.sightings import BOX_JITTER, Sightings
from chainsdask.pipeline.summary import sifter_of
from chainsdask.report.close_ups import MOST_BESIDE, subjects_in, tile, with_close_ups
from chainsdask.report.colours import WHITE
from chainsdask.report.drawing import Canvas
from chainsdask.report.skeletons import guessed_skeleton
from chainsdask.report.subjects import Style, draw_subjects, is_several
from chainsdask.store.runs import StoredRun, read_index
from chainsdask.store.sources import Source

_FRAMES_AT_ONCE = 4096
_SAMPLED_BATCHES, _SAMPLED_POSES = 24, 300
# Of a label's ring, in a pose of few parts and of many.
_FEW_RADIUS, _MANY_RADIUS, _MANY_PARTS = 5.5, 3, 10


class ShownFrame(NamedTuple):
    source: Source
    number: int
    image: np.ndarray
    rows: np.ndarray


def index_in(run: StoredRun, source: Source) -> FrameIndex:
    try:
        return read_index(run.folder, source)
    except UnreadableError as error:
        raise UsageError(f"{source.path}: {error}") from None


def shown_frames(run: StoredRun, source: Source, numbers: Sequence[int]) -> Iterator[ShownFrame]:
    """Those of the rising frames that have results and can still be read."""
    for some in batches(numbers, _FRAMES_AT_ONCE):
        results = run.reader.frames(source, some)
        for decoded in read_frames(source.path, index_in(run, source), sorted(results)):
            if decoded.image is not None:
                yield ShownFrame(source, decoded.number, decoded.image, results[decoded.number].rows)


def with_square_pixels(picture: np.ndarray, pixel_aspect: float) -> np.ndarray:
    """A picture file, unlike a video, cannot say that its pixels are oblong."""
    return cv2.resize(picture, None, fx=pixel_aspect, fy=1)


class Illustrator:
    """Draws a run's frames alike. It learns the subjects' size, number and skeleton from a sample of the results."""

    def __init__(self, run: StoredRun, sources: Sequence[Source], zooms: bool = True) -> None:
        header = run.header
        self._run = run
        self._zooms = zooms
        self._has_parts = header.finds == "parts"
        sample, most_at_once = _sample(run, sources)
        self._count = min(max(len(header.individuals), most_at_once, 1), MOST_BESIDE)
        spans = np.hypot(*(np.fmax.reduce(sample.points, 1) - np.fmin.reduce(sample.points, 1)).T)
        lengths = spans if self._has_parts else sample.jitters / BOX_JITTER
        self._length = float(np.percentile(lengths, 75)) if len(lengths) else 0.0
        names = header.subject_names
        given = [edge for edge in (header.model.skeleton if header.model else []) if set(edge) <= set(names)]
        skeleton = [(names.index(start), names.index(end)) for start, end in given]
        if self._has_parts and not skeleton:
            skeleton = guessed_skeleton(names, sample.points)
        several = self._count > 1 or bool(header.model and header.model.several)
        self._style = Style(run.names, header.threshold, skeleton, header.individuals, several=several)

    def _style_of(self, frame: ShownFrame) -> Style:
        several = self._style.several or is_several(frame.rows)
        return dataclasses.replace(self._style, has_identities=self._run.has_identities(frame.source), several=several)

    def _closes_in_on(self, frame: ShownFrame) -> bool:
        """Where objects are only counted, one that was missed may be anywhere in the frame."""
        return self._zooms and (self._has_parts or self._run.has_identities(frame.source))

    def whole(self, frame: ShownFrame) -> np.ndarray:
        """The frame at its own size, with close-ups beside it if its subjects are small."""
        style = self._style_of(frame)
        canvas = Canvas(frame.image)
        draw_subjects(canvas, frame.rows, style)
        if self._has_parts and not style.several:
            canvas.legend(style.names)
        canvas.caption(frame.source.caption(frame.number))
        if not self._closes_in_on(frame):
            return canvas.pixels
        return with_close_ups(canvas.pixels, frame.image, frame.rows, style, self._length, self._count)

    def tile(
        self, frame: ShownFrame, side: int, poses: Sequence[np.ndarray] = (), boxes: Sequence[Sequence[float]] = ()
    ) -> Canvas:
        """A small picture. Labelled `poses`, the worst found first, and `boxes` are drawn in white."""
        style = self._style_of(frame)
        labelled = [pose[np.isfinite(pose[:, 0])] for pose in poses]

        def draw(canvas: Canvas) -> None:
            draw_subjects(canvas, frame.rows, style)
            for pose in labelled:
                for point in pose:
                    canvas.dot(point, WHITE, _MANY_RADIUS if len(pose) > _MANY_PARTS else _FEW_RADIUS, filled=False)
            for box in boxes:
                canvas.box(box, WHITE, weight=1)

        subjects = labelled + subjects_in(frame.rows, style.threshold)
        return tile(frame.image, subjects if self._closes_in_on(frame) and not boxes else [], draw, side)

    @property
    def legend(self) -> Sequence[str]:
        """The names of the parts, if it is they that the colours tell apart."""
        return self._style.names if self._has_parts and not self._style.several else []


def _sample(run: StoredRun, sources: Sequence[Source]) -> tuple[Sightings, int]:
    """Some sure poses or boxes, and the most individuals that any of the frames which were read shows."""
    sifter = sifter_of(run.header)
    pieces = [
        source._replace(batches=[name]) for source in evenly(sources, _SAMPLED_BATCHES) for name in source.batches
    ]
    found = []
    most_at_once = 0
    for piece in evenly(pieces, _SAMPLED_BATCHES):
        for results in run.reader.results(piece):
            sightings = sifter.sightings(results, piece)
            most_at_once = max(most_at_once, np.unique(sightings.numbers, return_counts=True)[1].max(initial=0))
            found.append(sightings.some(_SAMPLED_POSES))
    return Sightings.joined(found, sifter.parts).some(_SAMPLED_POSES), int(most_at_once)
