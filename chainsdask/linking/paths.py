"""Each part's best path through its candidates over time, by the Viterbi algorithm."""

import numpy as np
from scipy.ndimage import percentile_filter

# The weight of moves against scores. More removes more false jumps, and follows true ones later.
_SMOOTHNESS = 4.0
# A move of this many tolerances in a frame is where its cost turns from quadratic to logarithmic.
_USUAL_MOVE = 2
# A part is restless by this percentile of its own choices' moves over so many frames, as in frames that are far apart.
# Past half the usual move, smoothness soon counts for nothing. A higher percentile removes fewer runs of jumps.
_RESTLESS_PERCENTILE, _RESTLESS_FRAMES = 30, 15
# So high that a candidate with no place is chosen only where there is no other.
_NO_PLACE_COST = 1e3


def usual_moves(numbers: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """(frames - 1, parts) pixels, from the (frames, parts) rows of each part's own choice."""
    moves = np.nan_to_num(np.hypot(np.diff(choices["x"], axis=0), np.diff(choices["y"], axis=0)))
    restless = percentile_filter(moves, _RESTLESS_PERCENTILE, (_RESTLESS_FRAMES, 1), mode="mirror")
    usual = _USUAL_MOVE * choices["tolerance"][1:] * np.diff(numbers)[:, None]
    return usual * np.maximum((2 * restless / usual) ** 2, 1)


def best_paths(numbers: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """From (frames, parts, candidates) rows of frames with these `numbers`, the (frames, parts) rows of least cost.

    A path costs sum_t -log(score_t) + smoothness * log(1 + (move_t / usual move)^2). The second has a heavy tail, so
    that a true leap or a cut costs little more than a long step.
    """
    frame_count, part_count, choices = candidates.shape
    if choices == 1:
        return candidates[..., 0]
    places = candidates["x"] + 1j * candidates["y"]
    costs = np.where(np.isnan(places), _NO_PLACE_COST, -np.log(candidates["score"] + 1e-6))
    usual = usual_moves(numbers, candidates[..., 0])
    totals = costs[0].astype(float)
    previous = np.zeros(candidates.shape, np.int8)
    for t in range(1, frame_count):
        moves = np.nan_to_num(np.abs(places[t][:, :, None] - places[t - 1][:, None]) / usual[t - 1, :, None, None])
        options = totals[:, None] + _SMOOTHNESS * np.log1p(moves**2)
        previous[t] = options.argmin(2)
        totals = options.min(2) + costs[t]

    parts = np.arange(part_count)
    path = np.empty((frame_count, part_count), candidates.dtype)
    chosen = totals.argmin(1)
    for t in reversed(range(frame_count)):
        path[t] = candidates[t, parts, chosen]
        chosen = previous[t, parts, chosen]
    return path
