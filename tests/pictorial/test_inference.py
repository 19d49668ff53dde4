import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import refined_peak, responses
from chainsdask.pictorial.trees import MaxSum, log_marginals, rooted, through_table

sides, seeds = st.integers(1, 9), st.integers(0, 9999)


@given(sides, sides, sides, sides, st.sampled_from([1, 2, 0.7]), seeds)
def test_the_distance_transform_equals_brute_force(rows, columns, down, across, step, seed):
    rng = np.random.default_rng(seed)
    scores = np.where(rng.random((2, rows, columns)) < 0.3, -np.inf, rng.integers(-3, 4, (2, rows, columns)))
    stiffness, anchors = np.exp(rng.normal(-1, 2, (2, 2))), rng.normal(0, 3, (2, 2))
    best, where = distance_transform(scores, stiffness, anchors, (down, across), step)
    places = np.stack(np.indices((rows, columns))[::-1], -1)
    for n, y, x in np.ndindex(best.shape):
        totals = scores[n] - (places - step * np.array([x, y]) - anchors[n]) ** 2 @ stiffness[n]
        np.testing.assert_allclose([best[n, y, x], totals.flat[where[n, y, x]]], totals.max(), rtol=1e-5, atol=1e-5)


@given(st.integers(1, 6), seeds)
def test_max_sum_equals_brute_force_on_any_tree(count, seed):
    rng = np.random.default_rng(seed)
    parents = rooted([(node, int(rng.integers(node))) for node in range(1, count)], count, int(rng.integers(count)))
    scores = [rng.normal(size=rng.integers(1, 4)) for _ in range(count)]
    tables = [rng.normal(size=(len(scores[parent]), len(child))) for parent, child in zip(parents, scores)]

    def total(states):
        return sum(
            scores[i][state] + (tables[i][states[parents[i]], state] if parents[i] >= 0 else 0)
            for i, state in enumerate(states)
        )

    solved = MaxSum(parents, scores, lambda child, totals: through_table(totals, tables[child]))
    best = max(map(total, itertools.product(*(range(len(node)) for node in scores))))
    assert (solved.best.max(), total(solved.states())) == pytest.approx((best, best))


@given(sides, sides, st.integers(1, 4), st.integers(1, 4), seeds)
def test_filter_responses_equal_plain_correlation(rows, columns, height, width, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, columns, 8)).astype("f4")
    filters = rng.normal(size=(3, height, width, 8)).astype("f4")
    scores = responses(features, filters)
    assert scores.shape == (3, max(rows - height + 1, 0), max(columns - width + 1, 0))
    for n, y, x in np.ndindex(scores.shape):
        assert scores[n, y, x] == pytest.approx((features[y : y + height, x : x + width] * filters[n]).sum(), abs=1e-4)


@given(st.integers(1, 5), st.integers(0, 99))
def test_marginals_equal_sums_over_every_configuration(nodes, seed):
    rng = np.random.default_rng(seed)
    parents = [-1, *(int(rng.integers(node)) for node in range(1, nodes))]
    scores, tables, sums = rng.normal(0, 2, (nodes, 3)), rng.normal(0, 2, (nodes, 3, 3)), np.zeros((nodes, 3))
    for states in np.ndindex(*[3] * nodes):
        links = sum(tables[node, states[parents[node]], states[node]] for node in range(1, nodes))
        sums[range(nodes), states] += np.exp(scores[range(nodes), states].sum() + links)
    np.testing.assert_allclose(np.exp(log_marginals(parents, scores, tables)), sums / sums.sum(1, keepdims=True))


def test_a_peak_is_refined_to_the_top_of_its_parabola_except_across_a_border():
    y, x = np.indices((5, 6))
    scores = -((x - 3.3) ** 2) - 2 * (y + 0.2) ** 2
    np.testing.assert_allclose(refined_peak(scores, 0, 3), [3.3, 0])
