"""Frames' numbers from their timestamps.

In a whole video, a frame's number is its timestamp's rank. Where packets are lost, the gap that they leave says how
many there were, if the video has a steady period, or time from frame to frame, everywhere else.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chainsdask.io.frame_index import NONE
from chainsdask.io.video.ffmpeg import MOST_REORDERED
from chainsdask.io.video.packets import Listing

# In periods. Looser would pass more of a camera's jitter, and take more wrong timestamps for right ones.
_JITTER = 0.2
# A steady video has this share of its gaps one period long. The rest is room for damage.
_STEADY_SHARE = 0.8
# Fewer could all be as wide as each other by chance, with B-frames lost between them.
_FEWEST_GAPS = 8
# Damage seldom leaves more wrong timestamps in a row that agree with each other.
_LONGEST_STRAY_RUN = 2
# A video that would be mostly gaps has a wrong timestamp, more likely than so many lost frames.
_MOST_LOST_FOR_EACH_KEPT = 10
# FFmpeg stamps their packets by counting those that it finds.
_COUNTING_CONTAINERS = ("avi", "mxf", "ogg", "yuv4mpegpipe")


@dataclasses.dataclass(frozen=True)
class Numbering:
    packet_of_frame: np.ndarray
    """(frames,) ordinals, NONE for a lost frame."""
    stamps: np.ndarray
    """(frames,) timestamps, NaN where there is none."""
    damaged: np.ndarray
    """Ordinals."""
    unnumbered: int = 0
    """How many packets come after the last frame whose number can be known."""


class _Run(NamedTuple):
    """Packets whose timestamps are one period apart."""

    ordinals: np.ndarray
    first_number: int


def period_of(stamps: np.ndarray) -> float | None:
    """The time from one frame to the next, if it is steady. `stamps` is (frames,), in any order."""
    gaps = np.diff(np.sort(stamps[np.isfinite(stamps)]))
    if len(gaps) < _FEWEST_GAPS or not (median := np.median(gaps)):
        return None
    usual = gaps[np.abs(gaps / median - 1) < _JITTER]
    return float(usual.mean()) if len(usual) >= _STEADY_SHARE * len(gaps) else None


def are_in_order(stamps: np.ndarray, reorder_depth: int) -> bool:
    """Whether (packets,) timestamps, in the order of decoding, could all be right."""
    if not np.isfinite(stamps).all():
        return False
    order = np.argsort(stamps)
    gaps = np.diff(stamps[order])
    delays = np.sort(np.arange(len(order)) - order)  # How many places after its packet's each frame is shown.
    is_too_early = (delays[:1] < -reorder_depth).any()
    is_late_alone = len(delays) > 1 and delays[-1] > 2 * delays[-2] + reorder_depth
    if not gaps.all() or is_too_early or is_late_alone:
        return False
    if not reorder_depth or (period := period_of(stamps)) is None:
        return True
    # A timestamp that has strayed a little crowds its new neighbours, and leaves a hole where it was.
    return not ((gaps < 0.5 * period * (1 + _JITTER)).any() and (np.abs(gaps / period - 2) < _JITTER).any())


def ranked(listing: Listing, shown: np.ndarray) -> Numbering:
    """The numbers of a video that has lost no packet. `shown` are the ordinals of the packets that are frames."""
    ordinals = shown[np.argsort(listing.packets.pts[shown])]
    return Numbering(ordinals, listing.packets.pts[ordinals], listing.suspects())


def mended(listing: Listing, shown: np.ndarray) -> Numbering:
    """The numbers of a video whose container has breaks, as far as they can be known."""
    return _snapped(listing, shown) or _up_to_first_break(listing, shown)


def packets_after_gaps(listing: Listing, shown: np.ndarray) -> np.ndarray:
    """In a steady video, the ordinal of each packet that is decoded more than a period after the one before it."""
    period = period_of(listing.packets.pts[shown])
    if period is None:
        return np.zeros(0, int)
    return shown[1:][np.diff(listing.packets.dts[shown]) > (2 - _JITTER) * period]


def _up_to_first_break(listing: Listing, shown: np.ndarray) -> Numbering:
    pts = listing.packets.pts
    before = shown[shown < listing.breaks[0] - 1]
    ordinals = before[np.argsort(pts[before])]
    if len(before) and (pts[before] != listing.packets.dts[before]).any():
        # A lost packet is shown after the last one before it was decoded, and may come before any frame since.
        ordinals = ordinals[pts[ordinals] <= listing.packets.dts[before[-1]]]
    return Numbering(ordinals, pts[ordinals], listing.suspects(), len(shown) - len(ordinals))


def _snapped(listing: Listing, shown: np.ndarray) -> Numbering | None:
    """number = (timestamp - the first) / period, or None if the timestamps do not bear that out."""
    pts = listing.packets.pts
    suspects = listing.suspects()
    believed = np.setdiff1d(shown[np.isfinite(pts[shown])], suspects[suspects > 0])
    period = period_of(pts[believed])
    if period is None or listing.container in _COUNTING_CONTAINERS:
        return None
    believed = believed[~_are_strays(pts[believed], period)]
    believed = believed[np.argsort(pts[believed])]
    origin = _lost_origin(listing, believed, period) if listing.breaks[0] == 0 else pts[believed[0]]
    runs = None if origin is None else _runs_in_step(pts, believed, origin, period)
    if not runs:
        return None
    count = runs[-1].first_number + len(runs[-1].ordinals)
    if count > _MOST_LOST_FOR_EACH_KEPT * len(believed):
        return None
    packet_of_frame = np.full(count, NONE)
    for run in runs:
        packet_of_frame[run.first_number : run.first_number + len(run.ordinals)] = run.ordinals
    kept = packet_of_frame[packet_of_frame != NONE]
    damaged = np.union1d(suspects, np.setdiff1d(shown, kept))
    if (
        not _gaps_are_at_damage(runs, np.union1d(damaged, listing.breaks))
        or np.diff(kept).min(initial=0) < -2 * MOST_REORDERED
    ):
        return None
    # Frames that are shown before the keyframe after a break, but follow it in the file, need what was lost.
    for ordinal in listing.clean_breaks:
        following = np.arange(ordinal, len(pts))[:MOST_REORDERED]
        damaged = np.union1d(damaged, following[pts[following] < pts[following[:1]]])
    stamps = np.where(packet_of_frame == NONE, np.nan, pts[packet_of_frame])
    stamps[0] = origin
    return Numbering(packet_of_frame, stamps, damaged, int((shown > kept.max()).sum()))


def _are_strays(stamps: np.ndarray, period: float) -> np.ndarray:
    """Which of (packets,) timestamps, in the order of decoding, are far from their neighbours' or equal another."""
    padded = np.pad(stamps, _LONGEST_STRAY_RUN, mode="reflect")
    nearby = np.median(sliding_window_view(padded, 2 * _LONGEST_STRAY_RUN + 1), axis=1)
    _, inverse, counts = np.unique(stamps, return_inverse=True, return_counts=True)
    is_stray = (np.abs(stamps - nearby) > (MOST_REORDERED + 1) * period) | (counts[inverse] > 1)
    is_stray[0] = False  # It is frame 0, even if all its neighbours are lost.
    return is_stray


