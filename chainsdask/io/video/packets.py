"""A video's packets, and the places among them at which the container is damaged."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import av
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.io.frame_index import Repairs
from chainsdask.io.video import avi, chunks, mp4
from chainsdask.io.video.ffmpeg import LogLine, demuxed, listening, opened
from chainsdask.io.video.transport import transport_breaks

_FIELDS = [("pts", "f8"), ("dts", "f8"), ("position", "i8"), ("size", "i4")]
_FLAGS = [("is_keyframe", "?"), ("is_hidden", "?"), ("is_corrupt", "?")]
# FFmpeg reads ahead as it opens a file, and complains then. These options keep it from doing so.
_NO_READING_AHEAD = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# Seconds. A first frame may be stamped this late for the sake of sound or of B-frames.
_LATEST_START = 0.1
_MOST_NUT_HEADER_BYTES = 1024
_UNSTATED_AVI_LENGTH = 1 << 30
# An AVI's index is believed if it lists more than this share of the packets that were read in order.
_LEAST_INDEXED_SHARE = 0.9
_CHAINS = {"mxf": chunks.mxf_break, "ogg": chunks.ogg_break}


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
    is_only_stream: bool
    stated_seconds: float
    """How long the header says that it lasts, or 0."""
    repairs: Repairs
    clean_breaks: Sequence[int] = ()
    """Those breaks that cannot have reached the packet before."""

    def with_breaks(self, ordinals: Iterable[int]) -> "Listing":
        return dataclasses.replace(self, breaks=sorted({*self.breaks, *map(int, ordinals)}))

    def ordinals_at(self, positions: Sequence[int]) -> list[int]:
        """For each of these bytes of the file, the first packet from there on."""
        return np.searchsorted(self.packets.position, positions).tolist()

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
        if not (patches := avi.start_code_patches(path)):
            raise
        listing = _listed(path, Repairs(patches))
    if not len(listing.packets):
        raise UnreadableError("no frame of it can be decoded")
    if listing.container == "avi":
        return _checked_avi(path, listing)
    if listing.container == "mov":
        clean_breaks = listing.ordinals_at(survey.clean_breaks)
        return dataclasses.replace(listing, clean_breaks=clean_breaks).with_breaks(listing.ordinals_at(survey.breaks))
    return listing.with_breaks(_silent_breaks(path, listing))


def _silent_breaks(path: str, listing: Listing) -> list[int]:
    """Those that FFmpeg passes with no complaint."""
    packets = listing.packets
    ends = packets.position + packets["size"]
    if listing.container == "mpegts":
        return transport_breaks(path, packets)
    if listing.container == "flv" and (broken_at := chunks.flv_break(path, packets.position.tolist())) is not None:
        return listing.ordinals_at([broken_at])
    if listing.container in _CHAINS and (broken_at := _CHAINS[listing.container](path)) is not None:
        return listing.ordinals_at([broken_at])
    if listing.container == "mxf" and len(packets) < round(listing.stated_seconds / listing.tick):
        return [len(packets)]
    if listing.container == "yuv4mpegpipe" and ends[-1] < os.path.getsize(path):
        return [len(packets)]
    if listing.container == "nut" and listing.is_only_stream:
        return (1 + np.flatnonzero(packets.position[1:] - ends[:-1] > _MOST_NUT_HEADER_BYTES)).tolist()
    return []


def _listed(path: str, repairs: Repairs, **options: str) -> Listing:
    """The packets, with the breaks that FFmpeg complains of or flags."""
    with listening() as lines, opened(path, repairs, **options) as stream:
        form = stream.container.format
        is_bare = bool(form.flags & av.format.Flags.no_timestamps.value) or form.name == "jpeg_pipe"
        # A bare stream has no demuxer to complain, and shares its name with its decoder.
        has_complained = functools.partial(_has_complained, lines, "none" if is_bare else form.name)
        complained_at_opening = has_complained()
        packets, breaks = _read_packets(stream, has_complained)
        listing = Listing(
            packets=packets,
            breaks=breaks,
            container=form.name.split(",")[0],
            codec=stream.codec_context.name,
            tick=float(stream.time_base),
            is_bare=is_bare,
            is_only_stream=len(stream.container.streams) == 1,
            stated_seconds=_stated(stream),
            repairs=repairs,
        )
    if complained_at_opening and listing.container not in ("mov", "mpegts") and len(packets):
        early_breaks = _first_breaks(listing) if options else _listed(path, repairs, **_NO_READING_AHEAD).breaks
        listing = listing.with_breaks(early_breaks)
    if listing.container in ("mpegts", "mpeg"):
        return _with_mpeg_breaks(listing)
    return listing.with_breaks(np.flatnonzero(packets.is_corrupt) + 1)


def _read_packets(stream: Any, has_complained: Callable[[], bool]) -> tuple[np.recarray, list[int]]:
    rows: list[tuple[Any, ...]] = []
    breaks = set()
    try:
        for packet in demuxed(stream):
            if has_complained():
                breaks.add(len(rows))
            position = -1 if packet.pos is None else packet.pos
            flags = (packet.is_keyframe, packet.is_discard, packet.is_corrupt)
            rows.append((packet.pts, packet.dts, position, packet.size, *flags))
    except av.FFmpegError:
        breaks.add(len(rows))
    if has_complained():
        breaks.add(len(rows))
    return np.array(rows, _FIELDS + _FLAGS).view(np.recarray), sorted(breaks)


def _first_breaks(listing: Listing) -> list[int]:
    """What a complaint means that came when FFmpeg had read only the header and the first packet."""
    packets = listing.packets
    if not packets.is_keyframe[0] or packets.pts[0] * listing.tick > _LATEST_START:
        return [0]
    # The headers of other containers often have harmless faults.
    return [1] if listing.container in ("flv", "nut", "asf") else []


def _with_mpeg_breaks(listing: Listing) -> Listing:
    """Their parsers may pass a packet's flag to the one before it."""
    packets = listing.packets.copy()
    # Where recordings were joined end to end, the count of packets starts again with the clock, and nothing is lost.
    for joint in 1 + np.flatnonzero((np.diff(packets.dts) < 0) & packets.is_keyframe[1:]):
        packets.is_corrupt[max(joint - 2, 0) : joint] = False
    corrupt = np.flatnonzero(packets.is_corrupt)
    breaks = np.minimum([*corrupt + 1, *corrupt + 2], len(packets))
    return dataclasses.replace(listing, packets=packets).with_breaks(breaks)


def _has_complained(lines: list[tuple[int, str, str]], demuxer: str) -> bool:
    """Whether the demuxer has logged an error since this was last asked."""
    if not lines:
        return False
    heard = [LogLine(*line) for line in lines]
    lines.clear()
    # Of an element that runs past the end of the file, only the reader under Matroska's demuxer speaks.
    if demuxer.startswith("matroska") and any(line.text.startswith("Truncating packet") for line in heard):
        return True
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
    broken_at = avi.avi_break(path)
    if broken_at is None:  # The camera dropped frames, or the header miscounts them.
        return listing
    by_index = _listed(path, Repairs(listing.repairs.patches, follow_avi_index=True))
    found = by_index.packets
    # An index that misses what was read in order, or that puts it elsewhere, is damaged itself.
    is_complete = len(found) and found.dts[-1] + 1 == slots and not by_index.breaks
    if is_complete and np.isin(packets.position, found.position).mean() > _LEAST_INDEXED_SHARE:
        return by_index
    # A recorder that was stopped before it could write its header and index has lost nothing.
    is_whole = broken_at == os.path.getsize(path) and not 0 < slots < _UNSTATED_AVI_LENGTH
    return listing if is_whole else listing.with_breaks(listing.ordinals_at([broken_at]))
