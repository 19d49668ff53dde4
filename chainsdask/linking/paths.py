"""Each part's best path through its candidates over time, by the Viterbi algorithm."""

import numpy as np

# The weight of moves against scores. More removes more false jumps, and follows true ones later.
_SMOOTHNESS = 4.0
# A move of this many tolerances in a frame is where its cost turns from quadratic to logarithmic.
_USUAL_MOVE = 2
# So high that a candidate with no place is chosen only where there is no other.
_NO_PLACE_COST = 1e3


def best_paths(numbers: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """From (frames, parts, candidates) rows of frames with these `numbers`, the (frames, parts) rows of least cost.

    A path costs sum_t -log(score_t) + smoothness * log(1 + (move_t / usual move)^2). The second has a heavy tail, so
    that a true leap or a cut costs little more than a long step.
    """
    frame_count, part_count, _ = candidates.shape
    places = candidates["x"] + 1j * candidates["y"]
    costs = np.where(np.isnan(places), _NO_PLACE_COST, -np.log(candidates["score"] + 1e-6))
    totals = costs[0].astype(float)
    previous = np.zeros(candidates.shape, np.int8)
    for t in range(1, frame_count):
        usual_move = _USUAL_MOVE * candidates["tolerance"][t, 0, 0] * (numbers[t] - numbers[t - 1])
        moves = np.nan_to_num(np.abs(places[t][:, :, None] - places[t - 1][:, None]) / usual_move)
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
