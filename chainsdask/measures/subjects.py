"""Everything that is measured of one individual, or of one pair, a stretch of frames at a time."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from chainsdask.measures import body, kinematics
from chainsdask.measures.tallies import Clock, Tally, quotient
from chainsdask.measures.zones import ZoneTracker

LENGTH_DECIMALS, SECONDS_DECIMALS, SHARE_DECIMALS, ANGLE_DECIMALS = 4, 4, 4, 2


@dataclasses.dataclass(frozen=True)
class Ruler:
    """What to measure in one recording. Lengths are in its `unit`, and parts are columns of the poses."""

    unit: str
    centre_parts: list[int]
    """The parts whose centre is the individual's place."""
    shape: np.ndarray
    """(centre parts,) their usual pose."""
    min_move: float
    still_speed: float
    near: float | None
    zones: Mapping[str, np.ndarray]
    """(corners,) points as x + iy."""
    distances: Mapping[str, tuple[int, ...]]
    angles: Mapping[str, tuple[int, ...]]


class Column(NamedTuple):
    name: str
    values: np.ndarray
    """NaN for an empty cell."""
    decimals: int = 0


class _Subject:
    def __init__(self, ruler: Ruler, bins: range) -> None:
        self.bins = bins
        self._ruler = ruler
        self._tallies: dict[str, Tally] = defaultdict(lambda: Tally(bins))

    def _tallied(self, clock: Clock, name: str, values: np.ndarray, decimals: int = 0) -> Column:
        self._tallies[name].add(clock, values)
        return Column(name, values, decimals)

    def _tally(self, name: str, in_bins: bool) -> Tally:
        return self._tallies[name] if in_bins else self._tallies[name].whole()


