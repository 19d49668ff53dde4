"""Decoding frames by number, and never one that was patched.

A frame is sound if every packet from its keyframe to its own decodes cleanly. That depends on the file alone, so a
frame is given or lost alike however a video is split into batches.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chainsdask.io.frame_index import NONE, PacketTable
from chainsdask.io.video.cursor import Cursor
from chainsdask.io.video.ffmpeg import decode, drain, is_predicted
from chainsdask.io.video.payloads import BLANK

# An MPEG-4 packet this small says only that the last frame stays, and gives no frame.
_REPEAT_BYTES = 8
# No coded picture starts with so many zeros.
_BLANKED_START_BYTES = 4


class _FalseKeyframeError(Exception):
    """The packet that the container calls a keyframe needs earlier ones."""


class _Frames:
    """A packet table, looked up by packet."""

    def __init__(self, table: PacketTable) -> None:
        self.table = table
        self.damaged = set(table.damaged.tolist())
        found = np.flatnonzero(table.packet_of_frame != NONE)
        self.number_of_packet = np.full(len(table.sizes), NONE)
        self.number_of_packet[table.packet_of_frame[found]] = found
        # If a keyframe has no number, the frames that lead it are not known. The first ones may be hidden, and serve.
        is_early = table.keyframes <= table.packet_of_frame[found].min(initial=len(table.sizes))
        self.keyframes = table.keyframes[is_early | (self.number_of_packet[table.keyframes] != NONE)]

    def keyframe_before(self, ordinal: int) -> int:
        """The ordinal of the last keyframe at or before a packet."""
        return int(self.keyframes[self.keyframes.searchsorted(ordinal, "right") - 1])

    def is_leading(self, ordinal: int) -> bool:
        """Whether a packet's frame is shown before the keyframe that it follows, and so needs the one before that."""
        keyframe = self.keyframe_before(ordinal)
        return bool(keyframe > 0 and 0 <= self.number_of_packet[ordinal] < self.number_of_packet[keyframe])

    def keyframe_for(self, number: int) -> int:
        """The ordinal of the last keyframe that a frame can be decoded from."""
        ordinal = self.table.packet_of_frame[number]
        keyframe = self.keyframe_before(ordinal)
        return self.keyframe_before(keyframe - 1) if self.is_leading(ordinal) else keyframe


def sound_frames(path: str, table: PacketTable, numbers: Sequence[int]) -> Iterator[tuple[int, Any]]:
    """FFmpeg's frames for those of the rising `numbers` that are sound."""
    frames = _Frames(table)
    known = table.packet_of_frame
    wanted = collections.deque(number for number in numbers if number < len(known) and known[number] != NONE)
    if not wanted:
        return
    with Cursor(path, table) as cursor:
        while wanted:
            keyframe = frames.keyframe_for(wanted[0])
            cursor.go_to(keyframe)
            try:
                for number, frame in _Stretch(cursor, frames):
                    while wanted and wanted[0] <= number:
                        if wanted.popleft() == number:
                            yield number, frame
                    if not wanted:
                        return
                    if frames.keyframe_for(wanted[0]) > cursor.ordinal:  # A seek is quicker.
                        break
                else:
                    cursor.forget_damage()
            except _FalseKeyframeError:
                frames.keyframes = frames.keyframes[frames.keyframes != keyframe]
                continue
            while wanted and frames.keyframe_for(wanted[0]) <= keyframe:
                wanted.popleft()


