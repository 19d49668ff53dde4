"""How drawn animals move about a square arena. Lengths are in animals' lengths, and places are complex numbers."""

from typing import NamedTuple

import numpy as np

_WALK, _REST, _HUDDLE, _HIDE = range(4)
# For each of those: how often it is chosen, and the range of the frames that it lasts.
_CHANCES = np.array([0.66, 0.14, 0.15, 0.05])
_DURATIONS = np.array([(30, 120), (20, 120), (80, 300), (150, 1500)])
_SPEEDS = (0.04, 0.12)
# In radians for each frame.
_FASTEST_TURN, _TURN_NOISE = 0.15, 0.03
_SHELTER, _WALL = 2.2, 0.6
# Animals that are not walking push each other this far apart. Walking ones climb over each other.
_ELBOW_ROOM = 0.45


class Lives(NamedTuple):
    """The arrays are (frames, animals)."""

    places: np.ndarray
    headings: np.ndarray
    bends: np.ndarray
    is_walking: np.ndarray
    """Whether it is on its way somewhere, rather than resting, huddling or hiding."""
    shelter: float
    """The side of the roof in the top left corner, or 0."""


def wander(rng: np.random.Generator, count: int, frames: int, side: float, hiding: bool, huddling: bool) -> Lives:
    """Each animal walks to a goal, rests, seeks another's company or hides, for a while, and then chooses again."""
    shelter = _SHELTER if hiding else 0.0
    chances = _CHANCES * np.array([True, True, huddling and count > 1, hiding])

    def open_place() -> complex:
        while max(place := rng.uniform(_WALL, side - _WALL, 2)) < shelter + _WALL:
            pass
        return complex(*place)

    places = np.array([open_place() for _ in range(count)])
    headings = rng.uniform(-np.pi, np.pi, count)
    goals = places.copy()
    friends = np.arange(count)
    doings = np.zeros(count, int)
    until = np.zeros(count, int)
    paces, speeds, bends = np.zeros((3, count))
    shape = (frames, count)
    lives = Lives(np.empty(shape, complex), np.empty(shape), np.empty(shape), np.empty(shape, bool), shelter)
    for number in range(frames):
        has_arrived = (doings == _WALK) & (np.abs(goals - places) < _WALL)
        for i in np.flatnonzero((until <= number) | has_arrived):
            doings[i] = rng.choice(len(chances), p=chances / chances.sum())
            until[i] = number + rng.integers(*_DURATIONS[doings[i]])
            paces[i] = 0 if doings[i] == _REST else rng.uniform(*_SPEEDS)
            goals[i] = complex(*rng.uniform(0.8, 1.1, 2)) if doings[i] == _HIDE else open_place()
            friends[i] = (i + rng.integers(1, max(count, 2))) % count
        ways = np.where(doings == _HUDDLE, places[friends], goals) - places
        is_walking = (np.abs(ways) > _WALL) & (paces > 0)
        turns = np.angle(ways * np.exp(-1j * headings)).clip(-_FASTEST_TURN, _FASTEST_TURN) * is_walking
        headings = headings + turns + rng.normal(0, _TURN_NOISE, count)
        bends += 0.2 * (8 * turns - bends) + rng.normal(0, 0.03, count)
        speeds += 0.25 * (paces * is_walking - speeds)
        offsets = places[:, None] - places
        squeezes = (_ELBOW_ROOM - np.abs(offsets)).clip(0) * offsets / (np.abs(offsets) + 1e-9)
        places = places + speeds * np.exp(1j * headings) + 0.1 * squeezes.sum(1) * ~is_walking
        places = places.real.clip(_WALL, side - _WALL) + 1j * places.imag.clip(_WALL, side - _WALL)
        lives.places[number] = places
        lives.headings[number] = headings
        lives.bends[number] = bends
        lives.is_walking[number] = is_walking
    return lives
