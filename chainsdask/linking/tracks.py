"""Who has which sightings in one window of a video, and the moves that improve on that."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from chainsdask.linking.appearance import Appearances, LookMoments, Metric, sameness_log_odds, steady_difference
from chainsdask.linking.duets import Duet, best_exchange, duet_of
from chainsdask.linking.following import Rules, follow
from chainsdask.linking.motion import LONGEST_STEP, link_costs, measure_velocities
from chainsdask.linking.routes import best_route
from chainsdask.linking.sightings import Sightings
from chainsdask.linking.sketch import Sketch

# The cost of an individual's first sighting, where their number is fixed and where they come and go. More takes a
# newcomer for one who left more often, and less takes one who returns for a newcomer.
_LATECOMER, _PASSER_BY = 12.0, 6.0
MOST_REMEMBERED = 200
"""Where individuals come and go, one who returns is sought among this many of those who left last."""
# Where they come and go, two whose tracks are further apart than this, in frames, are not exchanged.
_LONGEST_HANDOVER = 64


class Tracks:
    """`members[i]` are individual i's sightings, in order. The first sightings have `owners` from an earlier window.

    With no `count`, individuals come and go. `pasts` are the looks of those that earlier windows knew.
    """

    def __init__(
        self,
        seen: Sightings,
        sketch: Sketch,
        features: np.ndarray,
        metric: Metric,
        owners: np.ndarray,
        pasts: Sequence[LookMoments],
        count: int | None,
    ) -> None:
        self.seen = seen
        self.pinned = len(owners)
        self._sketch = sketch
        self._features = features
        self._metric = metric
        self._count = count
        self._pasts = list(pasts)
        self._newcomer = (_LATECOMER if count else _PASSER_BY) - sketch.motion.usual
        self._look_weights = sketch.novelty * sketch.clarity
        self._look_weights[: self.pinned] = 0
        self._costs = np.zeros(len(seen.times))
        self._appearances: Appearances | None = None
        self.members: list[np.ndarray] = []
        self._follow(owners)

    def _follow(self, owners: np.ndarray) -> None:
        seen = self.seen
        solid = np.flatnonzero(self._sketch.is_solid | (np.arange(len(seen.times)) < self.pinned))
        memory = int(seen.times[-1] + 1) if self._count else LONGEST_STEP
        rules = Rules(self._count or len(seen.times) + len(self._pasts), memory, self._newcomer)
        tracks = follow(seen.chosen(solid), self._sketch.motion, rules, owners).tracks
        order = np.argsort(tracks, kind="stable")
        count = max(self._count or 0, tracks.max(initial=-1) + 1, len(self._pasts))
        bounds = np.searchsorted(tracks[order], np.arange(count + 1))
        self._pasts += [self._moments(solid[:0])] * (count - len(self._pasts))
        self.members = [solid[:0]] * count
        for individual in range(count):
            self._give(individual, solid[order[bounds[individual] : bounds[individual + 1]]])
        if not self._count:
            self._join_returns()

    def _give(self, individual: int, members: np.ndarray) -> None:
        self.members[individual] = members
        motion, velocities = self._sketch.motion, self._sketch.velocities
        measure_velocities(self.seen, motion.gain, members, np.zeros(len(members[1:]), bool), velocities)
        self._costs[members[1:]] = link_costs(self.seen, motion, velocities, members[:-1], members[1:])

    def link_costs(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """For arrays of one shape. A link from -1 is an individual's first sighting, and one to -1 is no link."""
        costs = np.where(later >= 0, self._newcomer, 0)
        is_link = (earlier >= 0) & (later >= 0)
        sketch = self._sketch
        costs[is_link] = link_costs(self.seen, sketch.motion, sketch.velocities, earlier[is_link], later[is_link])
        return costs

    def _moments(self, sightings: np.ndarray) -> LookMoments:
        return LookMoments.of(self._features[sightings], self._look_weights[sightings])

    def moments_of(self, individual: int, before: float = np.inf, most_looks: float = np.inf) -> LookMoments:
        """From its past, and its first sightings that are `before` a time, up to so many looks in all."""
        past, members = self._pasts[individual], self.members[individual]
        is_wanted = past.weight + np.cumsum(self._look_weights[members]) <= most_looks
        return past + self._moments(members[is_wanted & (self.seen.times[members] < before)])

    def _join_returns(self) -> None:
        """Give each new track, in turn, to the one who left that it is likeliest to be, if any is likely."""
        times = self.seen.times
        moments = [self.moments_of(individual) for individual in range(len(self.members))]
        lasts = np.array([members[-1] for members in self.members], int)
        is_known = np.array([members[0] < self.pinned for members in self.members], bool)
        for individual in np.flatnonzero(~is_known).tolist():
            members = self.members[individual]
            gone = np.flatnonzero(is_known & (times[lasts] < times[members[0]]))
            gone = gone[np.argsort(lasts[gone])[-MOST_REMEMBERED:]]
            is_known[individual] = True
            if not len(gone):
                continue
            odds = self._newcomer - self.link_costs(lasts[gone], np.full(len(gone), members[0]))
            odds += sameness_log_odds(moments[individual], [moments[one] for one in gone], self._metric)
            if odds.max() > 0:
                returned = gone[odds.argmax()]
                self._give(returned, np.concatenate([self.members[returned], members]))
                self._give(individual, members[:0])
                moments[returned] += moments[individual]
                lasts[returned] = members[-1]
                is_known[individual] = False

    def return_probabilities(self, individual: int, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """That the individual after each of its gaps is no stranger, from the sightings on either side."""
        if self._count:
            return np.ones(len(after))
        members = self.members[individual]
        odds = self._newcomer - self.link_costs(before, after)
        for k, sighting in enumerate(after):
            earlier = self.moments_of(individual, before=self.seen.times[sighting])
            odds[k] += sameness_log_odds(self._moments(members[members >= sighting]), [earlier], self._metric)[0]
        return expit(odds)

    def pairs(self) -> Iterator[tuple[int, int]]:
        """The individuals that could be confused."""
        times = self.seen.times
        spans = np.array([times[members[[0, -1]]] if len(members) else (np.nan, np.nan) for members in self.members])
        for b, (first, last) in enumerate(spans):
            is_near = (spans[:b, 0] <= last + _LONGEST_HANDOVER) & (spans[:b, 1] >= first - _LONGEST_HANDOVER)
            for a in range(b) if self._count else np.flatnonzero(is_near).tolist():
                yield a, b

    def duet(self, a: int, b: int) -> Duet:
        return duet_of(self.seen, self._sketch.motion, self._costs, (self.members[a], self.members[b]), self.pinned)

    def learn_looks(self, moments: Sequence[LookMoments]) -> None:
        """From the moments of each individual's looks."""
        self._appearances = Appearances(moments, self._features, self._sketch)

    def against_exchange(self, a: int, b: int, duet: Duet) -> np.ndarray:
        """(steps,) what the looks of two individuals say against their having each other's sightings."""
        against = np.zeros(len(duet.times))
        if (appearances := self._appearances) is None:
            return against
        together = duet.together
        if trust := appearances.trust(a, b, together, self.seen.apart(*together)):
            for present, own, other in zip(duet.present, (a, b), (b, a)):
                members = self.members[own]
                against[present >= 0] += trust * (appearances.costs(members, other) - appearances.costs(members, own))
        return against

    def exchange(self) -> bool:
        """Share out each pair's sightings in the best way, and tell whether that changed anything."""
        changes = [self._exchange(a, b, self.duet(a, b)) for a, b in self.pairs()]
        return any(changes)

    def _exchange(self, a: int, b: int, duet: Duet) -> bool:
        if not duet.is_open.any():
            return False
        against = self.against_exchange(a, b, duet)
        motion, velocities = self._sketch.motion, self._sketch.velocities
        is_exchanged = best_exchange(self.seen, motion, velocities, self._costs, self._newcomer, duet, against)
        if is_exchanged.any():
            for individual, present in zip((a, b), np.where(is_exchanged, duet.present[::-1], duet.present)):
                self._give(individual, present[present >= 0])
        return bool(is_exchanged.any())

    def unmix(self) -> None:
        """Part pairs that always differ, but whose means are alike because each has half of the other's track."""
        moments = [self.moments_of(individual) for individual in range(len(self.members))]
        for a, b in self.pairs():
            duet = self.duet(a, b)
            first, second = duet.together
            weights = np.minimum(self._look_weights[first], self._look_weights[second])
            difference = steady_difference(self._features[first] - self._features[second], weights)
            apart = moments[a].mean - moments[b].mean
            if difference is None or apart @ apart > difference @ difference / 2:
                continue
            middle = (moments[a] + moments[b]).mean
            half = np.copysign(0.5, difference @ apart) * difference
            moments[a] = LookMoments.about(middle + half)
            moments[b] = LookMoments.about(middle - half)
            self.learn_looks(moments)
            self._exchange(a, b, duet)
            moments[a] = self.moments_of(a)
            moments[b] = self.moments_of(b)

    def reroute(self) -> None:
        """Let each individual take up sightings that nobody has, and give up those that it is better without."""
        sketch = self._sketch
        is_spare = self.owners() < 0
        is_spare[: self.pinned] = False
        times = self.seen.times
        for individual, members in enumerate(self.members):
            if not len(members):
                continue
            pinned, free = np.split(members, [np.searchsorted(members, self.pinned)])
            spare = np.flatnonzero(is_spare)
            if not self._count:
                first, last = times[members[[0, -1]]]
                spare = spare[(times[spare] >= first - LONGEST_STEP) & (times[spare] <= last + LONGEST_STEP)]
            candidates = np.concatenate([pinned[-1:], np.union1d(free, spare)])
            is_chosen = best_route(
                self.seen,
                sketch.motion,
                sketch.velocities,
                sketch.evidence,
                candidates,
                ~is_spare[candidates],
                sketch.is_erratic,
                len(pinned) > 0,
            )
            is_spare[candidates] = ~is_chosen
            self._give(individual, np.concatenate([pinned[:-1], candidates[is_chosen]]))

    def owners(self) -> np.ndarray:
        """(n,) each sighting's individual, or -1."""
        owners = np.full(len(self.seen.times), -1)
        for individual, members in enumerate(self.members):
            owners[members] = individual
        return owners
