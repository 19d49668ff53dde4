import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from chainsdask.chains import embedding, graph
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.inference import R, best_chain, chain_weights
from chainsdask.chains.objects.voting import object_peaks
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.selection import best_features, likelihood_ratios
from chainsdask.chains.strengths import strengths_of
from chainsdask.chains.votes import Peaks, VoteMap
from chainsdask.index.search import Neighbours


def small_graph(count, seed):
    rng = np.random.default_rng(seed)
    links = np.exp(rng.normal(0, 4, (count, count))) * (rng.random((count, count)) < 0.6) * (1 - np.eye(count))
    return links, rng.random(count) * (rng.random(count) < 0.8)


def walks(links, length):
    """Every walk of up to `length` features, with the product of its links."""
    for size in range(1, length + 1):
        for walk in itertools.product(range(len(links)), repeat=size):
            yield walk, np.prod([links[j, k] for k, j in itertools.pairwise(walk)])


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 999))
def test_matrix_inference_equals_enumerating_walks(count, length, seed):
    links, source = small_graph(count, seed)
    plain, powered = np.zeros((2, count, count))
    for walk, weight in walks(links, length):
        plain[walk[-1], walk[0]] += weight
        powered[walk[-1], walk[0]] += weight**R
    best = (powered @ source**R) ** (1 / R)
    for inference, expected in {
        "marginal": plain @ source,
        "mixed": best,
        "map": best,
        "entrywise": powered ** (1 / R) @ source,
    }.items():
        np.testing.assert_allclose(
            chain_weights(sparse.coo_array(links), source, length, inference), expected, rtol=1e-9
        )


@given(st.integers(2, 5), st.integers(0, 999))
def test_the_best_chain_is_the_heaviest_walk(count, seed):
    links, source = small_graph(count, seed)
    weights = {walk: weight * source[walk[0]] for walk, weight in walks(links, 4) if walk[-1] == 0}
    assert weights[tuple(best_chain(sparse.coo_array(links), source, 4, 0))] == pytest.approx(max(weights.values()))


@pytest.fixture
def scene(rng):
    """Test features whose neighbours are all the training features."""
    stored = rng.uniform(0, 2, (18, 2)).astype("f4")
    on_object = rng.random(18) < 0.8
    bank = FeatureBank(
        index=None,
        positions=stored,
        on_object=on_object,
        voters=np.tile(on_object[:, None], 2),
        views=np.arange(18, dtype="i4") // 6,
        targets=rng.uniform(0, 2, (3, 2, 2)).astype("f4"),
        log_extents=np.tile(np.float32([0.5, 1.5]), (3, 2, 1)),
        groups=np.arange(3),
        examples=np.arange(3),
    )
    positions, squared = rng.uniform(0, 2, (9, 2)).astype("f4"), rng.uniform(0, 0.5, (9, 18)).astype("f4")
    neighbours = Neighbours(np.tile(np.arange(18, dtype="i4"), (9, 1)), squared)
    return bank, squared, bank.matches(positions, neighbours, 0.15)


def test_the_pair_join_equals_a_kernel_density_over_pairs(scene):
    bank, squared, matches = scene
    at, stored, kernel = matches.positions, bank.positions, np.exp(-squared / 0.15)
    expected = np.zeros((9, 9))
    for j, k, a, b in np.ndindex(9, 9, 18, 18):
        if (
            bank.views[a] == bank.views[b]
            and bank.on_object[[a, b]].all()
            and 0.5 <= np.linalg.norm(at[j] - at[k]) <= 1.5
        ):
            misfit = ((at[j] - at[k] - stored[a] + stored[b]) ** 2).sum()
            expected[j, k] += kernel[j, a] * kernel[k, b] * np.exp(-misfit / (2 * 0.3**2))
    world = kernel.sum(1)
    np.testing.assert_allclose(
        graph.pair_density(matches, 0.3, least=0).toarray(), expected / np.outer(world, world), atol=1e-5
    )
    on_object = kernel @ bank.on_object
    np.testing.assert_allclose(
        graph.adjacency(matches, 0.3).toarray(), expected / np.outer(world, on_object), atol=2e-3
    )


def test_the_star_model_is_chains_of_one_feature(scene):
    matches = scene[2]
    star = strengths_of(matches, InferenceParams(gain=0.0), referenced=True)
    np.testing.assert_allclose(star, graph.source_vector(matches, InferenceParams.source_width, 1.0))
    np.testing.assert_allclose(strengths_of(matches, InferenceParams(gain=30.0, length=1), referenced=True), star)
    assert not np.allclose(strengths_of(matches, InferenceParams(gain=30.0), referenced=True), star)


