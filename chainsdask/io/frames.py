"""Frames of any source: a still image, a TIFF stack, a video, or a folder that stands for a sequence."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.core.storable import Packed, Record
from chainsdask.io import images
from chainsdask.io.guard import DecoderDiedError, guarded, patience
from chainsdask.io.paths import images_in, is_stack, is_video

_SLOWEST_BYTES_A_SECOND = 200_000
_IDENTIFYING_BYTES = 4 << 20


class Decoded(NamedTuple):
    """A frame's RGB pixels and its time in seconds (NaN outside video), or else the reason that it has none."""

    number: int
    time: float
    image: np.ndarray | None
    fault: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class FrameIndex(Record):
    """What `read_frames` needs to know of a source."""

    count: int = 1
    seekable: bool = True
    fault: str = ""
    """What is wrong with the source as a whole, if anything."""
    rate: float | None = None
    """Frames a second, on average. None if the frames have no times."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height, in the upright frame."""
    details: Packed | None = None


STILL = FrameIndex()


def index_of(path: str) -> FrameIndex:
    found = _index_of(path)
    stamps = found.get("stamps", ())
    rate = float((len(stamps) - 1) / ((stamps[-1] - stamps[0]) * found["tick"])) if len(stamps) > 1 else None
    return FrameIndex(found["count"], found.get("seekable", True), found.get("fault", ""), rate, 1.0, Packed(found))


def _index_of(path: str) -> dict[str, Any]:
    """What `read_frames` needs to know of a source. `count` is its number of frames."""
    if os.path.isdir(path):
        return {"count": len(images_in(Path(path)))}
    if not (is_video(path) or is_stack(path)):
        return {"count": 1}
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    (index,) = guarded(_index, path, seconds=patience() + size / _SLOWEST_BYTES_A_SECOND)
    return index


def read_frames(path: str, known: FrameIndex, numbers: Sequence[int]) -> Iterator[Decoded]:
    """One entry for each of the rising `numbers`, readable or not."""
    index, position, deaths = dict(known.details.fields) if known.details else {}, 0, 0
    while position < len(numbers):
        start, fault = position, "the frame is damaged or missing"
        try:
            for number, image in guarded(_decode, path, index, numbers[position:]):
                while position < len(numbers) and numbers[position] <= number:
                    found = numbers[position] == number
                    yield _entry(index, numbers[position], image if found else None, "" if found else fault)
                    position += 1
            lost = len(numbers) - position
        except DecoderDiedError as error:
            # A kill from outside is no fault of the file's, so a frame gets a second try.
            deaths = deaths + 1 if position == start else 1
            fault, lost = str(error), (0 if deaths == 1 else 1 if deaths == 2 else len(numbers) - position)
        except UnreadableError as error:
            fault, lost = str(error), 1
        for number in numbers[position : position + lost]:
            yield _entry(index, number, None, fault)
        position += lost


def read_frame(frame: Frame) -> np.ndarray:
    """One frame's RGB pixels."""
    index = _cached_index(frame.source, fingerprint(frame.source)) if is_video(frame.source) else STILL
    (decoded,) = read_frames(frame.source, index, [frame.number])
    if decoded.image is None:
        raise UnreadableError(decoded.fault)
    return decoded.image


def fingerprint(path: str) -> str:
    """Text that changes when the source does."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    if os.path.isdir(path):
        return " ".join(f"{image.name} {fingerprint(str(image))}" for image in images_in(Path(path)))
    return f"{status.st_size} {status.st_mtime_ns}"


@functools.lru_cache(maxsize=16)
def _cached_index(path: str, _fingerprint: str) -> FrameIndex:
    return index_of(path)


def _entry(index: dict[str, Any], number: int, image: np.ndarray | None, fault: str) -> Decoded:
    stamps = index.get("stamps", ())
    time = float((stamps[number] - stamps[0]) * index["tick"]) if number < len(stamps) else np.nan
    return Decoded(number, time, image, fault)


def _index(path: str) -> Iterator[dict[str, Any]]:
    if is_stack(path):
        yield {"count": images.count_pages(path)}
    else:
        from chainsdask.io.video import index_video

        index = index_video(path)
        yield index | {"count": len(index["stamps"])}


def _decode(path: str, index: dict[str, Any], numbers: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    if os.path.isdir(path):
        members = images_in(Path(path))
        yield from ((number, next(images.read_pages(str(members[number]), [0]))) for number in numbers)
    elif is_video(path):
        from chainsdask.io.video import read_video

        yield from read_video(path, index, numbers)
    else:
        yield from zip(numbers, images.read_pages(path, numbers))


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