class _Stretch:
    """The sound frames, with their numbers, from the keyframe at a cursor up to damage or the end."""

    def __init__(self, cursor: Cursor, frames: _Frames) -> None:
        self._cursor = cursor
        self._frames = frames
        self._start = cursor.ordinal
        self._damage = len(frames.table.sizes)
        """The ordinal of the first packet that is known to be damaged."""
        self._awaited: dict[int, int] = {}
        """The number of each packet's frame, while it is in the decoder."""
        self._held: collections.deque[Any] = collections.deque()
        """Frames that are out of the decoder, while one that they may be patched from is still in it."""
        self._has_shown = False

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        cursor = self._cursor
        previous = None
        is_skipping = False
        while cursor.ordinal < self._damage:
            ordinal = cursor.ordinal
            is_numbered = self._frames.number_of_packet[ordinal] != NONE
            if self._start and is_numbered and (is_skipping or not self._has_shown):
                is_first_group = self._frames.keyframe_before(ordinal) == self._frames.keyframe_before(self._start)
                is_skipping = is_first_group and self._frames.is_leading(ordinal)
            packet = cursor.take()
            is_known_to_lead = is_skipping and is_numbered
            if packet is None or (ordinal in self._frames.damaged and not is_known_to_lead):
                self._damage = ordinal
            elif previous and _is_blanked_across(previous, packet, cursor.stream.codec_context.name):
                self._damage = ordinal - 1
            elif not is_skipping:
                self._feed(packet, ordinal, previous)
                # Damage to a packet's end may show only in the next one, so that must be decoded first.
                yield from self._released(min(*self._awaited, ordinal, self._damage))
            previous = packet
        self._receive(drain(cursor.stream))
        if self._start and self._start in self._awaited and self._damage > self._start:
            raise _FalseKeyframeError
        self._note_missing(list(self._awaited))
        yield from self._released(self._damage)

    def _feed(self, packet: Any, ordinal: int, previous: Any) -> None:
        number = int(self._frames.number_of_packet[ordinal])
        if number != NONE:
            self._awaited[ordinal] = number
        decoding = decode(self._cursor.stream, packet, ordinal)
        # A recording that starts between keyframes opens with packets that need what came before it.
        is_prelude = number == NONE and not self._has_shown and not packet.is_discard
        if decoding.failed and not is_prelude:
            began_earlier = previous and not self._frames.is_leading(ordinal) and _may_run_on(previous, packet)
            self._damage = min(self._damage, ordinal - 1 if began_earlier else ordinal)
        self._receive(decoding.frames)

    def _receive(self, frames: list[Any]) -> None:
        for frame in frames:
            if frame.pts not in self._awaited:
                continue
            is_checkable = self._start and self._frames.number_of_packet[self._start] != NONE
            if not self._has_shown and is_checkable and (frame.pts != self._start or is_predicted(frame)):
                raise _FalseKeyframeError
            self._has_shown = True
            number = self._awaited.pop(frame.pts)
            self._note_missing([ordinal for ordinal, awaited in self._awaited.items() if awaited < number])
            if frame.is_corrupt:
                self._damage = min(self._damage, frame.pts)
            self._held.append(frame)

    def _note_missing(self, ordinals: list[int]) -> None:
        for ordinal in ordinals:
            del self._awaited[ordinal]
            # VP8 has packets that are only for reference.
            is_vp8 = self._cursor.stream.codec_context.name == "vp8"
            if not is_vp8 and self._frames.table.sizes[ordinal] > _REPEAT_BYTES:
                self._damage = min(self._damage, ordinal)

    def _released(self, first_unsure: int) -> Iterator[tuple[int, Any]]:
        """The held frames from packets before `first_unsure`, in order."""
        while self._held and (self._held[0].pts < first_unsure or self._held[0].pts >= self._damage):
            frame = self._held.popleft()
            if frame.pts < self._damage:
                yield int(self._frames.number_of_packet[frame.pts]), frame


def _is_blanked_across(previous: Any, packet: Any, codec: str) -> bool:
    """Zeros that end a slice could be padding, but for the next packet's start."""
    return codec in ("h264", "hevc") and memoryview(packet)[: len(BLANK)] == BLANK and memoryview(previous)[-1] == 0


def _may_run_on(previous: Any, damaged: Any) -> bool:
    """Whether a packet's damage may have begun in the one before. Blanked bytes show just where they begin."""
    is_blanked = memoryview(damaged)[:_BLANKED_START_BYTES] == bytes(_BLANKED_START_BYTES)
    return not is_blanked or memoryview(previous)[-1] == 0