@pytest.mark.parametrize("inference", ["marginal", "map"])
def test_the_peak_is_the_top_of_the_posterior(scene, rng, inference):
    bank, _, matches = scene
    vote_map, strengths = VoteMap(matches, bank.voters, bank.targets, reach=1.0), rng.random(9)
    peaks = (vote_map.map_peaks if inference == "map" else vote_map.peaks)(strengths, 0.25, 5)
    grid, power = np.mgrid[-2:4:0.05, -2:4:0.05].reshape(2, -1).T, R if inference == "map" else 1
    for target, (places, heights) in enumerate(zip(*peaks)):
        densities = vote_map.density(target, np.vstack([places[heights.argmax()], grid]), 0.25)
        posterior = ((densities * strengths) ** power).sum(1) ** (1 / power)
        assert posterior[0] > 0.9 * posterior.max()
        assert heights.max() == pytest.approx(posterior[0], rel=0.03)


def test_sharpness_is_a_narrow_density_over_a_wide_one(scene, rng):
    bank, _, matches = scene
    vote_map, strengths = VoteMap(matches, bank.voters, bank.targets, reach=1.0), rng.random(9)
    peaks = Peaks(*(array.astype(float) for array in vote_map.peaks(strengths, 0.3, 3)))
    for target, sharpness in enumerate(vote_map.sharpness(strengths, 0.3, peaks)):
        found = peaks.heights[target] > 0
        places = peaks.places[target, found]
        narrow, wide = (vote_map.density(target, places, width) @ strengths for width in (0.2, 0.6))
        np.testing.assert_allclose(sharpness[found], narrow / wide, rtol=1e-3)
        assert found.any() and not sharpness[~found].any()


def test_votes_in_one_cell_give_one_object_at_their_weighted_mean(scene):
    bank, _, matches = scene
    peaks = object_peaks(matches, matches.object_share, bank, bandwidth=100.0)
    weights = np.where(matches.weights > 2e-3 * matches.weights.max(), matches.weights, 0).ravel()
    assert [one.label for one in peaks] == [0, 1]
    for label, centres, log_extents, densities in peaks:
        votes = (bank.targets[matches.views, label] + matches.shifts).reshape(-1, 2)
        np.testing.assert_allclose(centres, [np.average(votes, 0, weights)], rtol=1e-5)
        np.testing.assert_allclose(log_extents, [[0.5, 1.5]])
        np.testing.assert_allclose(densities, [weights.sum()], rtol=1e-5)


def test_selection_keeps_the_features_whose_neighbours_predict_the_target(rng):
    truth, votes = np.zeros((1, 2), "f4"), rng.normal(0, 3, (300, 10, 1, 2)).astype("f4")
    votes[100:200] *= 0.02
    squared = np.zeros((300, 10), "f4")
    votes[:50], squared[:50] = 0, np.inf  # Vouched for only by their own frame group.
    assert np.flatnonzero(best_features(likelihood_ratios(votes, squared, truth, 0.15))).tolist() == list(
        range(100, 200)
    )


@pytest.mark.parametrize("labelled_share", [1.0, 0.5])
def test_the_encoder_s_loss_equals_the_plain_one(rng, labelled_share):
    layers = embedding.initial_layers(12, 128, 2, 3, rng)
    inputs = rng.normal(size=(5, 12)).astype("f4")
    near = rng.random((5, 3)) < 0.5
    cells = rng.integers(7, size=(5, 2, 2))
    offsets = np.sinh((cells - 3) / 1.25) / 3.6
    offsets[0, 0], offsets[1, 1] = np.nan, 9
    truths = cells @ [1, 7]
    truths[0, 0] = truths[1, 1] = 49
    labelled = rng.random((5, 2)) < labelled_share

    *body, head = layers
    outputs = inputs.astype(float)
    for depth, layer in enumerate(body):
        outputs = (np.maximum(outputs, 0) if depth else outputs) @ layer.weights + layer.biases
    embeddings, logits = outputs[:, :32], outputs[:, 32:]
    odds = 6 * embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True) @ head.weights + head.biases
    odds = odds.reshape(5, 2, -1)
    cell_losses = np.log(np.exp(odds).sum(2)) - np.take_along_axis(odds, truths[..., None], 2)[..., 0]
    logit_losses = np.logaddexp(0, logits) - near * logits
    plain = (cell_losses + logit_losses[:, :2])[labelled].sum() + logit_losses[:, 2].sum()
    found = embedding.loss(layers, embedding.Minibatch(inputs, offsets, near, labelled), 0)
    assert found == pytest.approx(plain, rel=1e-4)
