"""Frames for a page, by their exact numbers. The decoder stays open, so that the next frame costs only itself."""

import collections
import contextlib
import functools
import threading
from collections.abc import Iterator

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.io.frames import STILL, Decoded, FrameIndex, index_of, read_frames
from chainsdask.io.guard import guarded
from chainsdask.io.stamps import stamp_of
from chainsdask.io.video.skimming import skim_video

_JPEG_QUALITY = 92
# Up to this many frames ahead, decoding on is quicker than starting again from a keyframe.
_NEAR = 24
# A step back decodes from a keyframe, so it also keeps this many frames for the steps after it.
_LOOK_BACK = 8
_KEPT_BYTES, _MOST_KEPT = 160 << 20, 100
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
        """RGB pixels to look at. With no `index`, the source is indexed here."""
        index = index or frame_index(path)
        _check_number(path, index, number)
        with self._lock:
            if self._file != (path, stamp_of(path)):
                self._file = (path, stamp_of(path))
                self._ahead = range(0)
                self._kept.clear()
            if number not in self._kept:
                self._decode(path, index, number)
            decoded = self._kept[number]
            if decoded.image is None:
                del self._kept[number]  # It may be readable next time.
            return _image_of(path, decoded)

    def close(self) -> None:
        self._reading = iter(())

    def _decode(self, path: str, index: FrameIndex, number: int) -> None:
        if number not in self._ahead[:_NEAR]:
            first = max(number - _LOOK_BACK, 0) if number + 1 in self._kept else number
            self._ahead = range(first, min(first + _FRAMES_A_READING, index.count))
            self._reading = _skimmed(path, index, self._ahead)  # The last one's decoder is free again.
        while number in self._ahead:
            decoded = next(self._reading)
            self._ahead = self._ahead[1:]
            self._kept[decoded.number] = decoded
            self._kept.move_to_end(decoded.number)
            size = 1 if decoded.image is None else decoded.image.nbytes
            while len(self._kept) > np.clip(_KEPT_BYTES // size, 1, _MOST_KEPT):
                self._kept.popitem(last=False)


class PicturesAhead:
    """Two decoders, so that one can go ahead to the frame that is likely to be jumped to next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current = Pictures()
        self._spare = Pictures()
        self._expected: tuple[str, int] | None = None

    def image(self, path: str, number: int, index: FrameIndex) -> np.ndarray:
        with self._lock:
            if self._expected == (path, number):
                self._current, self._spare = self._spare, self._current
                self._expected = None
            pictures = self._current
        return pictures.image(path, number, index)

    def expect(self, path: str, number: int, index: FrameIndex) -> None:
        with self._lock:
            self._expected = (path, number)
            pictures = self._spare
        with contextlib.suppress(UsageError):  # It is said again if the frame is asked for.
            pictures.image(path, number, index)

    def close(self) -> None:
        self._current.close()
        self._spare.close()


def keyframe_near(index: FrameIndex, number: int, slack: int) -> int:
    """The nearest frame that needs no other to be decoded, if one is within `slack` frames, and else `number`."""
    if index.packets is None:
        return number
    first = max(number - slack, 0)
    packets = index.packets.packet_of_frame[first : number + slack + 1]
    keyframes = first + np.flatnonzero(np.isin(packets, index.packets.keyframes))
    return min(keyframes.tolist(), key=lambda keyframe: abs(keyframe - number), default=number)


def exact_image(path: str, number: int, index: FrameIndex | None = None) -> np.ndarray:
    """The very pixels that `detect` is given, for a frame that is to be labelled."""
    index = index or frame_index(path)
    _check_number(path, index, number)
    (decoded,) = read_frames(path, index, [number])
    return _image_of(path, decoded)


def start_decoder() -> None:
    """Its process takes a while to start, which can pass while the user opens the link."""
    threading.Thread(target=lambda: list(guarded(skim_video, "", STILL, range(0))), daemon=True).start()


def _skimmed(path: str, index: FrameIndex, numbers: range) -> Iterator[Decoded]:
    if index.packets is not None:
        with contextlib.suppress(UnreadableError):
            for image in guarded(skim_video, path, index, numbers):
                yield Decoded(numbers[0], np.nan, image)
                numbers = numbers[1:]
    yield from read_frames(path, index, numbers)


def _check_number(path: str, index: FrameIndex, number: int) -> None:
    if not 0 <= number < index.count:
        raise UsageError(f"{path}: its frames are 0 to {index.count - 1}, so it has no frame {number}")


def _image_of(path: str, decoded: Decoded) -> np.ndarray:
    if decoded.image is None:
        raise UsageError(f"{path}, frame {decoded.number}: {decoded.fault}")
    return decoded.image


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
