"""Sources whose frames are images: a still, a TIFF stack, an animation, or a folder."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.sequences import evenly
from chainsdask.io.animations import Animation, may_be_animated
from chainsdask.io.brightness import SAMPLED_FRAMES, as_rgb, white_of
from chainsdask.io.frame_index import STILL, FrameIndex, mean_rate
from chainsdask.io.images import read_still
from chainsdask.io.paths import images_in, is_tiff
from chainsdask.io.stacks import Stack

# Pillow's errors for a damaged frame, and ours.
_DAMAGE = (UnreadableError, OSError, EOFError, SyntaxError)


class _Images(Protocol):
    count: int

    def frame(self, number: int) -> np.ndarray:
        """Upright pixels at the file's depth."""


class _Still:
    count = 1

    def __init__(self, path: str) -> None:
        self._path = path

    def frame(self, number: int) -> np.ndarray:
        return read_still(self._path)


class _Folder:
    def __init__(self, path: str) -> None:
        self._members = images_in(Path(path))
        self.count = len(self._members)

    def frame(self, number: int) -> np.ndarray:
        with _opened(str(self._members[number])) as images:
            return images.frame(0)


def _opened(path: str) -> contextlib.AbstractContextManager[_Images]:
    if os.path.isdir(path):
        return contextlib.nullcontext(_Folder(path))
    if is_tiff(path) and os.path.isfile(path):
        return Stack(path)
    return Animation(path) if may_be_animated(path) else contextlib.nullcontext(_Still(path))


def index_images(path: str) -> FrameIndex:
    with _opened(path) as images:
        is_cut_short = isinstance(images, Stack) and images.is_cut_short
        if images.count == 1 and not is_cut_short:
            return STILL
        times = images.times() if isinstance(images, Stack | Animation) else None
        is_deep = images.is_deep() if isinstance(images, Stack) else True
        return FrameIndex(
            # With a count of 1, it would pass for a whole still.
            count=max(images.count, 2) if is_cut_short else images.count,
            seekable=not isinstance(images, Animation),
            fault="the stack is damaged or cut short: its last frames are lost" if is_cut_short else "",
            rate=mean_rate(times),
            times=times,
            white=white_of(_samples(images)) if is_deep else None,
        )


def _samples(images: _Images) -> Iterator[np.ndarray]:
    for number in evenly(range(images.count), SAMPLED_FRAMES):
        with contextlib.suppress(*_DAMAGE):  # It is listed when it is read.
            yield images.frame(number)


def read_images(path: str, white: float | None, numbers: Sequence[int]) -> Iterator[tuple[int, np.ndarray | str]]:
    """Each of the rising `numbers`, with its RGB pixels or the reason that it has none."""
    with _opened(path) as images:
        for number in numbers:
            if number >= images.count:
                yield number, "a still image has only frame 0" if images.count == 1 else f"it has {images.count} frames"
                continue
            try:
                yield number, as_rgb(images.frame(number), white)
            except _DAMAGE as error:
                yield number, str(error)
