"""The pictures of models that are made by hand, so that it is known where each thing belongs."""

import dataclasses

import cv2
import numpy as np
import pytest

from chainsdask.core import boxes
from chainsdask.features.hog import grey_of, hog
from chainsdask.pictorial.dpm import model as dpm
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.mixture import model as mixture
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pictorial.mixture.structure import Springs, Tree
from chainsdask.report.drawing import colour_of
from chainsdask.report.pictorial import hog_picture, template_panels, tree_panels
from chainsdask.training import synthetic
from chainsdask.training.crops import CropConfig

CAPTION = 16
UPRIGHT_EDGE, LEVEL_EDGE = 18, 22  # HOG's channels for gradients at 0 and at 80 degrees.
RED, BLUE = 33, 37  # The channels for Lab's a above grey, and b below.


def extent_of(mask):
    """The box around a mask's pixels."""
    return np.array(cv2.boundingRect(mask.astype(np.uint8)), float)


def painted(panel, colour):
    return np.abs(panel[:-CAPTION].astype(int) - colour).max(-1) < 40


def test_a_filter_s_strokes_lie_along_the_edges_that_it_was_made_from():
    grey = np.zeros((56, 72), np.uint8)
    grey[:, 44:] = 200  # An upright edge, in the middle of the fifth column of features.
    upright = hog_picture(hog(grey))[..., 0] > 200
    assert upright.shape == (5 * 21, 7 * 21)
    np.testing.assert_allclose(extent_of(upright), [4 * 21 + 10, 0, 1, 5 * 21], atol=2)
    assert not hog_picture(-hog(grey)).any()

    y, x = np.indices((56, 56))
    rising = hog_picture(hog(np.where(x + y > 55, 200, 0).astype(np.uint8)))[42:63, 42:63, 0]
    assert np.corrcoef(*np.nonzero(rising > 100))[0, 1] < -0.9


def template_detector(component):
    return TemplateDetector(
        dpm.TemplateModel(dpm.LAYOUT, (component,), True, 1, (40, 80), 1.15, 0.4, False, np.array([[1.0, 0]]))
    )


