"""Labels whose file states one size for an image that has another: it was resized or turned after it was labelled."""

import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.frame_index import Repairs
from chainsdask.io.guard import guarded
from chainsdask.io.images import open_image, pending_orientation
from chainsdask.io.paths import is_image, is_video

# Labels fit a picture if at most the first share of them is outside it, as slips of the hand are. They were surely not
# made on it if more than the second is. Between the two nothing is concluded, and the file is refused.
_STRAY_SHARE = 0.02
_FOREIGN_SHARE = 0.1
# In pixels. Encoders round sizes to even numbers, and that moves no label by enough to matter.
_SLACK = 2
# For each EXIF orientation, the matrix M that sets a point p upright, both in shares of the picture about its centre.
_UPRIGHT = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}
# By the number of quarter turns anticlockwise.
_ORIENTATION_OF_TURNS = (1, 8, 3, 6)


class Size(NamedTuple):
    width: float
    height: float

    def __str__(self) -> str:
        return f"{self.width:g} x {self.height:g}"


class Header(NamedTuple):
    """A picture's size as it is stored, and the EXIF orientation that sets it upright."""

    stored: Size
    orientation: int

    @property
    def is_on_its_side(self) -> bool:
        return self.orientation > 4

    @property
    def upright(self) -> Size:
        return Size(self.stored.height, self.stored.width) if self.is_on_its_side else self.stored


class _Mismatch(NamedTuple):
    frame: Frame
    stated: Size
    header: Header

    def __str__(self) -> str:
        return f"{self.frame.source} is {self.header.upright} pixels, but its labels say {self.stated}"


def stated_size(width: float | None, height: float | None) -> Size | None:
    """None for the blanks, zeros and NaN that tools write when they do not know."""
    return Size(width, height) if width and height and 1 < width < np.inf and 1 < height < np.inf else None


def read_header(source: str) -> Header | None:
    """None for a source that cannot be read. Whoever reads its pixels reports that."""
    if not os.path.isfile(source):
        return None
    with contextlib.suppress(UnreadableError):
        if is_image(source):
            return image_header(source)
        if is_video(source):
            (header,) = guarded(_first_frames_header, source)
            return header
    return None


def image_header(path: str) -> Header:
    with open_image(path) as image:
        return Header(Size(*image.size), pending_orientation(image, path))


def fit_to_images(labels: Labels, stated: Mapping[Frame, Size | None], path: Path, in_shares: bool = False) -> None:
    """Move the labels to the pixels of the images as they are, or refuse them where that cannot be done surely.

    `in_shares` says that the file holds shares of the picture, so that its labels cannot be in any other pixels.
    """
    header_of = functools.cache(read_header)
    groups: dict[str, list[_Mismatch]] = {}
    for frame, size in stated.items():
        header = header_of(frame.source) if size and labels.frames.get(frame) else None
        if size and header and math.dist(size, header.upright) > _SLACK:
            mismatch = _Mismatch(frame, size, header)
            groups.setdefault(_change(mismatch), []).append(mismatch)
    for change, mismatches in groups.items():
        others = f" (and so for {len(mismatches) - 1} more frames)" if len(mismatches) > 1 else ""
        subject = f"{path}: {mismatches[0]}{others}"
        outside_stated = _share_outside(labels, mismatches, [mismatch.stated for mismatch in mismatches])
        outside_actual = _share_outside(labels, mismatches, [mismatch.header.upright for mismatch in mismatches])
        if outside_stated > _FOREIGN_SHARE and outside_actual <= _STRAY_SHARE:
            labels.notes.append(f"{subject}. They fit only the picture's own size, so they are used as they are")
            continue
        # Any labels fit an enlarged picture. Otherwise, ones that fit both sizes may have been made on either.
        is_sure = change == "enlarged" or in_shares or outside_actual > _STRAY_SHARE
        if change == "reshaped" or outside_stated > _FOREIGN_SHARE or not is_sure:
            raise UsageError(
                f"{subject}, and it cannot be told where they belong. Use the pictures that were labelled, "
                "or correct the size in the file if the labels are right as they are"
            )
        for mismatch in mismatches:
            orientation = mismatch.header.orientation if change == "turned" else 1
            instances = labels.frames[mismatch.frame]
            labels.frames[mismatch.frame] = [_moved(instance, mismatch, orientation) for instance in instances]
        labels.notes.append(f"{subject}. It is taken to have been {change} since, and the labels are {change} with it")


def _change(mismatch: _Mismatch) -> str:
    if _same_shape(mismatch.stated, mismatch.header.upright):
        return "enlarged" if sum(mismatch.header.upright) > sum(mismatch.stated) else "shrunk"
    if mismatch.header.is_on_its_side and _same_shape(mismatch.stated, mismatch.header.stored):
        return "turned"
    # It may have been stretched, cropped, padded, or turned either way.
    return "reshaped"


def _same_shape(first: Size, second: Size) -> bool:
    """Whether the smaller is the larger scaled, to within a pixel of rounding."""
    small, large = sorted([first, second])
    return abs(small.width * large.height - small.height * large.width) <= max(large)


def _share_outside(labels: Labels, mismatches: Sequence[_Mismatch], sizes: Sequence[Size]) -> float:
    """Of the frames' points and boxes' centres, the share that is outside pictures of these sizes."""
    outside = []
    for mismatch, size in zip(mismatches, sizes):
        for instance in labels.frames[mismatch.frame]:
            marks = [] if instance.points is None else instance.points.tolist()
            if instance.box:
                left, top, width, height = instance.box
                marks.append([left + width / 2, top + height / 2])
            outside += [x > size.width or y > size.height for x, y in marks if not np.isnan(x)]
    return float(np.mean(outside)) if outside else 0.0


def _moved(instance: Instance, mismatch: _Mismatch, orientation: int) -> Instance:
    stated = np.array(mismatch.stated)
    actual = np.array(mismatch.header.upright)

    def moved(places: np.ndarray) -> np.ndarray:
        """(n, 2) places, from the picture's outer corner: (M (p / stated - 1/2) + 1/2) * actual."""
        return ((places / stated - 0.5) @ np.transpose(_UPRIGHT[orientation]) + 0.5) * actual

    if instance.points is not None:
        # A point counts from the centre of the first pixel.
        instance = dataclasses.replace(instance, points=moved(instance.points + 0.5) - 0.5)
    if instance.box:
        left, top, width, height = instance.box
        corners = moved(np.array([[left, top], [left + width, top + height]]))
        instance = dataclasses.replace(instance, box=box_around(corners))
    if instance.area:
        instance = dataclasses.replace(instance, area=float(instance.area * actual.prod() / stated.prod()))
    return instance


def box_around(points: np.ndarray) -> tuple[float, float, float, float]:
    """The least upright box that holds (n, 2) points."""
    left, top = points.min(0).tolist()
    right, bottom = points.max(0).tolist()
    return left, top, right - left, bottom - top


def _first_frames_header(source: str) -> Iterator[Header]:
    """Runs in the guard's child. A video's rotation comes only with a decoded frame."""
    from chainsdask.io.video.ffmpeg import opened
    from chainsdask.io.video.pictures import quarter_turns

    with opened(source, Repairs()) as stream:
        picture = next(stream.container.decode(stream))
    yield Header(Size(picture.width, picture.height), _ORIENTATION_OF_TURNS[quarter_turns(picture) % 4])
