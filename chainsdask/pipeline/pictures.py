"""Knowing a picture again, whatever file it is in."""

import base64
import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.io.frames import Decoded, index_of, read_frame, read_frames
from chainsdask.store.headers import TrainedFrame

_THUMBNAIL_SIDE = 8
# In grey levels. Saving as JPEG, or decoding with another library, changes a thumbnail by less than this.
_THUMBNAIL_TOLERANCE = 3
# Compression moves the mean of a few pixels by less than this many grey levels, and an edge that shifts by more.
_CELL, _CELL_TOLERANCE = 4, 10
# A still animal gives many training frames with like thumbnails. Each one that is compared costs a reading.
_MOST_COMPARED = 3


def pictures_of(frames: Sequence[Frame]) -> Iterator[tuple[Frame, Decoded]]:
    """Each frame, readable or not, in the order of their sources and numbers."""
    for source, some in itertools.groupby(sorted(set(frames)), lambda frame: frame.source):
        numbers = [frame.number for frame in some]
        try:
            decoded = read_frames(source, index_of(source), numbers)
        except UnreadableError as error:
            decoded = iter([Decoded(number, np.nan, None, str(error)) for number in numbers])
        yield from ((Frame(source, one.number), one) for one in decoded)


def picture_id(image: np.ndarray) -> str:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:24]


def grey_thumbnail(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).mean(2)


def thumbnail_text(image: np.ndarray) -> str:
    small = grey_thumbnail(image, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return base64.b64encode(small.round().astype(np.uint8).tobytes()).decode()


def _levels(thumbnail: str) -> np.ndarray:
    """About their mean, since libraries turn video into RGB a little brighter or darker."""
    levels = np.frombuffer(base64.b64decode(thumbnail), np.uint8)
    return levels - levels.mean()


def shows_the_same(image: np.ndarray, other: np.ndarray) -> bool:
    """Whether two pictures differ by no more than compression, anywhere."""
    if image.shape != other.shape:
        return False
    size = (max(image.shape[1] // _CELL, 1), max(image.shape[0] // _CELL, 1))
    differences = grey_thumbnail(image, size) - grey_thumbnail(other, size)
    return bool(np.abs(differences - differences.mean()).max() <= _CELL_TOLERANCE)


class TrainingPictures:
    """The pictures that a model has learned from."""

    def __init__(self, frames: Sequence[TrainedFrame]) -> None:
        self._contents = {frame.content for frame in frames}
        self._pictures = {frame.picture for frame in frames}
        self._unknown = {Frame(frame.source, frame.number) for frame in frames if not frame.picture}
        self._known = [frame for frame in frames if frame.picture]
        self._thumbnails = np.reshape([_levels(frame.thumbnail) for frame in self._known], (-1, _THUMBNAIL_SIDE**2))

    def has_file_of(self, frame: Frame, content: str) -> bool:
        return content in self._contents or frame in self._unknown

    def has_picture(self, image: np.ndarray) -> bool:
        """The very pixels are always known again. A compressed copy is, while the training frame can still be read."""
        if picture_id(image) in self._pictures:
            return True
        gaps = np.abs(self._thumbnails - _levels(thumbnail_text(image)))
        near = np.flatnonzero(gaps.max(1) <= _THUMBNAIL_TOLERANCE)
        for position in near[np.argsort(gaps[near].sum(1))][:_MOST_COMPARED]:
            trained = self._known[position]
            with contextlib.suppress(UnreadableError):
                if shows_the_same(image, read_frame(Frame(trained.source, trained.number))):
                    return True
        return False
