"""Frames for a page, by their exact numbers. The decoder stays open, so that the next frame costs only itself."""

import collections
import functools
import threading
from collections.abc import Iterator

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.io.frames import Decoded, FrameIndex, index_of, read_frames
from chainsdask.io.stamps import stamp_of

_JPEG_QUALITY = 92
# Up to this many frames ahead, decoding on is quicker than starting again from a keyframe.
_NEAR = 24
# A step back decodes from a keyframe, so it also keeps this many frames for the steps after it.
_LOOK_BACK = 8
_KEPT_BYTES = 160 << 20
# The decoder lists the frames that it is asked for, which takes time in a long video.
_FRAMES_A_READING = 10_000


class Pictures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file = ("", "")
        """The path and the stamp of the source that is open."""
        self._reading: Iterator[Decoded] = iter(())
        self._ahead = range(0)
        """The frames that the reading has yet to give."""
        self._kept: collections.OrderedDict[int, Decoded] = collections.OrderedDict()

    def image(self, path: str, number: int = 0, index: FrameIndex | None = None) -> np.ndarray:
        """RGB pixels. With no `index`, the source is indexed here."""
        index = index or frame_index(path)
        if not 0 <= number < index.count:
            raise UsageError(f"{path}: its frames are 0 to {index.count - 1}, so it has no frame {number}")
        with self._lock:
            if self._file != (path, stamp_of(path)):
                self._file = (path, stamp_of(path))
                self._ahead = range(0)
                self._kept.clear()
            if number not in self._kept:
                self._decode(path, index, number)
            decoded = self._kept[number]
            if decoded.image is None:
                del self._kept[number]
                raise UsageError(f"{path}, frame {number}: {decoded.fault}")
            return decoded.image

    def close(self) -> None:
        self._reading = iter(())

    def _decode(self, path: str, index: FrameIndex, number: int) -> None:
        if number not in self._ahead[:_NEAR]:
            first = max(number - _LOOK_BACK, 0) if number + 1 in self._kept else number
            self._ahead = range(first, min(first + _FRAMES_A_READING, index.count))
            self._reading = read_frames(path, index, self._ahead)  # The last one's decoder is free again.
        while number in self._ahead:
            decoded = next(self._reading)
            self._ahead = self._ahead[1:]
            self._kept[decoded.number] = decoded
            self._kept.move_to_end(decoded.number)
            size = 1 << 20 if decoded.image is None else max(decoded.image.nbytes, 1 << 20)
            while len(self._kept) > max(_KEPT_BYTES // size, 1):
                self._kept.popitem(last=False)


def frame_index(path: str) -> FrameIndex:
    try:
        return _index(path, stamp_of(path))
    except UnreadableError as error:
        raise UsageError(f"{path}: {error}") from None


@functools.lru_cache(maxsize=32)
def _index(path: str, _stamp: str) -> FrameIndex:
    return index_of(path)


def jpeg_of(image: np.ndarray) -> bytes:
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
