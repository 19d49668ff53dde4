"""Damage to an MPEG transport stream that FFmpeg does not flag.

The stream is made of small cells of one size (its standard calls them packets), each opening with a mark.
"""

import itertools
import math
import os
from typing import NamedTuple

import numpy as np

from chainsdask.io.frame_index import Repairs
from chainsdask.io.video.ffmpeg import opened, readable_packets


class _Cell(NamedTuple):
    size: int
    mark_at: int


# Camcorders' cells open with 4 bytes of time, which FFmpeg's positions may or may not pass over.
_CELLS = (_Cell(188, 0), _Cell(192, 0), _Cell(192, 4), _Cell(204, 0))
_MARK = 0x47
# The mark, the flag that a frame starts here, and the stream's number.
_HEADER_BYTES = 3
# About 8 MB, in whole cells of any size.
_MOST_CHECKED_BYTES = 54 * math.lcm(*(cell.size for cell in _CELLS))
# Each costs a small read. A video with more gaps than this has a variable rate.
_MOST_CHECKED_GAPS = 1000


def transport_breaks(path: str, packets: np.recarray) -> list[int]:
    """The ordinals before which packets may be lost."""
    return _breaks_at_start(path, packets) + _skipped_frames(path, packets) + _breaks_at_end(path, packets)


def _breaks_at_start(path: str, packets: np.recarray) -> list[int]:
    """A stream may start anywhere, so damage there shows only as bytes that are not cells."""
    first = max(int(packets.position[0]), 0)
    first_keyframe = int(packets.position[packets.is_keyframe.argmax()])
    if not _is_whole(path, first, 0, first):
        return [0]
    with opened(path, Repairs(), fflags="noparse+nofillin") as stream:  # A parser drops the first packet's flag.
        is_flagged = any(packet.is_corrupt for packet in itertools.islice(readable_packets(stream), 1))
    return [1] if is_flagged or not _is_whole(path, first, first, first_keyframe) else []


def _breaks_at_end(path: str, packets: np.recarray) -> list[int]:
    last = max(int(packets.position.max()), 0)
    return [] if _frame_starts(path, last, os.path.getsize(path)) else [len(packets)]


def _skipped_frames(path: str, packets: np.recarray) -> list[int]:
    """Where a packet lasts long, its bytes show whether FFmpeg has skipped a frame whose header is broken."""
    positions = packets.position
    durations = np.diff(packets.dts)
    shortest = durations[durations > 0].min(initial=np.inf)
    is_long = (durations > 1.5 * shortest) & (positions[:-1] >= 0) & (positions[1:] > positions[:-1])
    ordinals = np.flatnonzero(is_long)[:_MOST_CHECKED_GAPS].tolist()
    # Some cameras send every frame in several pieces.
    if not ordinals or all(_frame_starts(path, *pair) > 1 for pair in (positions[:2], positions[-2:])):
        return []
    return [ordinal + 1 for ordinal in ordinals if _frame_starts(path, *positions[ordinal : ordinal + 2]) != 1]


def _is_whole(path: str, cell_start: int, first: int, end: int) -> bool:
    """Whether the bytes from `first` to `end` are cells, in step with one at `cell_start`."""
    data = _read(path, first, end)
    if len(data) < _CELLS[0].size:
        return True
    marks = (data[(cell_start + cell.mark_at - first) % cell.size :: cell.size] for cell in _CELLS)
    return any(len(some) and (some == _MARK).all() for some in marks)


def _frame_starts(path: str, first: int, end: int) -> int:
    """How many frames start in these bytes, in the stream of the cell at `first`. 0 if they are not whole cells."""
    data = _read(path, first, end)
    for cell in _CELLS:
        if len(data) and len(data) % cell.size == 0 and (data[cell.mark_at :: cell.size] == _MARK).all():
            headers = data.reshape(-1, cell.size)[:, cell.mark_at : cell.mark_at + _HEADER_BYTES]
            return int((headers == headers[0]).all(axis=1).sum())
    return 0


def _read(path: str, first: int, end: int) -> np.ndarray:
    return np.fromfile(path, np.uint8, min(max(end - first, 0), _MOST_CHECKED_BYTES), offset=max(first, 0))
