"""One individual's best track through its own sightings and those that nobody has."""

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.linking.motion import LONGEST_STEP, Motion, Velocities, link_cost
from chainsdask.linking.sightings import Sightings

# A sighting may follow any of so many before it. More steps over more false ones, and takes longer.
_PREDECESSORS = 6
# A sighting within so many lengths and a stride of the last is the individual's even if its pose is off, so it pays
# only a share of the cost. Lower shares lose fewer real poses, and keep more false ones.
_CLOSE, _CLOSE_SHARE, _CLOSE_AFTER_A_GAP = 1.0, 0.03, 0.2
# An individual that is out of sight may show itself anywhere for a moment, if the evidence for that is more than this.
_DEAREST_GAP = 11.0
# Where motion explains nothing, even a leap must cost less than a strong sighting is worth.
_ERRATIC_SHARE = 0.05


@kernel
def best_route(
    seen: Sightings,
    motion: Motion,
    velocities: Velocities,
    evidence: np.ndarray,
    candidates: np.ndarray,
    is_own: np.ndarray,
    is_erratic: np.ndarray,
    is_pinned: bool,
) -> np.ndarray:
    """Which of the rising `candidates` have the most evidence, less the costs of the links between them.

    If it `is_pinned`, the route starts at the first of them.
    """
    count = len(candidates)
    totals = np.empty(count)
    came_from = np.full(count, -1)
    # Among the candidates of earlier frames: the first that is not one, the best so far, and the last of its own.
    frame_start = 0
    best = own = -1
    for k in range(count):
        j = candidates[k]
        while seen.times[candidates[frame_start]] < seen.times[j]:
            if best < 0 or totals[frame_start] > totals[best]:
                best = frame_start
            if is_own[frame_start]:
                own = frame_start
            frame_start += 1
        total = -np.inf if is_pinned and k > 0 else 0.0
        for option in range(_PREDECESSORS + 2):
            earlier = best if option == 0 else own if option == 1 else frame_start + 1 - option
            # Links seldom cost less than nothing, so one from a worse total is not worth trying.
            if earlier < 0 or totals[earlier] <= total:
                continue
            i = candidates[earlier]
            cost = max(link_cost(seen, motion, velocities, i, j), 0)
            is_soon = seen.times[j] - seen.times[i] <= LONGEST_STEP
            if not is_soon:
                cost = min(cost, _DEAREST_GAP)
            if is_erratic[i] or is_erratic[j]:
                cost *= _ERRATIC_SHARE
            elif abs(seen.centres[j] - seen.centres[i]) < (_CLOSE + motion.strides[1]) * seen.lengths[i]:
                cost *= _CLOSE_SHARE if is_soon else _CLOSE_AFTER_A_GAP
            if totals[earlier] - cost > total:
                total = totals[earlier] - cost
                came_from[k] = earlier
        totals[k] = total + evidence[j]

    is_chosen = np.zeros(count, np.bool_)
    k = int(totals.argmax())
    while k >= 0:
        is_chosen[k] = True
        k = came_from[k]
    return is_chosen
