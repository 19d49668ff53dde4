"""Telling individuals apart through a video, a window at a time.

Each window starts from every individual's last sightings and its looks so far, so one that has been out of sight for
any length of time can come back as itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from chainsdask.linking.appearance import LookMoments
from chainsdask.linking.census import Census
from chainsdask.linking.certainty import Span, spans_of
from chainsdask.linking.encounters import Encounter
from chainsdask.linking.naming import Cast, Namer
from chainsdask.linking.sightings import SeenFrame, Sightings, gathered
from chainsdask.linking.sketch import Sketch, sketch_of
from chainsdask.linking.tracks import MOST_REMEMBERED, Tracks

# Looks are learned from so many of each individual's first ones, in turn. More steps are slower, and surer.
_HORIZONS = (8, 20, 50, 125)
_MOST_ROUNDS = 3
# Enough to give a velocity.
_CARRIED_SIGHTINGS = 8


class Settled(NamedTuple):
    """What became of some frames."""

    instances: list[np.ndarray]
    """For each frame, the instance of each of its individuals, or -1 for one that is left out."""
    encounters: list[Encounter]
    left_out: int
    """The sightings that seem real, and are nobody's."""


class _Carried(NamedTuple):
    """What one window hands on to the next."""

    seen: Sightings
    owners: np.ndarray
    """(n,) positions among the `instances`."""
    instances: list[int]
    pasts: list[LookMoments]
    numbers: dict[int, int]
    """The number of the frame at the time just after each sighting, and at its own."""