def _runs_in_step(pts: np.ndarray, ordinals: np.ndarray, origin: float, period: float) -> list[_Run] | None:
    """`ordinals` are in the order of their timestamps. Short runs out of step are left out; a long one gives None."""
    runs = []
    last_stamp = origin - period
    last_number = -1
    for run in np.split(ordinals, 1 + np.flatnonzero(np.abs(np.diff(pts[ordinals]) / period - 1) > _JITTER)):
        periods = (pts[run[0]] - last_stamp) / period
        if round(periods) >= 1 and abs(periods - round(periods)) <= _JITTER:
            runs.append(_Run(run, last_number + round(periods)))
            last_stamp = pts[run[-1]]
            last_number += round(periods) + len(run) - 1
        elif len(run) > _LONGEST_STRAY_RUN:
            return None
    return runs


def _gaps_are_at_damage(runs: list[_Run], damaged: np.ndarray) -> bool:
    """A gap elsewhere shows that the camera dropped frames, and then it may have dropped some of the lost ones too."""
    return all(np.abs(damaged - run.ordinals[0]).min() <= MOST_REORDERED for run in runs[1:])


def _lost_origin(listing: Listing, ordinals: np.ndarray, period: float) -> float | None:
    """Frame 0's timestamp in a video whose first packets are lost, for containers whose clock starts at 0."""
    packets = listing.packets
    if listing.container == "matroska":
        origin = 0.0
    elif listing.container in ("mov", "flv"):  # Decoding starts at 0, and showing a little later.
        origin = float(np.median(packets.pts[ordinals] - np.sort(packets.dts[ordinals])))
    else:
        return None
    # A piece of a longer recording keeps that recording's clock. Then the lost bytes are too few for the lost time.
    lost_frames = (packets.pts[ordinals[0]] - origin) / period
    return origin if lost_frames * np.median(packets["size"]) <= 2 * packets.position[0] else None
