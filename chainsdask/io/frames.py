"""Frames of any source: a still image, a stack, an animation, a video, a SLEAP package, or a folder as a sequence."""

import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.io import sleap_packages
from chainsdask.io.animations import may_be_animated
from chainsdask.io.brightness import as_rgb
from chainsdask.io.frame_index import STILL, FrameIndex
from chainsdask.io.guard import DecoderDiedError, guarded, patience
from chainsdask.io.paths import is_tiff, is_video
from chainsdask.io.stamps import stamp_of

__all__ = ["STILL", "Decoded", "FrameIndex", "content_id", "index_of", "may_be_sequence", "read_frame", "read_frames"]

# Indexing may take this long over a file before it counts as hung. Less would suit worse disks, and delay the verdict.
_SLOWEST_BYTES_A_SECOND = 200_000
_IDENTIFYING_BYTES = 4 << 20


class Decoded(NamedTuple):
    """A frame's RGB pixels and its time in seconds (NaN if it has none), or else the reason that it has no pixels."""

    number: int
    time: float
    image: np.ndarray | None
    fault: str = ""


def may_be_sequence(path: str) -> bool:
    """Whether a file can have several frames, as far as can be told with no decoder."""
    return is_video(path) or is_tiff(path) or sleap_packages.is_package(path) or may_be_animated(path)


def index_of(path: str) -> FrameIndex:
    """What `read_frames` needs to know of a source."""
    if not (may_be_sequence(path) or os.path.isdir(path)):
        return STILL
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    (index,) = guarded(_index, path, seconds=patience() + size / _SLOWEST_BYTES_A_SECOND)
    return index


def read_frames(path: str, index: FrameIndex, numbers: Sequence[int]) -> Iterator[Decoded]:
    """One entry for each of the rising `numbers`, readable or not."""
    position = 0
    deaths = 0
    while position < len(numbers):
        start = position
        try:
            for number, outcome in guarded(_decode, path, index, numbers[position:]):
                while position < len(numbers) and numbers[position] <= number:
                    yield _entry(index, numbers[position], outcome if numbers[position] == number else None)
                    position += 1
            fault = None
            lost = len(numbers) - position
        except DecoderDiedError as error:
            deaths = deaths + 1 if position == start else 1
            fault = str(error)
            lost = _lost_to_deaths(deaths, len(numbers) - position)
        except UnreadableError as error:
            fault = str(error)
            lost = 1
        for number in numbers[position : position + lost]:
            yield _entry(index, number, fault)
        position += lost


def read_frame(frame: Frame) -> np.ndarray:
    """One frame's RGB pixels."""
    (decoded,) = read_frames(frame.source, _cached_index(frame.source, stamp_of(frame.source)), [frame.number])
    if decoded.image is None:
        raise UnreadableError(decoded.fault)
    return decoded.image


def content_id(frame: Frame) -> str:
    """Text that a copy of the frame's file shares, wherever it is and whatever it is called."""
    try:
        with open(frame.source, "rb") as file:
            opening = file.read(_IDENTIFYING_BYTES)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _IDENTIFYING_BYTES, len(opening)))
            return f"{hashlib.sha256(opening + file.read()).hexdigest()[:20]}-{size}-{frame.number}"
    except OSError:
        return str(frame)


@functools.lru_cache(maxsize=64)
def _cached_index(path: str, _stamp: str) -> FrameIndex:
    return index_of(path)


def _lost_to_deaths(deaths: int, remaining: int) -> int:
    """How many frames to give up, after the decoder has died so many times with no frame between."""
    if deaths == 1:  # A kill from outside is no fault of the file's, so a frame gets a second try.
        return 0
    return 1 if deaths == 2 else remaining


def _entry(index: FrameIndex, number: int, outcome: np.ndarray | str | None) -> Decoded:
    """`outcome` is the pixels, or the reason that there are none, or None for a frame that the decoder passed over."""
    time = float(index.times[number]) if index.times is not None and number < len(index.times) else np.nan
    if isinstance(outcome, np.ndarray):
        return Decoded(number, time, as_rgb(outcome))  # Grey has crossed from the decoder as a third of the bytes.
    is_past_the_known = index.packets is not None and number >= len(index.packets.packet_of_frame)
    if outcome is None and is_past_the_known:
        outcome = index.fault or f"the video has {index.count} frames"
    return Decoded(number, time, None, outcome or "the frame is damaged or missing")


# These two run in the guard's child, which imports only the decoders that its files need.


def _index(path: str) -> Iterator[FrameIndex]:
    if is_video(path) and not os.path.isdir(path):
        from chainsdask.io.video import index_video

        yield index_video(path)
    elif sleap_packages.is_package(path):
        yield FrameIndex(sleap_packages.count_frames(path))
    else:
        from chainsdask.io.image_sequences import index_images

        yield index_images(path)


def _decode(path: str, index: FrameIndex, numbers: Sequence[int]) -> Iterator[tuple[int, np.ndarray | str]]:
    if is_video(path) and not os.path.isdir(path):
        from chainsdask.io.video import read_video

        yield from read_video(path, index, numbers)
    elif sleap_packages.is_package(path):
        yield from zip(numbers, sleap_packages.read_embedded(path, numbers))
    else:
        from chainsdask.io.image_sequences import read_images

        yield from read_images(path, index.white, numbers)
