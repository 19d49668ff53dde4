"""Frames' times."""

import numpy as np

from chainsdask.io.frame_index import NONE
from chainsdask.io.video.packets import Listing
from chainsdask.io.video.stamps import Numbering
from chainsdask.io.video.trials import Opening


def frame_times(listing: Listing, numbering: Numbering, opening: Opening) -> np.ndarray | None:
    """(frames,) seconds from frame 0, or None if the file gives neither timestamps nor a rate."""
    stamps = numbering.stamps
    if listing.container == "avi" or (listing.container == "asf" and opening.reorder_depth):
        stamps = _slots(listing, numbering, opening.reorder_depth)
    numbers = np.flatnonzero(np.isfinite(stamps))
    seconds = stamps[numbers] * listing.tick
    # A timestamp that is out of order, between two that are in order, is wrong.
    is_in_line = (seconds[:-2] < seconds[1:-1]) & (seconds[1:-1] < seconds[2:])
    is_stray = np.zeros(len(numbers), bool)
    is_stray[1:-1] = ~is_in_line & (seconds[:-2] < seconds[2:])
    numbers = numbers[~is_stray]
    seconds = seconds[~is_stray]
    periods = np.diff(seconds) / np.diff(numbers)
    if not (periods > 0).any():
        return np.arange(len(stamps)) / opening.stated_rate if opening.stated_rate else None
    if len(numbers) == len(stamps) and (periods > 0).all():
        return (stamps - stamps[0]) * listing.tick
    # Where the clock starts again, as it does in joined recordings, and where there is no timestamp, the pace holds.
    usual = np.median(periods[periods > 0])
    steps = np.full(len(stamps) - 1, usual)
    steps[numbers[0] : numbers[-1]] = np.repeat(np.where(periods > 0, periods, usual), np.diff(numbers))
    return np.append(0, steps.cumsum())


def _slots(listing: Listing, numbering: Numbering, reorder_depth: int) -> np.ndarray:
    """These containers stamp the order of decoding only. Frame n is shown as packet n + `reorder_depth` is decoded."""
    ordinals = numbering.packet_of_frame
    slots = np.arange(len(ordinals)) if (ordinals == NONE).any() else np.sort(ordinals)
    return np.append(listing.packets.dts, np.full(reorder_depth, np.nan))[slots + reorder_depth]
