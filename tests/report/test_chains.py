"""The pictures show things where they are. They are drawn over black, so that all that is lit was drawn."""

import numpy as np
import pytest

import chainsdask
from chainsdask.core import boxes
from chainsdask.report.chains import PANEL, object_panels, part_panels
from chainsdask.report.drawing import Canvas, colour_of
from chainsdask.training import synthetic
from tests.support import SMALL_PARTS

NAMES = ["head", "hand"]
HEAD, HAND = 0, 1
TEXT_HEIGHT = 15


@pytest.fixture(autouse=True)
def whole_frames(monkeypatch):
    """Panels do not close in, so that a place in one is a place in the image."""
    monkeypatch.setattr(Canvas, "around", lambda image, points, side: Canvas(image, side / max(image.shape[:2])))


def panels_of(model, scene, part=HAND):
    graph = model.graph(scene.image, scene.boxes)
    return graph, part_panels(np.zeros_like(scene.image), graph, NAMES, part)


def places_of(mask, image):
    """The image's (n, 2) places under a mask of a panel, without its caption and its legend."""
    mask = mask.copy()
    mask[-TEXT_HEIGHT:] = mask[: 2 * TEXT_HEIGHT, :50] = False
    places = (np.argwhere(mask)[:, ::-1] + 0.5) * max(image.shape[:2]) / PANEL - 0.5
    assert len(places)
    return places


def reddest(panel):
    red, green, blue = np.moveaxis(panel.astype(int), -1, 0)
    return (red > 130) & (red > 2 * green) & (red > 2 * blue)


def coloured(panel, part):
    return np.abs(panel.astype(int) - colour_of(part)).max(-1) < 30


def gaps(these, those):
    """From each of these places to the nearest of those."""
    return np.linalg.norm(these[:, None] - those, axis=-1).min(1)


@pytest.mark.parametrize("part", [HEAD, HAND])
def test_the_posterior_is_hottest_on_the_part_that_was_asked_for(chains_model, rng, part):
    scene = synthetic.people(rng)
    _, (_, posterior, *_) = panels_of(chains_model, scene, part)
    assert gaps(places_of(reddest(posterior), scene.image), scene.poses[0, [part]]).max() < synthetic.FACE / 2


def test_the_feature_graph_has_every_feature_and_its_heaviest_in_red(chains_model, rng):
    scene = synthetic.people(rng)
    graph, (panel, *_) = panels_of(chains_model, scene)
    lit = places_of(panel.any(-1), scene.image)
    x, y = graph.points.T
    is_clear_of_text = (y < len(scene.image) - TEXT_HEIGHT) & ((x > 30) | (y > 20))
    assert gaps(graph.points[is_clear_of_text], lit).max() < 2
    assert gaps(lit[::20], graph.points).max() < synthetic.FACE
    assert gaps(lit[::20], graph.points).max() > 3  # Links, and not dots alone.
    assert gaps(graph.points[[graph.weights.argmax()]], places_of(reddest(panel), scene.image)).max() < 2


def test_the_winning_chain_runs_from_the_reference_through_its_features_to_the_part(chains_model, rng):
    scene = synthetic.people(rng)
    graph, (*_, panel) = panels_of(chains_model, scene)
    waypoints = np.vstack([boxes.centres(scene.boxes), graph.points[graph.chain(HAND)], scene.poses[0, HAND]])
    assert len(waypoints) > 3
    drawn = places_of(coloured(panel, HAND), scene.image)
    path = np.linspace(waypoints[:-1], waypoints[1:], 30).reshape(-1, 2)
    assert gaps(path, drawn).max() < 6
    assert gaps(drawn, path).max() < 6
    assert gaps(scene.poses[0, [HEAD]], places_of(coloured(panel, HEAD), scene.image)).max() < 3


def test_the_true_limb_is_red_and_those_to_decoys_are_not(data, where, tmp_path, rng):
    labels = data / "people-train.json"
    settings = SMALL_PARTS | {"radius": 4.3, "gain": 0, "limb_weight": 0.7}
    model = chainsdask.train(labels, tmp_path, reference=labels, settings=settings, **where)
    scene = synthetic.people(rng)
    _, (_, _, panel, _) = panels_of(model, scene)
    limb = np.linspace(*scene.poses[0], 50)
    red = places_of(reddest(panel), scene.image)
    assert gaps(red, limb).max() < synthetic.FACE / 2
    assert gaps(limb, red).max() < synthetic.FACE / 2
    assert gaps(places_of(panel.any(-1), scene.image), limb).max() > synthetic.FACE


def test_objects_features_are_red_and_their_centres_glow(object_model, rng):
    image = synthetic.backdrop(rng, 320, 240)
    box = np.array([170.0, 40, 110, 55])
    synthetic.draw_object(image, 0, box.tolist(), (60, 40, 90))
    features, peaks = object_panels(image, object_model.detector)
    offsets = np.abs(places_of(reddest(features), image) - boxes.centres(box))
    assert (offsets < boxes.extents(box) / 2 + 10).all()
    assert (offsets.max(0) > boxes.extents(box) / 4).all()
    assert gaps(places_of(reddest(peaks), image), boxes.centres(box)[None]).max() < 8


def test_a_blank_frame_has_nothing_drawn_on_it(chains_model, object_model):
    blank = np.zeros((240, 240, 3), np.uint8)
    graph = chains_model.graph(blank, (100, 100, 24, 24))
    for panel in [*part_panels(blank, graph, NAMES, HAND)[:2], *object_panels(blank, object_model.detector)]:
        assert panel[-TEXT_HEIGHT:].any() and not panel[:-TEXT_HEIGHT].any()
