"""Decoding a little of a video, to learn what its packets do not say."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.io.video.cursor import Cursor
from chainsdask.io.video.ffmpeg import MOST_REORDERED, decode, drain, is_predicted, opened, readable_packets
from chainsdask.io.video.packets import Listing
from chainsdask.io.video.payloads import BLANK
from chainsdask.io.video.pictures import is_deep, quarter_turns

_FLAGGING_CONTAINERS = ("mov", "matroska", "avi", "flv", "nut", "asf")


@dataclasses.dataclass(frozen=True)
class Opening:
    """What a video's first frames show."""

    ordinals: list[int]
    """Their packets, in the order of showing."""
    is_troubled: bool
    """Whether any of their packets is damaged."""
    is_first_damaged: bool
    """Whether it began with a keyframe that gives no frame. If not, frameless first packets are no loss."""
    is_first_patched: bool
    """Whether the first frame was made up without the frames that it needs."""
    reorder_depth: int
    """By how many packets the showing of frames lags their decoding."""
    is_deep: bool
    pixel_aspect: float
    stated_rate: float | None


def try_opening(path: str, listing: Listing) -> Opening:
    with opened(path, listing.repairs) as stream:
        first_frame = None
        ordinals: list[int] = []
        damaged = []
        for ordinal, frames, failed in _decoded(stream):
            if frames and first_frame is None:
                first_frame = frames[0]
                first_shown_at = ordinal
            ordinals += [frame.pts for frame in frames]
            damaged += [frame.pts for frame in frames if frame.is_corrupt]
            if failed:
                damaged.append(ordinal)
            if len(ordinals) >= MOST_REORDERED:
                break
        if first_frame is None:
            raise UnreadableError("no frame of it can be decoded")
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        rate = stream.codec_context.framerate if listing.is_bare else stream.guessed_rate
        held_back = sum(ordinal <= first_shown_at for ordinal in ordinals[1:])
        reorder_depth = max(held_back, 1) if stream.codec_context.has_b_frames else 0
    gives_nothing = 0 not in ordinals and not listing.packets.is_hidden[0]
    is_hidden_damage = listing.packets.is_hidden[0] and bool(damaged)
    is_broken_early = any(ordinal <= min(ordinals) for ordinal in listing.breaks)
    is_first_damaged = is_hidden_damage or (gives_nothing and (is_broken_early or _starts_with_keyframe(path, listing)))
    # FFmpeg gives no H.264 frame until it is right. An edit list hides the keyframe that the first frame needs.
    may_be_patched = listing.codec != "h264" and not listing.packets.is_hidden[0]
    has_break = any(ordinal <= max(ordinals) for ordinal in listing.breaks)
    is_flagged = ordinals[0] == 0 or listing.packets.is_keyframe[ordinals[0]]
    starts_without_keyframe = is_predicted(first_frame) or not is_flagged
    return Opening(
        ordinals=ordinals,
        is_troubled=is_first_damaged or has_break or any(ordinal >= min(ordinals) for ordinal in damaged),
        is_first_damaged=is_first_damaged,
        is_first_patched=may_be_patched and starts_without_keyframe and listing.packets.is_keyframe.any(),
        reorder_depth=reorder_depth,
        is_deep=is_deep(first_frame),
        pixel_aspect=1 / pixel_aspect if quarter_turns(first_frame) % 2 else pixel_aspect,
        stated_rate=float(rate) if rate else None,
    )


def _decoded(stream: Any) -> Iterator[tuple[int, list[Any], bool]]:
    ordinal = 0
    for ordinal, packet in enumerate(readable_packets(stream)):
        yield ordinal, *decode(stream, packet, ordinal)
    yield ordinal, drain(stream), False


def _starts_with_keyframe(path: str, listing: Listing) -> bool:
    # FFmpeg's parser takes the container's flag from a keyframe that it cannot read.
    options = {"fflags": "noparse+nofillin"} if listing.container in _FLAGGING_CONTAINERS else {}
    with opened(path, listing.repairs, **options) as stream:
        first = next(readable_packets(stream))
        return listing.packets.is_keyframe[0] or first.is_keyframe or BLANK in bytes(first)


def fails_near(cursor: Cursor, keyframes: np.ndarray, ordinal: int) -> bool:
    """Whether the decoder finds damage just before or after a packet."""
    cursor.go_to(int(keyframes[keyframes < ordinal][-1]))
    while cursor.ordinal < ordinal + MOST_REORDERED and (packet := cursor.take()):
        decoding = decode(cursor.stream, packet, cursor.ordinal - 1)
        if cursor.ordinal >= ordinal and (decoding.failed or any(frame.is_corrupt for frame in decoding.frames)):
            return True
    return any(frame.is_corrupt for frame in drain(cursor.stream))
