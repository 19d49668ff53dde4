import dataclasses
import itertools

import cv2
import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.storable import Packed
from chainsdask.pictorial.dpm import method
from chainsdask.pictorial.dpm.component import ROAM, Component
from chainsdask.pictorial.dpm.examples import ComponentExamples
from chainsdask.pictorial.dpm.fitting import fit_boxes
from chainsdask.pictorial.dpm.model import LAYOUT, TemplateModel
from chainsdask.pictorial.dpm.patches import covering_patches
from chainsdask.pictorial.dpm.scanning import feature_tiles, placements_on
from chainsdask.pictorial.filters import window


@pytest.fixture
def component(rng):
    rigid = Component.rigid(0, np.array([40.0, 32.0]), rng.normal(0, 0.02, (4, 5, 32)).astype("f4"), 0.3)
    return dataclasses.replace(
        rigid,
        parts=rng.normal(0, 0.05, (2, 6, 6, 32)).astype("f4"),
        anchors=np.array([[0, 1], [3, 2]]),
        linear_costs=np.array([[0.02, -0.01]] * 2),
        quadratic_costs=np.array([[0.05, 0.03]] * 2),
        box_regression=rng.normal(0, 0.05, (5, 4)),
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_a_placement_s_score_is_its_feature_vector_times_the_weights_also_when_mirrored(component, rng, sparse):
    pair = [component, component.mirror()]
    tiles = feature_tiles(rng.integers(0, 256, (70, 90), np.uint8), pair, (36, 36), 1.2)
    found = [placements for tile in tiles for placements in placements_on(tile, pair, sparse=sparse)]
    assert {placements.number for placements in found} == {0, 1}
    assert any(placements.moves.any() for placements in found)
    for placements in found:
        vectors = [placements.feature_vector(i) for i in range(len(placements.scores))]
        if placements.number == 1:
            vectors = [placements.component.mirror_vector(vector) for vector in vectors]
        np.testing.assert_allclose(np.array(vectors) @ component.weights + component.bias, placements.scores, atol=1e-3)


def plain_score(component, coarse, fine, place):
    x, y = place
    total = (window(coarse, y, x, component.shape) * component.root).sum() + component.bias
    for i, part in enumerate(component.parts):
        options = []
        for move in map(np.array, itertools.product(range(-ROAM, ROAM + 1), repeat=2)):
            x, y = 2 * place + ROAM + component.anchors[i] + move
            cost = component.linear_costs[i] @ move + component.quadratic_costs[i] @ move**2
            options.append((window(fine, y, x, part.shape) * part).sum() - cost)
        total += max(options)
    return total


@pytest.mark.parametrize("share", [0.004, 0.1])
def test_sparse_placements_equal_brute_force_on_the_whole_tile_s_fine_features(component, rng, share):
    pair = [component, component.mirror()]
    image = cv2.GaussianBlur(rng.integers(0, 256, (200, 260), np.uint8), (0, 0), 2)
    (tile,) = feature_tiles(image, pair, (36, 36), 1.2)
    fine = tile.fine_features(np.zeros(2, int), np.array(tile.features.shape[1::-1]))

    def choose(_tile, _components, maps):
        masks = [rng.random(scores.shape) < share for scores in maps]
        for mask in masks:
            mask[0, 0] = mask[-1, -1] = True
        return masks

    found = list(placements_on(tile, pair, choose, sparse=True))
    assert len(found) == 2
    for placements in found:
        expected = [plain_score(placements.component, tile.features, fine, place) for place in placements.places]
        # A patch's outermost cells are normalised a little differently from the same cells within a larger one.
        np.testing.assert_allclose(placements.scores, expected, atol=0.01)


@pytest.mark.parametrize("count", [0, 1, 60])
def test_patches_hold_every_rectangle_and_cost_less_than_they_do(rng, count):
    starts = rng.integers(0, 80, (count, 2))
    stops = starts + rng.integers(1, 12, (count, 2))
    patch_starts, patch_stops = covering_patches(starts, stops, padding=5)
    holds = (patch_starts <= starts[:, None]) & (stops[:, None] <= patch_stops)
    assert holds.all(2).any(1).all()
    saved = (stops - starts + 5).prod(1).sum() - (patch_stops - patch_starts + 5).prod(1).sum()
    assert saved > 0 if count > 1 else saved == 0


def test_a_mirrored_component_predicts_the_mirrored_box(component):
    place = np.zeros((1, 2))
    moves = np.array([[[1, -2], [3, 1]]])
    left, top, width, height = component.boxes(place, moves)[0]
    root_width = 40
    mirrored = component.mirror().boxes(place, moves * (-1, 1))[0]
    np.testing.assert_allclose(mirrored, [root_width - left - width, top, width, height])


@pytest.mark.parametrize("symmetric", [False, True])
def test_box_prediction_learns_how_moves_change_the_box(component, rng, symmetric):
    moves = rng.normal(0, 2, (3000, 2, 2))
    errors = np.column_stack([moves.reshape(-1, 4), np.ones(3000)]) @ component.box_regression
    nothing = np.zeros(0)
    gathered = [ComponentExamples(nothing, nothing, moves, errors), ComponentExamples(*[nothing] * 4)]
    expected = component.box_regression * (0 if symmetric else 1, 1, 1, 1)
    np.testing.assert_allclose(fit_boxes(component, gathered, symmetric).box_regression, expected, atol=1e-3)


def test_filters_for_other_cells_are_refused(component):
    layout = dataclasses.replace(LAYOUT, cell_pixels=6)
    model = TemplateModel(layout, (component,), True, 1, (30, 60), 1.2, 0.4, False, np.array([[1.0, 0]]))
    with pytest.raises(UsageError, match=r"cell_pixels = 6, but .* works with 8"):
        method.load(Packed.of(model))
