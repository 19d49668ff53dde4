"""Following individuals from frame to frame, cheapest link first. Later steps mend what this gets wrong."""

from typing import NamedTuple

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.linking.motion import FORBIDDEN, Motion, Velocities, compared, link_cost, next_velocity
from chainsdask.linking.sightings import Sightings


class Rules(NamedTuple):
    most: int
    """Tracks in all."""
    memory: int
    """The frames for which a track waits for its next sighting."""
    newcomer: float
    """The cost of starting a track, while there is room for one."""


class Followed(NamedTuple):
    """(n,) for each sighting."""

    tracks: np.ndarray
    """Its track's number, or -1 if there was no room for it."""
    margins: np.ndarray
    """How much dearer the cheapest rival of the link to it was. 0 at the start of a track."""


def follow(seen: Sightings, motion: Motion, rules: Rules, given: np.ndarray | None = None) -> Followed:
    """The first sightings may have `given` tracks. Those of one frame are given all or none."""
    count = len(seen.times)
    followed = Followed(np.full(count, -1), np.zeros(count))
    if given is not None:
        followed.tracks[: len(given)] = given
    starts = np.append(np.unique(seen.times, return_index=True)[1], count)
    # The surer of two sightings is served first, when there is room for only one.
    surest_first = np.lexsort((-seen.scores, seen.times))
    latest = np.full(count + followed.tracks.max(initial=0) + 1, -1)
    _follow(seen, motion, rules, starts, surest_first, Velocities.unknown(count), latest, followed)
    return followed


@kernel
def _follow(
    seen: Sightings,
    motion: Motion,
    rules: Rules,
    starts: np.ndarray,
    surest_first: np.ndarray,
    velocities: Velocities,
    latest: np.ndarray,
    followed: Followed,
) -> None:
    """`starts` are where each frame's sightings start, and `latest` is room for each track's last sighting."""
    tracks = followed.tracks
    steps = np.zeros(len(tracks), np.int64)
    waiting = np.empty(len(latest), np.int64)
    waiting_count = 0
    track_count = 0
    for frame in range(len(starts) - 1):
        start = starts[frame]
        stop = starts[frame + 1]
        if tracks[start] < 0:
            kept = 0
            for track in waiting[:waiting_count]:
                if seen.times[start] - seen.times[latest[track]] <= rules.memory:
                    waiting[kept] = track
                    kept += 1
            waiting_count = kept
            costs = np.empty((waiting_count, stop - start))
            for row in range(waiting_count):
                for j in range(start, stop):
                    costs[row, j - start] = link_cost(seen, motion, velocities, latest[waiting[row]], j)
            room = rules.most - track_count
            _match(costs, rules.newcomer, room, waiting, tracks[start:stop], followed.margins[start:stop])

        for j in surest_first[start:stop]:
            if tracks[j] < 0 and track_count < rules.most:
                tracks[j] = track_count
            if tracks[j] < 0:
                continue
            track_count = max(track_count, tracks[j] + 1)
            i = latest[tracks[j]]
            latest[tracks[j]] = j
            if i < 0:
                waiting[waiting_count] = tracks[j]
                waiting_count += 1
            else:
                move, _ = compared(seen, i, j)
                frames = seen.times[j] - seen.times[i]
                velocity, steps[j] = next_velocity(velocities.arriving[i], steps[i], move, frames, motion.gain)
                velocities.arriving[j] = velocity


@kernel
def _match(
    costs: np.ndarray, newcomer: float, room: int, waiting: np.ndarray, tracks: np.ndarray, margins: np.ndarray
) -> None:
    """Fill in the `tracks` and `margins` of a frame's sightings, from (waiting tracks, sightings) costs."""
    rows, columns = costs.shape
    is_served = np.zeros(rows, np.bool_)
    for matched in range(min(rows, columns)):
        cheapest = FORBIDDEN
        best_row = best_column = -1
        for row in range(rows):
            if not is_served[row]:
                for column in range(columns):
                    if costs[row, column] < cheapest and tracks[column] < 0:
                        cheapest = costs[row, column]
                        best_row = row
                        best_column = column
        if best_row < 0 or (cheapest > newcomer and columns - matched <= room):
            return
        rival = newcomer
        for row in range(rows):
            if row != best_row:
                rival = min(rival, costs[row, best_column])
        for column in range(columns):
            if column != best_column:
                rival = min(rival, costs[best_row, column])
        is_served[best_row] = True
        tracks[best_column] = waiting[best_row]
        margins[best_column] = rival - cheapest
