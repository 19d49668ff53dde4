"""Indexing a video: choosing how its frames are to be numbered, and saying what is lost."""

import dataclasses

import numpy as np

from chainsdask.io.frame_index import NONE, FrameIndex, PacketTable, mean_rate
from chainsdask.io.video import stamps
from chainsdask.io.video.counting import counted
from chainsdask.io.video.cursor import Cursor
from chainsdask.io.video.packets import Listing, list_packets
from chainsdask.io.video.pictures import white_of_video
from chainsdask.io.video.stamps import Numbering
from chainsdask.io.video.times import frame_times
from chainsdask.io.video.trials import Opening, fails_near, try_opening

# Each costs the decoding of a keyframe's group. A video with more gaps than this drops frames by habit.
_MOST_TRIED_GAPS = 8
# A header that promises more frames than this for each one found is not believed.
_MOST_PROMISED_FOR_EACH_FOUND = 100


def index_video(path: str) -> FrameIndex:
    """Most videos are indexed from their packets, with only the first few decoded to check that the two agree."""
    listing = list_packets(path)
    opening = try_opening(path, listing)
    shown = _shown_packets(listing, opening)
    if not _has_true_stamps(listing, opening, shown):
        numbering = counted(path, listing, min(opening.ordinals), opening.is_first_damaged)
    else:
        if listing.container in ("mpegts", "nut", "asf"):
            listing = listing.with_breaks(_unflagged_breaks(path, listing, shown))
        numbering = stamps.mended(listing, shown) if listing.breaks else stamps.ranked(listing, shown)
    if opening.is_first_patched:
        numbering = dataclasses.replace(numbering, damaged=np.union1d(numbering.damaged, [min(opening.ordinals)]))
    table = _table(listing, numbering)
    times = frame_times(listing, numbering, opening)
    count = _count(listing, numbering, times, opening.stated_rate)
    return FrameIndex(
        count=count,
        seekable=not listing.is_bare and listing.container != "mpeg",
        fault=_fault(listing, numbering),
        rate=mean_rate(times),
        pixel_aspect=opening.pixel_aspect,
        times=times,
        white=white_of_video(path, table) if opening.is_deep else None,
        packets=table,
    )


def _shown_packets(listing: Listing, opening: Opening) -> np.ndarray:
    """The ordinals of the packets that are frames, or would be but for damage."""
    packets = listing.packets
    is_shown = ~packets.is_hidden
    if not opening.is_first_damaged and 0 not in listing.breaks:
        # A recording that starts between keyframes opens with packets that give no frame.
        first_stamp = packets.pts[opening.ordinals[0]]
        if opening.is_troubled:
            first_stamp = min(first_stamp, packets.pts[min(opening.ordinals)])
        is_prelude = packets.pts < first_stamp
        is_prelude[max(opening.ordinals) :] = False
        is_shown &= ~is_prelude
    return np.flatnonzero(is_shown)


def _has_true_stamps(listing: Listing, opening: Opening, shown: np.ndarray) -> bool:
    pts = listing.packets.pts
    # An MPEG program stream stamps only some frames, and FFmpeg guesses the others.
    if listing.is_bare or listing.container == "mpeg":
        return False
    # These containers do not give the order of showing. FFmpeg works it out for older codecs, if they are whole.
    is_guessed = listing.container in ("avi", "asf") and opening.reorder_depth > 0
    if is_guessed and (listing.codec in ("h264", "hevc") or listing.breaks or listing.repairs.follow_avi_index):
        return False
    whole = shown[shown < listing.breaks[0] - 1] if listing.breaks else shown
    if not stamps.are_in_order(pts[whole], opening.reorder_depth):
        return False
    if opening.is_troubled or len(whole) < min(len(shown), 2 * len(opening.ordinals)):
        return not is_guessed
    return whole[np.argsort(pts[whole])][: len(opening.ordinals)].tolist() == opening.ordinals


def _unflagged_breaks(path: str, listing: Listing, shown: np.ndarray) -> list[int]:
    """Some losses show only as a gap that the decoder minds. A transport stream's own check misses one in 16."""
    gaps = stamps.packets_after_gaps(listing, shown).tolist()
    breaks = [gap for gap in gaps if any(abs(gap - known) <= 2 for known in listing.breaks)]
    if unexplained := [gap for gap in gaps if gap not in breaks][:_MOST_TRIED_GAPS]:
        table = _table(listing, stamps.ranked(listing, shown))
        with Cursor(path, table) as cursor:
            breaks += [gap for gap in unexplained if fails_near(cursor, table.keyframes, gap)]
    return breaks


def _table(listing: Listing, numbering: Numbering) -> PacketTable:
    packets = listing.packets
    keyframes = np.union1d([0], np.flatnonzero(packets.is_keyframe))
    return PacketTable(
        packet_of_frame=numbering.packet_of_frame.astype(np.int32),
        sizes=np.array(packets["size"]),
        damaged=numbering.damaged.astype(np.int32),
        keyframes=keyframes,
        keyframe_positions=packets.position[keyframes],
        keyframe_stamps=np.full(len(keyframes), np.nan) if listing.is_bare else packets.pts[keyframes],
        repairs=listing.repairs,
    )


def _count(listing: Listing, numbering: Numbering, times: np.ndarray | None, rate: float | None) -> int:
    """Past the frames whose numbers are known, this is the best guess, so that their loss is listed."""
    known = len(numbering.packet_of_frame)
    found = known + numbering.unnumbered
    if not numbering.unnumbered and len(listing.packets) not in listing.breaks:
        return found
    rate = mean_rate(times) or rate
    if not rate:
        return max(found, known + 1)
    promised = round(listing.stated_seconds * rate)
    is_believed = promised <= _MOST_PROMISED_FOR_EACH_FOUND * found
    return max(found, known + 1, promised if is_believed else 0)


def _fault(listing: Listing, numbering: Numbering) -> str:
    known = len(numbering.packet_of_frame)
    ends_early = len(listing.packets) in listing.breaks
    if listing.breaks and listing.breaks[0] >= len(listing.packets) - 2:
        return f"the video is damaged or cut short: its frames from frame {known} on are lost"
    if numbering.unnumbered or ends_early:
        return f"the video is damaged: the numbers of its frames cannot be known from frame {known} on"
    lost = np.flatnonzero(numbering.packet_of_frame == NONE)
    if len(lost):
        return f"the video is damaged: frames are lost, the first being frame {lost[0]}; the others keep their numbers"
    return ""
