"""What is learned of a source once, so that any of its frames can then be read by number."""

import dataclasses

import numpy as np

from chainsdask.core.storable import Record

NONE = -1
"""In place of a frame's packet or a packet's frame, where there is none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Repairs(Record):
    """How to open a damaged container so that FFmpeg reads past the damage."""

    patches: tuple[tuple[int, bytes], ...] = ()
    """Places in the file, each with the bytes that FFmpeg is to find there. The file itself is never changed."""
    follow_avi_index: bool = False
    """Whether to find an AVI's chunks by its index, and not one after another."""


@dataclasses.dataclass(frozen=True, eq=False)
class PacketTable(Record):
    """A video's packets. Each is known by its ordinal, which is its position in the order of decoding."""

    packet_of_frame: np.ndarray
    """(frames,) ordinals, NONE for a lost frame. It ends where the frames' numbers cannot be known."""
    sizes: np.ndarray
    """(packets,) bytes."""
    damaged: np.ndarray
    """The rising ordinals of the packets that are, or may be, damaged."""
    keyframes: np.ndarray
    """(keyframes,) the rising ordinals at which decoding can start. The first is always 0."""
    keyframe_positions: np.ndarray
    """(keyframes,) bytes into the file."""
    keyframe_stamps: np.ndarray
    """(keyframes,) timestamps to seek to, NaN where there is none."""
    repairs: Repairs


@dataclasses.dataclass(frozen=True, eq=False)
class FrameIndex(Record):
    """What `read_frames` needs to know of a source."""

    count: int = 1
    seekable: bool = True
    """Whether a late frame is reached without reading all that comes before it."""
    fault: str = ""
    """What is wrong with the source as a whole, if anything."""
    rate: float | None = None
    """Frames a second, on average. None if the frames have no times."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height, in the upright frame."""
    times: np.ndarray | None = None
    """(count,) seconds from frame 0."""
    white: float | None = None
    """For a recording of more than 8 bits, the value that becomes 255 in every frame."""
    packets: PacketTable | None = None
    """For a video."""


STILL = FrameIndex()


def mean_rate(times: np.ndarray | None) -> float | None:
    """(frames - 1) / (last time - first time), from (frames,) seconds."""
    if times is None or len(times) < 2 or times[-1] <= times[0]:
        return None
    return float((len(times) - 1) / (times[-1] - times[0]))
