"""Reaching a frame of a healthy video quickly, for a person to look at.

The frames before it must be decoded from the last keyframe. Here that takes every core, and leaves out the frames that
no other depends on. Damage is then harder to notice, so results and labels never come from these pixels.
"""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from chainsdask.io.frame_index import NONE, FrameIndex, PacketTable, Repairs
from chainsdask.io.video.cursor import Cursor
from chainsdask.io.video.ffmpeg import drain, is_predicted
from chainsdask.io.video.pictures import quarter_turns

# Each thread holds a frame back, so more than this delay the first one for little gain.
_MOST_THREADS = 8


def skim_video(path: str, index: FrameIndex, numbers: range) -> Iterator[np.ndarray]:
    """Upright RGB frames from the start of `numbers`. At anything unusual it stops, and leaves the rest to be read."""
    table = index.packets
    if table is None or len(table.damaged) or index.white is not None or not _is_whole(table.repairs):
        return
    ordinals = table.packet_of_frame[numbers.start : numbers.stop].tolist()
    if not ordinals or NONE in ordinals:
        return
    keyframe = int(table.keyframes[table.keyframes.searchsorted(ordinals[0], "right") - 1])
    if keyframe in ordinals[1:]:  # The first frame is shown before its keyframe, and needs the one before that.
        return
    wanted = set(ordinals)
    awaited = iter(ordinals)
    for position, frame in enumerate(_decoded(path, table, keyframe, wanted)):
        is_false_start = position == 0 and (frame.pts != keyframe or is_predicted(frame))
        if is_false_start or frame.is_corrupt:
            return
        if frame.pts in wanted:
            if frame.pts != next(awaited, None):
                return
            yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), quarter_turns(frame)))
            if frame.pts == ordinals[-1]:
                return


def _is_whole(repairs: Repairs) -> bool:
    return not repairs.patches and not repairs.follow_avi_index


def _decoded(path: str, table: PacketTable, keyframe: int, wanted: set[int]) -> Iterator[Any]:
    """Each frame's `pts` is its packet's ordinal."""
    with Cursor(path, table) as cursor:
        codec = cursor.stream.codec_context
        if codec.name not in ("h264", "hevc"):
            return
        codec.thread_type = "AUTO"
        codec.thread_count = min(os.cpu_count() or 1, _MOST_THREADS)
        cursor.go_to(keyframe)
        codec = cursor.stream.codec_context  # A seek that misses opens the file again.
        while packet := cursor.take():
            packet.pts = cursor.ordinal - 1
            packet.dts = None
            # In HEVC, a frame that is marked as no reference may still be one for a finer layer.
            codec.skip_frame = "NONREF" if codec.name == "h264" and packet.pts not in wanted else "DEFAULT"
            yield from codec.decode(packet)
        yield from drain(cursor.stream)