class Individual(_Subject):
    def __init__(self, ruler: Ruler, bins: range) -> None:
        super().__init__(ruler, bins)
        self._odometer = kinematics.Odometer(ruler.min_move)
        self._zone_trackers = {name: ZoneTracker(corners, ruler.min_move) for name, corners in ruler.zones.items()}

    def advance(
        self, clock: Clock, poses: np.ndarray, is_bridged: np.ndarray, own: slice
    ) -> tuple[np.ndarray, list[Column]]:
        """The places and the columns of the `own` frames. The others are their margins, and are not counted.

        `poses` is (frames, parts) smoothed points as x + iy, and `is_bridged` says which of them fill a gap.
        """
        ruler, unit = self._ruler, self._ruler.unit
        central = poses[:, ruler.centre_parts]
        places = body.centres(central, ruler.shape)
        steps = body.steps(central, places)
        path = kinematics.walked(places, steps)
        travel = self._odometer.advance(clock.times, places, steps, own)
        speeds = kinematics.speeds(clock.times, path)[own]
        is_still = kinematics.stillness(clock.times, path, ruler.still_speed)[own]
        is_guessed = (is_bridged[:, ruler.centre_parts] | np.isnan(central)).all(1)[own]
        clock = clock.cut(own)
        poses = poses[own]
        places = places[own]
        is_tracked = ~np.isnan(places)

        def while_tracked(name: str, values: np.ndarray, decimals: int = 0) -> Column:
            return self._tallied(clock, name, np.where(is_tracked, values, np.nan), decimals)

        columns = [
            Column(f"x_{unit}", places.real, LENGTH_DECIMALS),
            Column(f"y_{unit}", places.imag, LENGTH_DECIMALS),
            while_tracked("bridged", is_guessed),
            while_tracked(f"distance_{unit}", travel.distances, LENGTH_DECIMALS),
            Column(f"speed_{unit}_s", speeds, LENGTH_DECIMALS),
            while_tracked("moving", ~is_still),
        ]
        for name, zone_tracker in self._zone_trackers.items():
            visits = zone_tracker.advance(places, travel.waypoints)
            columns += [while_tracked(f"in_{name}", visits.is_inside), while_tracked(f"enters_{name}", visits.is_entry)]
        for name, (start, end) in ruler.distances.items():
            lengths = np.abs(poses[:, end] - poses[:, start])
            columns.append(self._tallied(clock, f"{name}_{unit}", lengths, LENGTH_DECIMALS))
        for name, parts in ruler.angles.items():
            degrees = kinematics.angles(*(poses[:, part] for part in parts))
            columns.append(self._tallied(clock, f"{name}_deg", degrees, ANGLE_DECIMALS))
        return places, columns

    @property
    def tracked_seconds(self) -> float:
        return float(self._tallies["moving"].seconds.sum())

    def figures(self, seconds: np.ndarray, in_bins: bool) -> list[Column]:
        """For each of its bins, or for the whole recording. `seconds` is how long each of those lasts."""
        unit = self._ruler.unit
        distance = self._tally(f"distance_{unit}", in_bins)
        moving = self._tally("moving", in_bins)
        columns = [
            Column("tracked_share", quotient(distance.seconds, seconds), SHARE_DECIMALS),
            Column("bridged_share", quotient(self._tally("bridged", in_bins).integral, seconds), SHARE_DECIMALS),
            Column(f"distance_{unit}", distance.if_seen(distance.total), LENGTH_DECIMALS),
            Column(f"mean_speed_{unit}_s", quotient(distance.total, distance.seconds), LENGTH_DECIMALS),
            Column("moving_s", moving.if_seen(moving.integral), SECONDS_DECIMALS),
            Column("still_s", moving.if_seen((moving.seconds - moving.integral).clip(0)), SECONDS_DECIMALS),
        ]
        for name in self._ruler.zones:
            inside = self._tally(f"in_{name}", in_bins)
            entries = self._tally(f"enters_{name}", in_bins)
            columns += [
                Column(f"{name}_s", inside.if_seen(inside.integral), SECONDS_DECIMALS),
                Column(f"{name}_entries", entries.if_seen(entries.total)),
                Column(f"{name}_latency_s", inside.first, SECONDS_DECIMALS),
            ]
        named = [(name, unit, LENGTH_DECIMALS) for name in self._ruler.distances]
        named += [(name, "deg", ANGLE_DECIMALS) for name in self._ruler.angles]
        for name, ending, decimals in named:
            tally = self._tally(f"{name}_{ending}", in_bins)
            columns += _spread(f"{name}_{ending}", tally, decimals)
            columns.append(Column(f"{name}_tracked_share", quotient(tally.seconds, seconds), SHARE_DECIMALS))
        return columns


class Pair(_Subject):
    def advance(self, clock: Clock, places: np.ndarray, other_places: np.ndarray) -> list[Column]:
        """The columns of these frames, from the two individuals' (frames,) places."""
        distances = np.abs(places - other_places)
        columns = [self._tallied(clock, f"distance_{self._ruler.unit}", distances, LENGTH_DECIMALS)]
        if self._ruler.near is not None:
            is_near = np.where(np.isnan(distances), np.nan, distances <= self._ruler.near)
            columns.append(self._tallied(clock, "near", is_near))
        return columns

    def figures(self, seconds: np.ndarray, in_bins: bool) -> list[Column]:
        name = f"distance_{self._ruler.unit}"
        distance = self._tally(name, in_bins)
        columns = [Column("tracked_share", quotient(distance.seconds, seconds), SHARE_DECIMALS)]
        columns += _spread(name, distance, LENGTH_DECIMALS)
        if self._ruler.near is not None:
            near = self._tally("near", in_bins)
            columns.append(Column("near_s", near.if_seen(near.integral), SECONDS_DECIMALS))
            columns.append(Column("near_latency_s", near.first, SECONDS_DECIMALS))
        return columns


def _spread(name: str, tally: Tally, decimals: int) -> list[Column]:
    return [
        Column(f"mean_{name}", tally.mean, decimals),
        Column(f"min_{name}", tally.least, decimals),
        Column(f"max_{name}", tally.greatest, decimals),
    ]
