"""Frames' numbers by decoding the whole video, for one whose timestamps are absent or cannot be trusted."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chainsdask.io.frame_index import NONE
from chainsdask.io.video.ffmpeg import decode, drain, opened, readable_packets
from chainsdask.io.video.packets import Listing
from chainsdask.io.video.stamps import Numbering

# These say where every packet is, so one that cannot be decoded still counts as one frame.
_FRAMED_CONTAINERS = ("avi", "mov", "matroska")


class _Stretch(NamedTuple):
    """What was decoded from a keyframe up to damage, or to the end."""

    start: int
    shown: list[int]
    """The frames' packets, in the order of showing, as far as no damaged frame can belong among them."""
    frameless: int
    """How many packets before the damage gave no frame."""
    damage: int | None


def counted(path: str, listing: Listing, first_packet: int, is_start_damaged: bool) -> Numbering:
    """`first_packet` is the ordinal of the first packet that gives a frame."""
    packets = listing.packets
    end = max(listing.breaks[0] - 1, 0) if listing.breaks else len(packets)
    damaged = listing.suspects().tolist()
    shown: list[int] = []
    with opened(path, listing.repairs) as stream:
        stretches = _stretches(stream, end, len(packets), 0 if is_start_damaged else first_packet)
        first = _Stretch(0, [], 0, 0) if is_start_damaged else next(stretches)
        shown += first.shown
        if first.damage is None:
            return _numbering(listing, shown, damaged, 0)
        is_frame_a_packet = first.frameless == (0 if is_start_damaged else first_packet)
        if listing.container not in _FRAMED_CONTAINERS or not is_frame_a_packet:
            return _numbering(listing, shown, damaged, max(len(packets) - first.frameless - len(shown), 1))
        damaged.append(first.damage)
        for stretch in stretches:
            if stretch.shown:
                # Frames that follow a keyframe in the file, but are shown before it, need the damaged ones.
                first_number = stretch.start + stretch.frameless - first.frameless
                shown += itertools.repeat(NONE, first_number - len(shown))
                shown += stretch.shown
            if stretch.damage is not None:
                damaged.append(stretch.damage)
    shown += itertools.repeat(NONE, end - first.frameless - len(shown))
    return _numbering(listing, shown, damaged, len(packets) - end)


def _stretches(stream: Any, end: int, total: int, first_packet: int) -> Iterator[_Stretch]:
    packets = itertools.islice(enumerate(readable_packets(stream)), end)
    yield _stretch(stream, packets, 0, first_packet, end < total)
    for ordinal, packet in packets:
        if packet.is_keyframe:
            yield _stretch(stream, itertools.chain([(ordinal, packet)], packets), ordinal, ordinal, end < total)


def _stretch(stream: Any, packets: Iterator[tuple[int, Any]], start: int, first_packet: int, is_cut: bool) -> _Stretch:
    """With `is_cut`, damage follows the last of the packets."""
    shown_at: list[tuple[int, int]] = []  # Each frame's packet, and the packet whose decoding let it out.
    damages: list[int] = []
    failed = set()
    ordinal = start - 1
    for ordinal, packet in packets:
        decoding = decode(stream, packet, ordinal)
        shown_at += [(frame.pts, ordinal) for frame in decoding.frames]
        if decoding.failed:
            failed.add(ordinal)
        damages = [frame.pts for frame in decoding.frames if frame.is_corrupt or frame.pts in failed]
        # In a recording that starts between keyframes, the first packets fail for want of earlier ones.
        is_prelude = first_packet > start and not shown_at and ordinal != first_packet
        if decoding.failed and not is_prelude:
            damages.append(ordinal)
        if damages:
            break
    held = drain(stream)
    shown_at += [(frame.pts, ordinal + 1) for frame in held]
    damages += [frame.pts for frame in held if frame.is_corrupt or frame.pts in failed]
    if is_cut:
        damages.append(ordinal + 1)
    if not damages:
        return _Stretch(start, [packet for packet, _ in shown_at], ordinal + 1 - start - len(shown_at), None)
    damage = min(damages)
    frameless = damage - start - sum(packet < damage for packet, _ in shown_at)
    return _Stretch(start, [packet for packet, let_out in shown_at if let_out < damage], frameless, damage)


def _numbering(listing: Listing, shown: list[int], damaged: list[int], unnumbered: int) -> Numbering:
    ordinals = np.array(shown, int)
    packets = listing.packets
    is_found = ordinals != NONE
    stamps = np.full(len(ordinals), np.nan)
    if not listing.is_bare:
        stamps[is_found] = packets.pts[ordinals[is_found]]
        if len(ordinals) and not is_found[0]:  # A first keyframe that is damaged still has its time.
            stamps[0] = packets.pts[0]
    if listing.container == "mpeg":  # Only a packet that has a position has a timestamp that is not a guess.
        stamps[packets.position[ordinals] < 0] = np.nan
    return Numbering(ordinals, stamps, np.unique(damaged).astype(int), unnumbered)
