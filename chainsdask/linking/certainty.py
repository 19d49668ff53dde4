"""How sure the identities are, across each close encounter and each gap.

For two individuals, the tracks as they are and the tracks exchanged are the two states of a hidden Markov chain. Motion
says how easily the state changes at each step, and looks say which state holds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.linking.duets import Duet
from chainsdask.linking.motion import LONGEST_STEP
from chainsdask.linking.tracks import Tracks

# Motion is less sure than its costs say, since a pose is at its worst where two animals touch. Lower marks more swaps
# as doubtful, and more encounters that are right.
_TEMPER = 0.6
# Two individuals meet where their centres are within so many lengths, or where exchanging them costs less than this.
_TOUCHING, _TEMPTING = 0.8, 10.0


class Span(NamedTuple):
    """An encounter or a gap, by the times of its first and last frames."""

    first: int
    last: int
    individuals: tuple[int, ...]
    certainty: float


def spans_of(tracks: Tracks, until: int) -> Iterator[Span]:
    """Those that are settled before the time `until`. A gap has one individual, and an encounter two."""
    seen = tracks.seen
    gaps = [_gaps(tracks, individual, until) for individual in range(len(tracks.members))]
    certainties = [tracks.return_probabilities(individual, *ends) for individual, ends in enumerate(gaps)]
    for a, b in tracks.pairs():
        duet = tracks.duet(a, b)
        if not duet.is_open.any():
            continue
        chain = _Chain(tracks, duet, tracks.against_exchange(a, b, duet))
        for individual in (a, b):
            before, after = gaps[individual]
            certainties[individual] *= chain.sameness(seen.times[before], seen.times[after])
        firsts, lasts = chain.meetings(until)
        for first, last, certainty in zip(firsts.tolist(), lasts.tolist(), chain.sameness(firsts, lasts).tolist()):
            yield Span(first, last, (a, b), certainty)
    for individual, (before, after) in enumerate(gaps):
        for i, j, certainty in zip(before, after, certainties[individual].tolist()):
            yield Span(int(seen.times[i]) + 1, int(seen.times[j]) - 1, (individual,), certainty)


def _gaps(tracks: Tracks, individual: int, until: int) -> tuple[np.ndarray, np.ndarray]:
    """The sightings before and after each."""
    members = tracks.members[individual]
    before, after = members[:-1], members[1:]
    times = tracks.seen.times
    is_gap = (times[after] - times[before] > LONGEST_STEP) & (after >= tracks.pinned) & (times[after] < until)
    return before[is_gap], after[is_gap]


class _Chain:
    """Its cuts are the open steps of a duet, where the state may change."""

    def __init__(self, tracks: Tracks, duet: Duet, against: np.ndarray) -> None:
        seen = tracks.seen
        steps = np.flatnonzero(duet.is_open)
        previous, following = duet.previous[:, steps], duet.following[:, steps]
        self._times = duet.times[steps]
        if_kept = tracks.link_costs(previous, following).sum(0)
        if_exchanged = tracks.link_costs(previous[::-1], following).sum(0)
        self._costs = if_exchanged - if_kept
        self._against = np.add.reduceat(against, steps)
        # For one that has not been seen yet, it is as if it had been seen at the cut.
        earlier = np.where(previous >= 0, seen.times[previous], self._times)
        self._since = earlier.min(0)
        is_recent = (self._times - earlier <= LONGEST_STEP).all(0) & (previous >= 0).any(0)
        is_back = (following >= 0) & (seen.times[following] - earlier <= LONGEST_STEP)
        is_close = (previous >= 0).all(0) & (seen.apart(*previous) < _TOUCHING) & is_back.any(0)
        is_tempting = (is_back | (following < 0)).all(0) & (self._costs < _TEMPTING)
        self._is_meeting = is_recent & (is_close | is_tempting)

    def meetings(self, until: int) -> tuple[np.ndarray, np.ndarray]:
        """The first and last times of each."""
        cuts = np.flatnonzero(self._is_meeting & (self._times < until))
        is_first = np.diff(self._times[cuts], prepend=-2 * LONGEST_STEP) > LONGEST_STEP
        return self._since[cuts[is_first]], self._times[cuts[np.roll(is_first, -1)]]

    def sameness(self, befores: np.ndarray, afters: np.ndarray) -> np.ndarray:
        """The chance that the state is the same at each pair of times."""
        starts, stops = np.searchsorted(self._times, [befores, afters], side="right")
        return sameness(_TEMPER * self._costs, self._against, starts, stops)


@kernel
def _crossed(kept: float, exchanged: float, cost: float, against: float) -> tuple[float, float]:
    """The logarithms of the two states' chances, after a cut and the looks that follow it."""
    return np.logaddexp(kept, exchanged - cost), np.logaddexp(exchanged, kept - cost) - against


@kernel
def sameness(costs: np.ndarray, against: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """For each range of cuts, the chance that the state before it and the state after it are the same.

    The chain starts as it is. A change at cut k has `costs[k]`, and being exchanged after it has `against[k]`.
    """
    count = len(costs)
    # The log odds of being exchanged just before each cut: from what came earlier, and from what comes later.
    forward = np.full(count + 1, -1e9)
    backward = np.zeros(count + 1)
    for k in range(count):
        kept, exchanged = _crossed(0.0, forward[k], costs[k], against[k])
        forward[k + 1] = exchanged - kept
    for k in range(count - 1, -1, -1):
        kept, exchanged = _crossed(0.0, backward[k + 1] - against[k], costs[k], 0.0)
        backward[k] = exchanged - kept

    chances = np.empty(len(starts))
    for n in range(len(starts)):
        stayed, left = 0.0, -1e9
        returned, stayed_away = -1e9, forward[starts[n]]
        for k in range(starts[n], stops[n]):
            stayed, left = _crossed(stayed, left, costs[k], against[k])
            returned, stayed_away = _crossed(returned, stayed_away, costs[k], against[k])
        same = np.logaddexp(stayed, stayed_away + backward[stops[n]])
        changed = np.logaddexp(returned, left + backward[stops[n]])
        chances[n] = 1 / (1 + np.exp(changed - same))
    return chances
