"""The frames that a SLEAP package holds inside itself.

A package is an HDF5 file with a group for each video: video0, video1, and so on. Its frames are counted from 0 across
these groups, in order. They are whole frames, even where the project views them through a crop.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.io.brightness import as_rgb
from chainsdask.io.images import check_size

if TYPE_CHECKING:
    import h5py

# Before this version of the format, SLEAP gave its RGB pixels to OpenCV's encoder as they were.
_FIRST_FORMAT_IN_RGB = 1.4


def is_package(path: str | os.PathLike[str]) -> bool:
    """Whether a file of this name may hold frames. Not every package is called .pkg.slp."""
    return os.fspath(path).lower().endswith(".slp")


def count_frames(path: str) -> int:
    with _opened(path) as file:
        return sum(len(video) for video in _videos(file))


def frame_positions(path: str) -> dict[tuple[str, int], int]:
    """Each frame's number in the package, by the name of its group and its number in the video that it came from."""
    positions = {}
    start = 0
    with _opened(path) as file:
        for video in _videos(file):
            group = video.parent
            originals = group["frame_numbers"][:].tolist() if "frame_numbers" in group else range(len(video))
            for row, original in enumerate(originals):
                positions[group.name.strip("/"), int(original)] = start + row
            start += len(video)
    return positions


def read_embedded(path: str, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """The given frames, each (height, width, 3) in 8-bit RGB."""
    with _opened(path) as file:
        videos = _videos(file)
        starts = np.cumsum([0, *map(len, videos)])
        for number in numbers:
            if not 0 <= number < starts[-1]:
                raise UnreadableError(f"the package holds {starts[-1]} frames, so it has no frame {number}")
            which = int(np.searchsorted(starts, number, side="right")) - 1
            yield _decoded(videos[which], number - int(starts[which]))


@contextlib.contextmanager
def _opened(path: str) -> Iterator["h5py.File"]:
    import h5py

    try:
        # Many cluster file systems have no locks, and a reader needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UnreadableError(f"not a readable SLEAP package: {error}") from None


def _videos(file: "h5py.File") -> list["h5py.Dataset"]:
    names = [name for name in file if re.fullmatch(r"video\d+", name) and "video" in file[name]]
    names.sort(key=lambda name: int(name.removeprefix("video")))
    return [file[name]["video"] for name in names]


def _decoded(video: "h5py.Dataset", row: int) -> np.ndarray:
    """A row is either pixels, (height, width, channels), or the bytes of a PNG or JPEG file."""
    if video.ndim == 4:
        check_size(video.shape[2], video.shape[1])
        return as_rgb(video[row])
    encoded = video[row].view(np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if encoded.size else None
    if pixels is None:
        raise UnreadableError("a frame in the package is truncated or corrupt")
    check_size(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 3 and _is_true_colour(video):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return as_rgb(pixels)


def _is_true_colour(video: "h5py.Dataset") -> bool:
    """Whether an image viewer would show the encoded frames in their true colours, and not with red for blue."""
    if "channel_order" in video.attrs:
        return video.attrs["channel_order"] in ("RGB", b"RGB")
    return bool(video.file["metadata"].attrs.get("format_id", 0) >= _FIRST_FORMAT_IN_RGB)
