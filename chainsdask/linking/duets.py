"""Two individuals' tracks side by side: where they could have changed places, and the best way to share them out."""

from typing import NamedTuple

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.linking.motion import Motion, Velocities, link_cost
from chainsdask.linking.sightings import Sightings

# A link that costs less is never cut, unless the other individual is near. More saves time, and mends fewer mistakes.
_PLAIN_LINK = 7.0
# Looks never overrule motion that is surer than this. More mends more swaps, and trusts misleading looks further.
SURE_MOTION = 25.0
# Near is within a length and this many usual strides, which grow while the other is out of sight.
_NEAR_STRIDES, _LONGEST_UNSEEN = 2.0, 8


class Duet(NamedTuple):
    """There is a step for each frame that shows either. Sightings are (2, steps), with -1 for none."""

    times: np.ndarray
    """(steps,)"""
    present: np.ndarray
    previous: np.ndarray
    """Each one's last sighting before the step."""
    following: np.ndarray
    """Each one's first sighting at the step or after it."""
    is_open: np.ndarray
    """(steps,) whether the two could have changed places just before it."""

    @property
    def together(self) -> np.ndarray:
        """(2, n) their sightings in the frames that show both."""
        return self.present[:, self.present.min(0) >= 0]


def duet_of(
    seen: Sightings, motion: Motion, costs: np.ndarray, tracks: tuple[np.ndarray, np.ndarray], pinned: int
) -> Duet:
    """`costs` are (n,), of the link to each sighting. The first `pinned` sightings must stay whose they are."""
    times = np.union1d(seen.times[tracks[0]], seen.times[tracks[1]])
    previous, following = np.empty((2, 2, len(times)), np.int64)
    for side, track in enumerate(tracks):
        positions = np.searchsorted(seen.times[track], times)
        padded = np.append(track, -1)
        previous[side] = padded[positions - 1]
        following[side] = padded[positions]
    is_present = (following >= 0) & (seen.times[following] == times)
    present = np.where(is_present, following, -1)
    others = previous[::-1]
    unseen = (times - seen.times[others]).clip(1, _LONGEST_UNSEEN)
    is_near = (others >= 0) & (seen.apart(others, present) < 1 + _NEAR_STRIDES * motion.strides[unseen])
    is_loose = (previous < 0) | (costs[present] > _PLAIN_LINK)
    is_open = (is_present & (is_near | is_loose)).any(0) & (present.max(0) >= pinned)
    return Duet(times, present, previous, following, is_open)


@kernel
def best_exchange(
    seen: Sightings,
    motion: Motion,
    velocities: Velocities,
    costs: np.ndarray,
    newcomer: float,
    duet: Duet,
    against: np.ndarray,
) -> np.ndarray:
    """(steps,) whether the two should have each other's sightings there, by the Viterbi algorithm.

    `against` is (steps,): what their looks say against that. Each of the two states carries the last sighting that its
    best path gave to each individual, since one of them may have been out of sight for long.
    """
    steps = len(duet.times)
    totals = np.zeros(2)
    totals[1] = np.inf
    lasts = np.full((2, 2), -1)
    new_totals = np.empty(2)
    new_lasts = np.empty((2, 2), np.int64)
    options = np.empty(2)
    came_from = np.zeros((steps, 2), np.int64)
    as_it_is = 0.0
    for step in range(steps):
        for state in range(2):
            for earlier in range(2):
                options[earlier] = 0 if earlier == state or duet.is_open[step] else np.inf
                for side in range(2):
                    j = duet.present[side, step]
                    if j < 0 or options[earlier] == np.inf:
                        continue
                    i = lasts[earlier, side ^ state]
                    if i < 0:
                        options[earlier] += newcomer
                    elif i == duet.previous[side, step]:
                        options[earlier] += costs[j]
                    else:
                        options[earlier] += link_cost(seen, motion, velocities, i, j)
            other = 1 - state
            is_better = totals[other] + options[other] < totals[state] + options[state] - 1e-6
            best = other if is_better and options[other] - min(options[state], 1e3) < SURE_MOTION else state
            came_from[step, state] = best
            new_totals[state] = totals[best] + options[best] + state * against[step]
            for side in range(2):
                j = duet.present[side, step]
                new_lasts[state, side ^ state] = j if j >= 0 else lasts[best, side ^ state]
        for side in range(2):
            if duet.present[side, step] >= 0:
                as_it_is += costs[duet.present[side, step]] if duet.previous[side, step] >= 0 else newcomer
        totals, new_totals = new_totals, totals
        lasts, new_lasts = new_lasts, lasts

    is_exchanged = np.zeros(steps, np.bool_)
    state = 1 if totals[1] < totals[0] - 1e-6 else 0
    if totals[state] < as_it_is - 0.01:
        for step in range(steps - 1, -1, -1):
            is_exchanged[step] = state == 1
            state = came_from[step, state]
    return is_exchanged
