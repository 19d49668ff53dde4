"""The fast paths, against trying every case."""

import itertools

import numpy as np
import pytest

from chainsdask.linking.certainty import sameness
from chainsdask.linking.duets import best_exchange, duet_of
from chainsdask.linking.looks import body_of, describe
from chainsdask.linking.motion import Velocities, link_costs, vague_motion
from chainsdask.linking.sightings import gathered
from chainsdask.training import arenas
from tests.linking.films import LENGTH, film_of, picture


@pytest.mark.parametrize("seed", range(4))
def test_the_chance_of_the_same_state_equals_the_sum_over_all_paths(seed):
    costs, against = np.random.default_rng(seed).normal(1, 2, (2, 6))
    paths = np.array([(0, *states) for states in itertools.product((0, 1), repeat=6)])
    weights = np.exp(-np.abs(np.diff(paths)) @ costs - paths[:, 1:] @ against)
    starts, stops = np.triu_indices(7)
    expected = weights @ (paths[:, starts] == paths[:, stops]) / weights.sum()
    np.testing.assert_allclose(sameness(costs, against, starts, stops), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_exchange_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    lives = [[arenas.Body(complex(*rng.normal(0, 8, 2)), rng.normal(), 0, LENGTH) for _ in range(7)] for _ in "ab"]
    seen, _ = gathered(film_of(lives).frames, 0, as_boxes=False)
    motion, velocities = vague_motion(50.0), Velocities.unknown(14)
    tracks = np.arange(14).reshape(7, 2).T.copy()
    against = rng.normal(0, 1, 7)

    def links(both):
        return np.array([link_costs(seen, motion, velocities, track[:-1], track[1:]) for track in both])

    def cost(is_exchanged):
        return links(np.where(is_exchanged, tracks[::-1], tracks)).sum() + against @ is_exchanged

    costs = np.zeros(14)
    costs[tracks[:, 1:]] = links(tracks)
    duet = duet_of(seen, motion, costs, tuple(tracks), pinned=0)
    best = min(cost(np.array(states)) for states in itertools.product((False, True), repeat=7))
    assert cost(best_exchange(seen, motion, velocities, costs, 5.0, duet, against)) == pytest.approx(best)


def test_looks_show_marks_whatever_the_heading_and_the_bend(rng):
    body = body_of(np.concatenate([arenas.animals(rng).poses for _ in range(8)]))
    assert body.length == pytest.approx(40, rel=0.1)

    def look(mark):
        animal = arenas.Body(128 + 128j, rng.uniform(0, 7), rng.normal(0, 0.4), 60, mark)
        seen, _ = gathered(film_of([[animal]]).frames, 0, as_boxes=False)
        return describe(picture([animal], rng), seen, body)[0].astype(float)

    looks = np.array([look(mark) for mark in (2, 2, 2, 4, 4, 4)])
    distances = np.linalg.norm(looks[:, None] - looks, axis=-1)
    assert max(distances[:3, :3].max(), distances[3:, 3:].max()) < distances[:3, 3:].min()
