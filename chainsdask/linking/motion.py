"""What it costs to take two sightings for one individual, going by its motion and its pose.

Moves are in the individuals' own lengths, and time is in the frames that the run covers. Costs are minus log odds. How
far and how steadily the individuals move is learned from the video, so it does not matter how often it was sampled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.linking.sightings import Sightings

FORBIDDEN = 1e4
"""The cost of a link between classes."""
LONGEST_STEP = 6
"""The most frames between sightings that count as one unbroken track. A longer absence is a gap."""
# Motion is learned at these lags, and says nothing beyond the last.
_LAGS = np.array([1, 2, 4, 8, 16, 32, 64])
_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 2000
# The share of each step that a velocity may take in. More follows turns sooner, and noise too.
_GAINS = (1.0, 0.5, 0.25, 0.12)
# No detector is steadier than this. Less would make a still animal's first step look like another animal's.
_LEAST_SPREAD = 0.04
# A part that moves further than this against the others is a stray, and counts no more.
_STRAY = 0.6
# The chances of a leap to anywhere in one frame, and of a pose that is unrelated to the last, as a flipped one is.
_LEAP, _NEW_POSE = 1e-4, 0.01
# The chance of a dart, in which an individual may go about this far in a frame, and turn. More keeps hold of the one
# fast animal among slow ones, and is less sure of every encounter.
_DART, _DART_SPREAD = 0.01, 0.5
# The most that a steady pose can multiply the odds of a dart by.
_DART_POSE_ODDS = 5
# Hiding in place grows likelier over so many frames out of sight, and ends about this squared distance away.
_HIDING_FRAMES, _HIDING_SQUARE = 80, 1.5
# However long the gap, these chances of having leapt and of having hidden leave some for having gone on.
_MOST_LEAPT, _MOST_HID = 0.2, 0.7
# The cost of one missed frame, and the power of an absence's length by which it grows rarer.
_MISSED_FRAME, _ABSENCE_POWER = 2.5, 1.2
# A fast individual strays further from its course: this much more variance at the usual speed.
_SPEED_VARIANCE = 0.5
UNKNOWN = complex(math.nan, math.nan)


class Motion(NamedTuple):
    """The arrays have an entry for each number of frames from 0. Spreads are upper quartiles."""

    reaches: np.ndarray
    """How far an individual goes on, as a multiple of its velocity."""
    spreads: np.ndarray
    """How far from there it is found."""
    strides: np.ndarray
    """How far it moves in all."""
    changes: np.ndarray
    """How much its pose changes, heading included."""
    unrelated_change: float
    """The same between two individuals."""
    gain: float
    area: float
    """Of the frame."""
    usual: float
    """The mean cost of a right link, which is taken off every cost."""


class Velocities(NamedTuple):
    """(n,) for each sighting: from the sightings before it on its track, and from those after. NaN if unknown."""

    arriving: np.ndarray
    leaving: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> "Velocities":
        return cls(np.full(count, UNKNOWN), np.full(count, UNKNOWN))


def vague_motion(area: float) -> Motion:
    """Enough for a first look at a video."""
    lags = np.arange(_LAGS[-1] + 1.0).clip(1)
    return Motion(
        reaches=0.7 * lags,
        spreads=0.4 * lags,
        strides=0.8 * lags,
        changes=np.full(len(lags), 0.25),
        unrelated_change=0.5,
        gain=0.5,
        area=area,
        usual=0.0,
    )


@kernel
def compared(seen: Sightings, i: int, j: int) -> tuple[complex, float]:
    """The move from sighting i to j, and the mean square by which their parts move otherwise."""
    length = (seen.lengths[i] + seen.lengths[j]) / 2
    total = 0.0
    move = 0j
    for part in range(seen.points.shape[1]):
        weight = seen.weights[i, part] * seen.weights[j, part]
        total += weight
        move += weight * (seen.points[j, part] - seen.points[i, part])
    move *= 1 / total
    change = 0.0
    for part in range(seen.points.shape[1]):
        rest = seen.points[j, part] - seen.points[i, part] - move
        change += seen.weights[i, part] * seen.weights[j, part] * min(_square(rest) / length**2, _STRAY**2)
    return move * (1 / length), change / total


@kernel
def _square(value: complex) -> float:
    return value.real**2 + value.imag**2


@kernel
def _density(square: float, spread_square: float) -> float:
    """Student's t on the plane, with four degrees of freedom and its upper quartile at the spread."""
    return 2 / (math.pi * spread_square) / (1 + square / spread_square) ** 3


