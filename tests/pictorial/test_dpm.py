import dataclasses

import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.storable import Packed
from chainsdask.pictorial.dpm import method
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.examples import ComponentExamples
from chainsdask.pictorial.dpm.fitting import fit_boxes
from chainsdask.pictorial.dpm.model import LAYOUT, TemplateModel
from chainsdask.pictorial.dpm.scanning import feature_tiles, placements_on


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


def test_a_placement_s_score_is_its_feature_vector_times_the_weights_also_when_mirrored(component, rng):
    pair = [component, component.mirror()]
    tiles = feature_tiles(rng.integers(0, 256, (70, 90), np.uint8), pair, (36, 36), 1.2)
    found = [placements for tile in tiles for placements in placements_on(tile, pair)]
    assert {placements.number for placements in found} == {0, 1}
    assert any(placements.moves.any() for placements in found)
    for placements in found:
        vectors = [placements.feature_vector(i) for i in range(len(placements.scores))]
        if placements.number == 1:
            vectors = [placements.component.mirror_vector(vector) for vector in vectors]
        np.testing.assert_allclose(np.array(vectors) @ component.weights + component.bias, placements.scores, atol=1e-3)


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