class Identities:
    def __init__(self, cast: Cast, census: Census) -> None:
        self._cast = cast
        self._census = census
        self._count = None if cast.comes_and_goes else census.individuals
        self._carried: _Carried | None = None
        self._time = 0
        self.namer = Namer(cast, census.individuals)
        self.found = 0
        """How many individuals there have been."""

    def settle(self, frames: Sequence[SeenFrame], count: int) -> Settled:
        """Decide the first `count` of these frames, which are the next in the video. The rest show what comes of it."""
        start = self._time
        self._time += count
        seen, looks = gathered(frames, start, self._cast.as_boxes)
        carried = self._carried or _Carried(seen.chosen(np.arange(0)), np.arange(0), [], [], {})
        numbers = carried.numbers | {start + position: frame.number for position, frame in enumerate(frames)}
        pinned = len(carried.owners)
        settled_count = pinned + int(np.searchsorted(seen.times, self._time))
        if settled_count == pinned:
            self._carried = carried._replace(numbers=_numbers_around(carried.seen, numbers))
            return Settled([np.arange(0)] * count, [], 0)
        seen = carried.seen.then(seen)
        looks = np.pad(looks, [(pinned, 0), (0, 0)])
        overview, metric = self._census.overview, self._census.metric
        sketch = sketch_of(seen, frames[0].area, overview.usual_score, overview.frames)
        tracks = Tracks(seen, sketch, metric.features(looks), metric, carried.owners, carried.pasts, self._count)
        self._improve(tracks, len(carried.instances))

        settled = [members[members < settled_count] for members in tracks.members]
        instances = self._named(settled, carried.instances, looks, sketch)
        spans = [span for span in spans_of(tracks, self._time) if min(instances[list(span.individuals)]) >= 0]
        self._carried = self._carry(tracks, settled, instances, numbers)
        given = np.append(instances, -1)[tracks.owners()[pinned:settled_count]]
        return Settled(
            instances=np.split(given, np.cumsum([len(frame.table) for frame in frames[: count - 1]])),
            encounters=[_encounter(span, instances, numbers) for span in spans],
            left_out=int(np.sum((given < 0) & (sketch.is_solid & (sketch.evidence > 1))[pinned:settled_count])),
        )

    def _improve(self, tracks: Tracks, known: int) -> None:
        """Lower the cost of the tracks, while learning from them what each individual looks like."""
        everyone = range(len(tracks.members))
        if not everyone:
            return
        tracks.reroute()
        if self._census.metric.ratios.size and self._count:
            self._sort_by_looks(tracks, is_first_sight=known < self._count)
        for _ in range(_MOST_ROUNDS):
            tracks.learn_looks([tracks.moments_of(individual) for individual in everyone])
            if not tracks.exchange():
                break
        tracks.reroute()

    def _sort_by_looks(self, tracks: Tracks, is_first_sight: bool) -> None:
        """Motion alone soon mixes all the individuals, so their means must first come from elsewhere."""
        everyone = range(len(tracks.members))
        means, gallery = self._census.means, self._cast.gallery
        if means is None and gallery is not None and len(everyone) <= len(gallery.identities):
            means = self._census.metric.features(gallery.means)
        if means is not None and is_first_sight:
            tracks.learn_looks(_nearest([tracks.moments_of(individual) for individual in everyone], means))
            for _ in range(_MOST_ROUNDS):
                if not tracks.exchange():
                    break
        if self._census.means is None or not is_first_sight:
            least_past = min(tracks.moments_of(individual, before=0).weight for individual in everyone)
            # Where every past is longer than the horizons, looks are learned from the pasts alone.
            for horizon in [horizon for horizon in _HORIZONS if horizon > least_past] or [0]:
                tracks.learn_looks([tracks.moments_of(individual, most_looks=horizon) for individual in everyone])
                tracks.exchange()
        tracks.unmix()

    def _named(self, settled: list[np.ndarray], known: list[int], looks: np.ndarray, sketch: Sketch) -> np.ndarray:
        """Each individual's instance, or -1 if it has not been seen yet."""
        instances = np.full(len(settled), -1)
        instances[: len(known)] = known
        new = sorted((i for i in range(len(known), len(settled)) if len(settled[i])), key=lambda i: settled[i][0])
        weights = sketch.novelty * sketch.clarity + 1e-9
        means = [np.average(looks[settled[i]], 0, weights[settled[i]]) for i in new]
        instances[new] = self.namer.instances(np.reshape(means, (len(new), looks.shape[1])))
        self.found += len(new)
        return instances

    def _carry(
        self, tracks: Tracks, settled: list[np.ndarray], instances: np.ndarray, numbers: dict[int, int]
    ) -> _Carried:
        latest_first = sorted(np.flatnonzero(instances >= 0).tolist(), key=lambda i: -settled[i][-1])
        kept = latest_first[: self._census.individuals + MOST_REMEMBERED]
        owners = np.full(len(tracks.seen.times), -1)
        for position, individual in enumerate(kept):
            owners[settled[individual][-_CARRIED_SIGHTINGS:]] = position
        seen = tracks.seen.chosen(np.flatnonzero(owners >= 0))
        pasts = [tracks.moments_of(individual, before=self._time).faded() for individual in kept]
        return _Carried(seen, owners[owners >= 0], instances[kept].tolist(), pasts, _numbers_around(seen, numbers))


def _nearest(moments: Sequence[LookMoments], means: np.ndarray) -> list[LookMoments]:
    """For each individual's moments, a guess at the one of the (at least as many, features) means that is its."""
    distances = cdist([one.mean for one in moments], means, "sqeuclidean")
    _, chosen = linear_sum_assignment(distances * [[one.weight > 0] for one in moments])
    return [LookMoments.about(mean) for mean in means[chosen]]


def _numbers_around(seen: Sightings, numbers: dict[int, int]) -> dict[int, int]:
    return {time: numbers[time] for time in np.union1d(seen.times, seen.times + 1).tolist() if time in numbers}


def _encounter(span: Span, instances: np.ndarray, numbers: dict[int, int]) -> Encounter:
    who = tuple(sorted(instances[list(span.individuals)].tolist()))
    # A gap that ends as a window starts has its last frame in the window before.
    last = numbers.get(span.last) or numbers[span.last + 1] - 1
    return Encounter(numbers[span.first], last, who, "gap" if len(who) == 1 else "encounter", round(span.certainty, 4))