@kernel
def link_cost(seen: Sightings, motion: Motion, velocities: Velocities, i: int, j: int) -> float:
    """For sighting j being the next one of the individual of sighting i.

    It has gone on as it was going, has darted, has hidden where it was, or has leapt to anywhere. The last two grow
    likelier with the gap.
    """
    if seen.classes[i] != seen.classes[j]:
        return FORBIDDEN
    frames = seen.times[j] - seen.times[i]
    lag = min(frames, len(motion.reaches) - 1)
    move, change = compared(seen, i, j)
    leapt = min(_LEAP * frames * frames, _MOST_LEAPT)
    hid = min((frames - 1) / _HIDING_FRAMES, _MOST_HID)
    otherwise = leapt + hid * motion.area * _density(_square(move), _HIDING_SQUARE)
    went_on = (1 - leapt - hid) * motion.area

    odds = 1.0
    known = 0
    for velocity in (velocities.arriving[i], velocities.leaving[j]):
        if not math.isnan(velocity.real):
            widening = 1 + _SPEED_VARIANCE * _square(velocity) / motion.strides[1] ** 2
            spread_square = motion.spreads[lag] ** 2 * widening
            odds *= otherwise + went_on * _density(_square(move - motion.reaches[lag] * velocity), spread_square)
            known += 1
    if known == 0:
        odds = otherwise + went_on * _density(_square(move), motion.strides[lag] ** 2)
    elif known == 2:
        odds = math.sqrt(odds)

    pose_odds = _density(change, motion.changes[lag] ** 2) / _density(change, motion.unrelated_change**2)
    new_pose = _NEW_POSE + hid
    dart_square = _DART_SPREAD**2 * lag + (2 * motion.strides[lag]) ** 2
    darted = _DART * motion.area * _density(_square(move), dart_square) * (1 + min(pose_odds, _DART_POSE_ODDS)) / 2
    absence = 0.0 if frames == 1 else _MISSED_FRAME + _ABSENCE_POWER * math.log(frames - 1)
    return absence - math.log(odds * (new_pose + (1 - new_pose) * pose_odds) + darted) - motion.usual


@kernel
def link_costs(
    seen: Sightings, motion: Motion, velocities: Velocities, earlier: np.ndarray, later: np.ndarray
) -> np.ndarray:
    costs = np.empty(len(earlier))
    for k in range(len(earlier)):
        costs[k] = link_cost(seen, motion, velocities, earlier[k], later[k])
    return costs


@kernel
def next_velocity(velocity: complex, steps: int, move: complex, frames: int, gain: float) -> tuple[complex, int]:
    """A velocity and the number of steps that it is from, after one more move. A gap ends it."""
    if frames > LONGEST_STEP:
        return UNKNOWN, 0
    step = move * (1 / frames)
    if steps == 0:
        return step, 1
    return velocity + max(gain, 1 / (steps + 1)) * (step - velocity), steps + 1


@kernel
def _smoothed(moves: np.ndarray, frames: np.ndarray, gain: float) -> np.ndarray:
    """The velocity after each move."""
    smoothed = np.empty(len(moves), np.complex128)
    velocity = UNKNOWN
    steps = 0
    for k in range(len(moves)):
        velocity, steps = next_velocity(velocity, steps, moves[k], frames[k], gain)
        smoothed[k] = velocity
    return smoothed


