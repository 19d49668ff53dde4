"""Moving about among a video's packets, always knowing which one comes next."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from chainsdask.io.frame_index import PacketTable
from chainsdask.io.video.ffmpeg import decode, drain, opened, readable_packets

# Reading through this many packets is about as quick as a seek, which reads a few for itself.
_NEAR_PACKETS = 32
# A seek that finds no known keyframe within this many packets has missed. More would suit sparser keyframes.
_MOST_SEARCHED = 2000


class Cursor(contextlib.ExitStack):
    """An open video. A seek is believed only once it reaches a keyframe that is in the table."""

    stream: Any
    ordinal: int
    """That of the next packet."""
    _packets: Iterator[Any]

    def __init__(self, path: str, table: PacketTable) -> None:
        super().__init__()
        self._path = path
        self._table = table
        self._reopen()

    def take(self) -> Any:
        """The next packet, or None if there is none or it is not the one that was indexed."""
        packet = next(self._packets, None)
        is_known = self.ordinal < len(self._table.sizes)
        if packet is None or not is_known or packet.size != self._table.sizes[self.ordinal]:
            self.ordinal = len(self._table.sizes)
            return None
        self.ordinal += 1
        return packet

    def go_to(self, target: int) -> None:
        """Stand before the keyframe that has this ordinal, with the decoder empty."""
        if self.ordinal:
            drain(self.stream)
        if target > 0:
            self._prime()
        if not 0 <= target - self.ordinal <= _NEAR_PACKETS:
            self._approach(target)
        while self.ordinal < target and self.take():
            pass

    def forget_damage(self) -> None:
        """MPEG-4's decoder adapts to what it takes for an encoder's quirks, so later frames need a new one."""
        if self.stream.codec_context.name == "mpeg4":
            self._reopen()

    def _approach(self, target: int) -> None:
        """Stand at or before the keyframe."""
        table = self._table
        keyframe = int(np.searchsorted(table.keyframes, target))
        has_moved = False
        step = 1
        while keyframe > 0 and np.isfinite(table.keyframe_stamps[keyframe]):
            has_moved = True
            if self._seek(table.keyframe_stamps[keyframe]) and self.ordinal <= target:
                return
            keyframe -= step  # Seeks overshoot in MPEG streams.
            step *= 2
        if has_moved or self.ordinal > target:
            self._reopen()
            if target > 0:
                self._prime()

    def _prime(self) -> None:
        """The first packet names the encoder, and FFmpeg decodes some old x264 files wrongly unless it knows."""
        if self.ordinal == 0 and self.stream.codec_context.name == "h264" and (packet := self.take()):
            decode(self.stream, packet, 0)
            drain(self.stream)

    def _seek(self, stamp: float) -> bool:
        table = self._table
        try:
            self.stream.container.seek(int(stamp), stream=self.stream)
        except av.FFmpegError:
            return False
        packets = readable_packets(self.stream)
        for packet in itertools.islice(packets, _MOST_SEARCHED):
            if not packet.is_keyframe or packet.pos is None:
                continue
            matches = table.keyframes[(table.keyframe_positions == packet.pos) & (table.keyframe_stamps == packet.pts)]
            if len(matches) == 1 and table.sizes[matches[0]] == packet.size:
                self.ordinal = int(matches[0])
                self._packets = itertools.chain([packet], packets)
                return True
        return False

    def _reopen(self) -> None:
        self.close()
        self.stream = self.enter_context(opened(self._path, self._table.repairs))
        self._packets = readable_packets(self.stream)
        self.ordinal = 0
