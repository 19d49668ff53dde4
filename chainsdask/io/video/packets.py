"""A video's packets, and the places among them at which the container is damaged."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from typing import Any

import av
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.io.frame_index import Repairs
from chainsdask.io.video import chunks, mp4
from chainsdask.io.video.ffmpeg import LogLine, demuxed, listening, opened, readable_packets

_FIELDS = [("pts", "f8"), ("dts", "f8"), ("position", "i8"), ("size", "i4")]
_FLAGS = [("is_keyframe", "?"), ("is_hidden", "?"), ("is_corrupt", "?")]
# FFmpeg reads ahead as it opens a file, and complains then. These options keep it from doing so.
_NO_READING_AHEAD = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# Seconds. A first frame may be stamped this late for the sake of sound or of B-frames.
_LATEST_START = 0.1
_MOST_NUT_HEADER_BYTES = 1024
# Each costs a small read. A video with more gaps than this has a variable rate.
_MOST_CHECKED_GAPS = 1000
_UNSTATED_AVI_LENGTH = 1 << 30
_CHAINS = {"mxf": chunks.mxf_break, "ogg": chunks.ogg_break, "flv": chunks.flv_break}


@dataclasses.dataclass(frozen=True)
class Listing:
    """A stream's packets, in the order of decoding."""

    packets: np.recarray
    """`pts` and `dts` (NaN if absent), `position`, `size`, `is_keyframe`, `is_corrupt`, and `is_hidden` by edits."""
    breaks: list[int]
    """The rising ordinals before which packets may be lost. The number of packets stands for the end."""
    container: str
    codec: str
    tick: float
    """Seconds a timestamp."""
    is_bare: bool
    """Whether it is a stream with no container, and so with no timestamps but those that FFmpeg makes up."""
    stated_seconds: float
    """How long the header says that it lasts, or 0."""
    repairs: Repairs
    clean_breaks: Sequence[int] = ()
    """Those breaks that cannot have reached the packet before."""

    def with_breaks(self, ordinals: Any) -> "Listing":
        return dataclasses.replace(self, breaks=sorted({*self.breaks, *map(int, ordinals)}))

    def suspects(self) -> np.ndarray:
        """The ordinals of the packets that damage may have reached: it seldom starts just where a packet does."""
        before_breaks = [ordinal - 1 for ordinal in self.breaks if ordinal > 0 and ordinal not in self.clean_breaks]
        # What follows a break needs what was lost, unless it is a keyframe.
        after_breaks = [ordinal for ordinal in self.breaks if ordinal < len(self.packets)]
        orphans = [ordinal for ordinal in after_breaks if not self.packets.is_keyframe[ordinal]]
        return np.union1d(before_breaks + orphans, np.flatnonzero(self.packets.is_corrupt)).astype(int)


def list_packets(path: str) -> Listing:
    survey = mp4.survey_fragments(path)
    try:
        listing = _listed(path, Repairs(survey.patches))
    except UnreadableError:
        if not (patches := chunks.avi_start_patches(path)):
            raise
        listing = _listed(path, Repairs(patches))
    if not len(listing.packets):
        raise UnreadableError("no frame of it can be decoded")
    if listing.container == "avi":
        return _checked_avi(path, listing)
    if listing.container == "mpegts":
        return _checked_transport_stream(path, listing)
    positions = listing.packets.position
    if listing.container in _CHAINS and (broken_at := _CHAINS[listing.container](path)) is not None:
        return listing.with_breaks([np.searchsorted(positions, broken_at)])
    if listing.container == "mxf" and len(positions) < round(listing.stated_seconds / listing.tick):
        return listing.with_breaks([len(positions)])
    if listing.container == "yuv4mpegpipe" and positions[-1] + listing.packets["size"][-1] < os.path.getsize(path):
        return listing.with_breaks([len(positions)])
    listing = dataclasses.replace(listing, clean_breaks=np.searchsorted(positions, survey.clean_breaks).tolist())
    return listing.with_breaks(np.searchsorted(positions, survey.breaks))


def _listed(path: str, repairs: Repairs, **options: str) -> Listing:
    rows: list[tuple[Any, ...]] = []
    breaks = set()
    with listening() as lines, opened(path, repairs, **options) as stream:
        name = stream.container.format.name
        container = name.split(",")[0]
        is_bare = bool(stream.container.format.flags & av.format.Flags.no_timestamps.value) or container == "jpeg_pipe"
        if is_bare:  # It has no demuxer to complain, and shares its name with its decoder.
            name = "none"
        complained_at_opening = _complained(lines, name)
        try:
            for packet in demuxed(stream):
                if lines and _complained(lines, name):
                    breaks.add(len(rows))
                flags = (packet.is_keyframe, packet.is_discard, packet.is_corrupt)
                rows.append((packet.pts, packet.dts, -1 if packet.pos is None else packet.pos, packet.size, *flags))
        except av.FFmpegError:
            breaks.add(len(rows))
        if _complained(lines, name):
            breaks.add(len(rows))
        packets = np.array(rows, _FIELDS + _FLAGS).view(np.recarray)
        tick = float(stream.time_base)
        listing = Listing(
            packets, sorted(breaks), container, stream.codec_context.name, tick, is_bare, _stated(stream), repairs
        )
        is_alone = len(stream.container.streams) == 1
    if container == "nut" and is_alone:  # FFmpeg skips to the next sync point with no complaint.
        unread = packets.position[1:] - packets.position[:-1] - packets["size"][:-1]
        listing = listing.with_breaks(1 + np.flatnonzero(unread > _MOST_NUT_HEADER_BYTES))
    if complained_at_opening and container not in ("mov", "mpegts") and len(packets):
        if not options:
            return listing.with_breaks(_listed(path, repairs, **_NO_READING_AHEAD).breaks)
        if not packets.is_keyframe[0] or packets.pts[0] * tick > _LATEST_START:
            listing = listing.with_breaks([0])
        elif container in ("flv", "nut", "asf"):  # In the others, it was of the header, which often has faults.
            listing = listing.with_breaks([1])
    if container in ("mpegts", "mpeg"):
        return _with_mpeg_breaks(listing)
    return listing.with_breaks(np.flatnonzero(packets.is_corrupt) + 1)


