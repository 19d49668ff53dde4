import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.core.method import InlineRunner
from chainsdask.core.storable import in_memory
from chainsdask.features.quantisation import quantise
from chainsdask.index.density import neighbour_weights
from chainsdask.index.exact import nearest
from chainsdask.index.shards import VectorChunk, index_chunks
from chainsdask.index.vectors import STEPS


@given(st.integers(1, 1200), st.integers(1, 30), st.integers(0, 99))
def test_exact_search_equals_sorting(count, k, seed):
    rng = np.random.default_rng(seed)
    rows, queries = (rng.integers(-127, 128, (n, 64)).astype(np.int8) for n in (count, 7))
    squared = ((queries[:, None].astype(int) - rows) ** 2).sum(2)
    found, least = nearest(rows, queries, k)
    np.testing.assert_array_equal(least[:, :count], np.sort(squared)[:, :k])
    np.testing.assert_array_equal(np.take_along_axis(squared, found, 1)[:, :count], least[:, :count])
    assert np.isinf(least[:, count:]).all()


@pytest.fixture(scope="module")
def cloud():
    rng = np.random.default_rng(0)
    vectors = quantise(np.tanh(rng.normal(size=(20_300, 10)) @ rng.normal(size=(10, 64)) / 3) / 5, STEPS)
    return vectors[300:], vectors[:300]


def index_of(rows, shard_rows):
    return in_memory(index_chunks(list(map(VectorChunk, np.array_split(rows, 5))), InlineRunner(), shard_rows))


def recall(found, true):
    return np.mean([len(set(ours) & set(theirs)) for ours, theirs in zip(found, true)]) / true.shape[1]


def test_shards_match_a_single_pynndescent_graph_s_recall(compiled_shards, cloud):
    rows, queries = cloud
    true = nearest(rows, queries, 25)[0]
    single = in_memory(index_chunks([VectorChunk(rows)], InlineRunner(), len(rows), exact_rows=0))
    sharded = index_of(rows, 2500)
    assert (len(single.graph.shard_sizes), len(sharded.graph.shard_sizes)) == (1, 8)
    assert sharded.graph.shard_sizes.max() < 2 * 2500
    assert sorted(sharded.graph.rows) == list(range(len(rows)))
    recalls = [recall(index.search(queries, 25).rows, true) for index in (single, sharded)]
    assert recalls[1] > max(recalls[0] - 0.01, 0.9)


def test_an_urgent_index_is_as_good_without_pynndescent(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynndescent", None)
    rows, queries = cloud
    index = in_memory(index_chunks([VectorChunk(rows)], InlineRunner(), len(rows) // 3, is_urgent=True))
    assert (
        len(index.graph.shard_sizes) > 1 and recall(index.search(queries, 25).rows, nearest(rows, queries, 25)[0]) > 0.9
    )


def test_an_answer_does_not_depend_on_its_batch(compiled_shards, cloud):
    rows, queries = cloud
    index = index_of(rows[:6000], 2000)
    together, squared = index.search(queries[:40], 25)
    np.testing.assert_array_equal(together, np.vstack([index.search(query[None], 25).rows for query in queries[:40]]))
    np.testing.assert_allclose(
        squared, ((rows[together].astype(int) - queries[:40, None]) ** 2).sum(2) / 200**2, rtol=1e-5
    )


def test_identical_vectors_still_build_and_answer(compiled_shards):
    rows = np.repeat(np.eye(64, dtype=np.int8)[:3] * 100, 1000, axis=0)
    found, squared = index_of(rows, 1000).search(rows[::1000], 5)
    assert (found[:, 0] // 1000).tolist() == [0, 1, 2]
    assert not squared[:, 0].any()


def test_a_small_index_has_no_graph(cloud):
    assert index_of(cloud[0], 100_000).graph is None


def test_weights_are_shares_and_absent_neighbours_have_none():
    weights = neighbour_weights(np.array([[500.0, 500.15, np.inf], [np.inf] * 3]), 0.15)
    np.testing.assert_allclose(weights, [[1 / (1 + 1 / np.e), 1 / (1 + np.e), 0], [0, 0, 0]], atol=1e-6)
