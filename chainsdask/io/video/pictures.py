"""FFmpeg's frames as upright pictures."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import av
import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.core.sequences import evenly
from chainsdask.io.brightness import SAMPLED_FRAMES, as_rgb, white_of
from chainsdask.io.frame_index import FrameIndex, PacketTable
from chainsdask.io.video.decoding import sound_frames
from chainsdask.io.video.ffmpeg import PYAV_VERSION

_FULL_WHITE = 2**16 - 1
_LUMA_FIRST = {"gray", *(f"{kind}{chroma}p" for kind in ("yuv", "yuvj") for chroma in (420, 422, 444))}
_NO_COLOUR = 128
# From version 17, PyAV converts on every core unless it is told not to. Before that, it has no such option.
_ONE_THREAD = {"threads": 1} if PYAV_VERSION >= 17 else {}


def read_video(path: str, index: FrameIndex, numbers: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The upright frames that have the rising `numbers`, leaving out any that are lost or damaged.

    They are RGB, or (height, width) if they are plainly grey.
    """
    if index.packets is None:
        raise UnreadableError("its frames have not been counted")
    converter = av.video.reformatter.VideoReformatter()
    for number, frame in sound_frames(path, index.packets, numbers):
        if index.white is None or index.white == _FULL_WHITE:
            pixels = _byte_pixels(converter, frame)
        else:
            pixels = as_rgb(_deep_pixels(converter, frame), index.white)
        yield number, np.ascontiguousarray(np.rot90(pixels, quarter_turns(frame)))


def quarter_turns(frame: Any) -> int:
    return round(frame.rotation / 90)


def is_deep(frame: Any) -> bool:
    return any(component.bits > 8 for component in frame.format.components) and "bayer" not in frame.format.name


def white_of_video(path: str, table: PacketTable) -> float | None:
    """Out of 16 bits, from keyframes throughout a deep video."""
    numbers = np.flatnonzero(np.isin(table.packet_of_frame, table.keyframes)).tolist()
    if len(numbers) < SAMPLED_FRAMES:
        numbers = list(range(len(table.packet_of_frame)))
    converter = av.video.reformatter.VideoReformatter()
    frames = sound_frames(path, table, evenly(numbers, SAMPLED_FRAMES))
    return white_of(_deep_pixels(converter, frame) for _, frame in frames)


def _byte_pixels(converter: Any, frame: Any) -> np.ndarray:
    """(height, width, 3) or (height, width) uint8."""
    # FFmpeg fills planes 16 columns at a time, and leaves a short remainder unwritten.
    if frame.width % 16:
        return converter.reformat(frame, format="rgb24", **_ONE_THREAD).to_ndarray()
    if frame.format.name in _LUMA_FIRST:
        luma, *chroma = (_plane_pixels(plane, np.uint8) for plane in frame.planes)
        # Most lab cameras see no colour, and converting takes longer than decoding.
        if all(plane[0, 0] == _NO_COLOUR and plane.min() == plane.max() for plane in chroma):
            return cv2.LUT(luma, _grey_levels(frame.format.name, frame.color_range, frame.colorspace))
    return _interleaved(converter.reformat(frame, format="gbrp", **_ONE_THREAD), np.uint8)


@functools.cache
def _grey_levels(pixel_format: str, color_range: int, colorspace: int) -> np.ndarray:
    """(256,) what FFmpeg makes of each luma with no colour, so that a frame's pixels are the same either way."""
    ramp = av.VideoFrame(256, 16, pixel_format)
    ramp.color_range, ramp.colorspace = color_range, colorspace
    for number, plane in enumerate(ramp.planes):
        _plane_pixels(plane, np.uint8)[:] = _NO_COLOUR if number else np.arange(256)
    return _plane_pixels(ramp.reformat(format="gbrp", **_ONE_THREAD).planes[0], np.uint8)[0].copy()


def _deep_pixels(converter: Any, frame: Any) -> np.ndarray:
    """(height, width) or (height, width, 3) uint16, with the format's own white at 65535."""
    if frame.format.name.startswith("gray"):
        return converter.reformat(frame, format="gray16le", **_ONE_THREAD).to_ndarray()
    return _interleaved(converter.reformat(frame, format="gbrp16le", **_ONE_THREAD), np.uint16)


def _interleaved(frame: Any, kind: type) -> np.ndarray:
    """RGB from planes. From video with full colour resolution, FFmpeg makes planes twice as fast as it does RGB."""
    green, blue, red = (_plane_pixels(plane, kind) for plane in frame.planes)
    return cv2.merge([red, green, blue])


def _plane_pixels(plane: Any, kind: type) -> np.ndarray:
    return np.ndarray((plane.height, plane.width), kind, plane, strides=(plane.line_size, np.dtype(kind).itemsize))