@kernel
def _comparisons(seen: Sightings, earlier: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moves = np.empty(len(earlier), np.complex128)
    changes = np.empty(len(earlier))
    for k in range(len(earlier)):
        moves[k], changes[k] = compared(seen, earlier[k], later[k])
    return moves, changes


def measure_velocities(seen: Sightings, gain: float, order: np.ndarray, breaks: np.ndarray, into: Velocities) -> None:
    """Along tracks that lie end to end in `order`, with (len(order) - 1,) `breaks` true between two of them."""
    moves, _ = _comparisons(seen, order[:-1], order[1:])
    frames = np.where(breaks, LONGEST_STEP + 1, np.diff(seen.times[order]))
    into.arriving[order[:1]] = into.leaving[order[-1:]] = UNKNOWN
    into.arriving[order[1:]] = _smoothed(moves, frames, gain)
    into.leaving[order[:-1]] = _smoothed(moves[::-1].copy(), frames[::-1].copy(), gain)[::-1]


def velocities_along(seen: Sightings, tracks: np.ndarray, gain: float) -> Velocities:
    """`tracks` is (n,), the number of each sighting's track."""
    order = np.argsort(tracks, kind="stable")
    velocities = Velocities.unknown(len(tracks))
    measure_velocities(seen, gain, order, np.diff(tracks[order]) != 0, velocities)
    return velocities


def learned_motion(seen: Sightings, tracks: np.ndarray, area: float) -> Motion:
    """From (n,) tracks that are mostly right. It stays vague if they are too short to learn from."""
    pairs = [pair for lag in _LAGS if len((pair := _lagged(seen, tracks, lag))[0]) >= _FEWEST_SAMPLES]
    if len(pairs) < 2:
        return vague_motion(area)
    moves, changes = zip(*(_comparisons(seen, *pair) for pair in pairs))
    strides = [_upper_quartile(np.abs(some)) for some in moves]
    lags = np.array([seen.times[later[0]] - seen.times[earlier[0]] for earlier, later in pairs])

    def fitted(velocities: Velocities, k: int) -> tuple[float, float]:
        """The reach and the spread at the k-th lag."""
        velocity = np.nan_to_num(velocities.arriving[pairs[k][0]])
        weights = 1 / (1 + _SPEED_VARIANCE * np.abs(velocity / strides[0]) ** 2)
        reach = np.sum(weights * (moves[k] * velocity.conj()).real) / (np.sum(weights * np.abs(velocity) ** 2) + 1e-9)
        reach = float(np.clip(reach, 0, lags[k]))
        return reach, _upper_quartile(np.abs(moves[k] - reach * velocity) * np.sqrt(weights))

    options = {gain: velocities_along(seen, tracks, gain) for gain in _GAINS}
    gain = min(options, key=lambda gain: math.prod(fitted(options[gain], k)[1] for k in range(min(len(pairs), 3))))
    reaches, spreads = zip(*(fitted(options[gain], k) for k in range(len(pairs))))
    pose_changes = [_upper_quartile(np.sqrt(some)) for some in changes]
    earlier, later = pairs[0]
    _, unrelated = _comparisons(seen, earlier, np.random.default_rng(0).permutation(later))
    unrelated_change = max(_upper_quartile(np.sqrt(unrelated)), *pose_changes)
    motion = Motion(
        reaches=_for_every_lag(lags, reaches, 1),
        spreads=np.maximum.accumulate(_for_every_lag(lags, spreads, 1)),
        strides=np.maximum.accumulate(_for_every_lag(lags, strides, 1)),
        changes=_for_every_lag(lags, pose_changes, 0.5).clip(max=unrelated_change),
        unrelated_change=unrelated_change,
        gain=gain,
        area=area,
        usual=0.0,
    )
    return motion._replace(usual=float(link_costs(seen, motion, options[gain], earlier, later).mean()))


def _lagged(seen: Sightings, tracks: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Some pairs of sightings that are on one track, `lag` frames apart."""
    keys = tracks * (seen.times.max(initial=0) + lag + 1) + seen.times
    order = np.argsort(keys, kind="stable")
    earlier = order[:: len(order) // _MOST_SAMPLES + 1]
    later = order[np.searchsorted(keys[order], keys[earlier] + lag).clip(max=len(order) - 1)]
    is_found = keys[later] == keys[earlier] + lag
    return earlier[is_found], later[is_found]


def _upper_quartile(values: np.ndarray) -> float:
    return max(float(np.quantile(values, 0.75)), _LEAST_SPREAD)


def _for_every_lag(lags: np.ndarray, values: Sequence[float], power: float) -> np.ndarray:
    """Past the last of the `lags`, values grow as this power of the lag."""
    every = np.arange(_LAGS[-1] + 1.0)
    return np.interp(every, lags, np.asarray(values)) * (every / lags[-1]).clip(1) ** power