def _with_mpeg_breaks(listing: Listing) -> Listing:
    """Their parsers may pass a packet's flag to the one before it."""
    packets = listing.packets.copy()
    # Where recordings were joined end to end, the count of packets starts again with the clock, and nothing is lost.
    for joint in 1 + np.flatnonzero((np.diff(packets.dts) < 0) & packets.is_keyframe[1:]):
        packets.is_corrupt[max(joint - 2, 0) : joint] = False
    corrupt = np.flatnonzero(packets.is_corrupt)
    breaks = np.minimum([*corrupt + 1, *corrupt + 2], len(packets))
    return dataclasses.replace(listing, packets=packets).with_breaks(breaks)


def _complained(lines: list[tuple[int, str, str]], demuxer: str) -> bool:
    """Whether the demuxer has logged an error since this was last asked."""
    heard = [LogLine(*line) for line in lines]
    lines.clear()
    return any(line.origin == demuxer and line.level <= av.logging.ERROR for line in heard)


def _stated(stream: Any) -> float:
    container = stream.container
    if container.format.name == "avi":  # FFmpeg shortens its duration to suit a file that is cut short.
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1:
        return (container.duration - (container.start_time or 0)) / av.time_base
    return 0.0


def _checked_avi(path: str, listing: Listing) -> Listing:
    packets = listing.packets
    slots = round(listing.stated_seconds / listing.tick)
    if len(packets) == slots and not listing.breaks:
        return listing
    broken_at = chunks.avi_break(path)
    if broken_at is None:  # The camera dropped frames, or the header miscounts them.
        return listing
    by_index = _listed(path, Repairs(listing.repairs.patches, follow_avi_index=True))
    found = by_index.packets
    # An index that misses what was read in order, or that puts it elsewhere, is damaged itself.
    is_complete = len(found) and found.dts[-1] + 1 == slots and not by_index.breaks
    if is_complete and np.isin(packets.position, found.position).mean() > 0.9:
        return by_index
    # A recorder that was stopped before it could write its header and index has lost nothing.
    is_whole = broken_at == os.path.getsize(path) and not 0 < slots < _UNSTATED_AVI_LENGTH
    return listing if is_whole else listing.with_breaks([np.searchsorted(packets.position, broken_at)])


def _checked_transport_stream(path: str, listing: Listing) -> Listing:
    """A stream may start and stop anywhere, so damage at its ends shows only as bytes that are not its packets."""
    packets = listing.packets
    first = max(int(packets.position[0]), 0)
    first_keyframe = int(packets.position[packets.is_keyframe.argmax()])
    last = max(int(packets.position.max()), 0)
    size = os.path.getsize(path)
    breaks = []
    if not chunks.is_transport_stream_whole(path, first, 0, first):
        breaks.append(0)
    if not chunks.is_transport_stream_whole(path, first, first, first_keyframe):
        breaks.append(1)
    with opened(path, listing.repairs, fflags="noparse+nofillin") as stream:  # A parser drops the first packet's flag.
        if any(packet.is_corrupt for packet in itertools.islice(readable_packets(stream), 1)):
            breaks.append(1)
    is_cut = all((size - last) % packet_bytes for packet_bytes in chunks.TS_PACKET_BYTES)
    if is_cut or not chunks.is_transport_stream_whole(path, last, last, size):
        breaks.append(len(packets))
    return listing.with_breaks(breaks + _swallowed_frames(path, packets))


def _swallowed_frames(path: str, packets: np.recarray) -> list[int]:
    """Where a packet lasts long, its bytes show whether FFmpeg has skipped a frame whose header is broken."""
    positions = packets.position
    durations = np.diff(packets.dts)
    ordinals = np.flatnonzero(durations > 1.5 * np.nanmin(durations[durations > 0], initial=np.inf))
    spans = [(ordinal, *positions[ordinal : ordinal + 2]) for ordinal in ordinals[:_MOST_CHECKED_GAPS].tolist()]
    # Some cameras send every frame in several pieces.
    if not spans or all(chunks.transport_stream_starts(path, *pair) > 1 for pair in (positions[:2], positions[-2:])):
        return []
    return [
        ordinal + 1
        for ordinal, first, end in spans
        if 0 <= first < end and chunks.transport_stream_starts(path, first, end) != 1
    ]