def test_the_confidence_map_glows_on_the_object_alone():
    image = np.full((200, 300, 3), 160, np.uint8)
    box = np.array([184.0, 40, 80, 40])
    synthetic.draw_object(image, 0, box.tolist(), (60, 40, 90))
    seen = hog(grey_of(image[24:96, 168:280]))
    root = (seen - seen.mean()) / ((seen - seen.mean()) * seen).sum() * 4
    glow, weights = template_panels(image, template_detector(Component.rigid(0, box[2:], root, -2.2)), ["cart"])

    zoom = glow.shape[1] / image.shape[1]
    redness = glow[:-CAPTION, :, 0].astype(int) - glow[:-CAPTION, :, 2]
    np.testing.assert_allclose(
        boxes.centres(extent_of(redness > 0.9 * redness.max())) / zoom, boxes.centres(box), atol=4
    )
    assert (glow[:-CAPTION, : glow.shape[1] // 2] == 96).all()
    strokes = cv2.resize(
        hog_picture(root), (weights.shape[1], weights.shape[1] * 7 // 12), interpolation=cv2.INTER_CUBIC
    )
    assert np.corrcoef(weights[: len(strokes)].ravel(), strokes.ravel())[0, 1] > 0.9


def test_parts_and_their_costs_are_drawn_at_their_anchors():
    parts = np.zeros((2, 6, 6, 32), np.float32)
    parts[0, ..., UPRIGHT_EDGE] = parts[1, ..., LEVEL_EDGE] = 1
    component = dataclasses.replace(
        Component.rigid(0, np.array([80.0, 40]), np.zeros((6, 10, 32), np.float32), -2),
        parts=parts,
        anchors=np.array([[1, 1], [12, 5]]),
        linear_costs=np.array([[0, 0], [-0.2, 0]]),
        quadratic_costs=np.full((2, 2), 0.1),
    )
    _, _, filters, costs = template_panels(np.zeros((60, 90, 3), np.uint8), template_detector(component), ["cart"])

    cell = filters.shape[1] / 20
    cheapest_moves = [(0, 0), (1, 0)]
    for part, anchor in enumerate(component.anchors):
        for panel in (filters, costs):
            outline = extent_of(painted(panel, colour_of(part)))
            np.testing.assert_allclose(outline / cell, [*anchor, 6, 6], atol=0.2)
        left, top = np.rint((anchor + 0.5) * cell).astype(int)
        inside = np.s_[top : top + round(5 * cell), left : left + round(5 * cell), 0]
        strokes = filters[inside].astype(float)
        is_upright = np.abs(np.diff(strokes, axis=1)).sum() > np.abs(np.diff(strokes, axis=0)).sum()
        assert is_upright == (part == 0)
        darkest = boxes.centres(extent_of(costs[inside] < 10)) / cell - 2.5
        np.testing.assert_allclose(darkest, cheapest_moves[part], atol=0.2)


@pytest.fixture
def tree_detector():
    """A red head, and a blue tail that rests 2 units right and 1 down, loosely across and stiffly down."""
    weights = np.zeros((2, 2, 7, 7, 40), np.float32)
    weights[0, :, 3, 3, RED] = weights[1, :, 3, 3, BLUE] = 5
    weights[0, 1, :, 3, UPRIGHT_EDGE] = weights[1, 1, 3, :, LEVEL_EDGE] = 0.01
    springs = Springs(
        rests=np.array([[[0, 0], [0, 0]], [[-3, 0], [2, 1]]], float),
        stiffness=np.tile(0.5 / np.array([0.6, 0.3]) ** 2, (2, 2, 1)),
        type_log_probabilities=np.log(np.tile([0.1, 0.9], (2, 2, 1))),
        homes=np.zeros((2, 2, 2)),
        tethers=np.zeros((2, 2, 2)),
    )
    crop = CropConfig(scale=40, radius=None, rotation=0, mirror=None, limbs=())
    filters = mixture.Filters(weights, np.zeros((2, 2), np.float32))
    tree = Tree([-1, 0], np.eye(2))
    return TreeDetector(mixture.MixtureModel(mixture.LAYOUT, crop, tree, springs, filters, 6, 16, np.ones((2, 3))))


def test_the_tree_is_drawn_on_its_parts(tree_detector):
    image = np.full((240, 320, 3), 128, np.uint8)
    spots = [(170, 110, 110), (110, 120, 170)]
    cv2.circle(image, (120, 100), 8, spots[0], -1)
    cv2.circle(image, (190, 145), 8, spots[1], -1)
    found, _, _ = tree_panels(image, tree_detector, None, ["head", "tail"])
    found[:30, :60] = 128  # The legend.
    dots = np.array([boxes.centres(extent_of(painted(found, colour_of(node)))) for node in range(2)])
    for dot, colour in zip(dots, spots):
        spot = extent_of((found == colour).all(-1))
        assert np.abs(dot - boxes.centres(spot)).max() < spot[2] / 2
    x, y = np.rint(dots.mean(0)).astype(int)
    assert found[y, x].min() > 240


def test_springs_and_filters_are_those_of_the_commonest_types(tree_detector):
    _, filters, springs = tree_panels(np.zeros((80, 80, 3), np.uint8), tree_detector, None, ["head", "tail"])
    head = boxes.centres(extent_of(painted(springs, colour_of(0))))
    ellipse = extent_of(painted(springs, colour_of(1)))
    across, down = boxes.centres(ellipse) - head
    unit = across / 2
    np.testing.assert_allclose([down, *ellipse[2:] / 2], unit * np.array([1, 0.6, 0.3]), atol=3)

    strokes = filters[:-CAPTION, :, 0] > 100
    middle = round(head[0] + unit / 2)
    upright = extent_of(strokes[:, :middle])
    level = extent_of(strokes & (np.arange(strokes.shape[1]) >= middle))
    np.testing.assert_allclose(boxes.centres(np.array([upright, level])), [head, boxes.centres(ellipse)], atol=3)
    np.testing.assert_allclose([upright[3], level[2]], 7 / 5 * unit, atol=4)
