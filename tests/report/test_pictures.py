"""Overlays and the report, for drawn runs of small animals."""

import json

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.core.records import point_rows
from chainsdask.io.frames import index_of
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.pipeline.training_frames import training_panels
from chainsdask.report.close_ups import subjects_in, tile
from chainsdask.report.colours import colour_of, individual_colour
from chainsdask.report.drawing import Canvas
from chainsdask.report.skeletons import guessed_skeleton
from chainsdask.report.subjects import Style, draw_subjects
from chainsdask.store.encounters import Encounter
from chainsdask.store.sources import Source
from tests.drawn_runs import PARTS, SHAPE, DrawnRun, posed
from tests.known_runs import write_encounters

PLACES = [100 + 100j, 520 + 380j]
SLY = "<i>$m^$</i>"


def painted(picture, colour):
    """The places, as x + iy, of the pixels of that colour."""
    down, across = np.nonzero(np.abs(picture.astype(int) - colour).max(-1) < 25)
    return across + 1j * down


def opened(path):
    return cv2.imread(str(path))[..., ::-1]


def xy(points):
    return np.stack([points.real, points.imag], -1)


@pytest.fixture
def pair(tmp_path):
    """Two still animals, whose identities swap at frame 20."""
    write_video(tmp_path / "a.mp4", [np.zeros((480, 640, 3), np.uint8)] * 40, 25, (640, 480))
    poses = np.stack([posed(np.full(40, place)) for place in PLACES], axis=1)
    poses[20:] = poses[20:, ::-1]
    run = DrawnRun(tmp_path / "run", individuals=["female", SLY], several=True, skeleton=[("nose", "tail")])
    return run.add("a.mp4", poses, index=index_of(str(tmp_path / "a.mp4")))


@pytest.mark.parametrize(("frame", "places"), [(5, PLACES), (25, PLACES[::-1])])
def test_a_swap_shows_in_the_colours_and_each_individual_keeps_its_close_up(pair, tmp_path, frame, places):
    (path,) = chainsdask.overlay(pair, tmp_path / "o.png", frames=f"{frame}:{frame + 1}")
    whole, beside = np.hsplit(opened(path), [640])
    for instance, (place, close_up) in enumerate(zip(places, np.vsplit(beside, 2))):
        assert abs(painted(whole, individual_colour(instance)).mean() - place) < 25
        assert np.ptp(painted(close_up[30:], individual_colour(instance)).real) > 2.5 * np.ptp(SHAPE.real)
        assert not len(painted(close_up, individual_colour(1 - instance)))
        # The model's own skeleton, and no guessed one.
        assert whole[int(place.imag), int(place.real) - 10].max() > 150
        assert whole[int(place.imag) - 4, int(place.real) + 12].max() < 50
    (plain,) = chainsdask.overlay(pair, tmp_path / "p.png", frames=f"{frame}:{frame + 1}", no_zoom=True)
    np.testing.assert_array_equal(opened(plain), whole)


def test_small_animals_that_are_far_apart_get_a_close_up_each():
    image = np.zeros((1080, 1920, 3), np.uint8)
    poses = [xy(place + 0.4 * SHAPE) for place in (100 + 100j, 1800 + 900j)]
    rows = np.concatenate([point_rows(i, pose, np.full(4, 0.9 - 0.1 * i), 4) for i, pose in enumerate(poses)])
    style = Style(PARTS, 0.5, [(0, 3)], several=True)
    picture = tile(image, subjects_in(rows, 0.5), lambda canvas: draw_subjects(canvas, rows, style), 400).pixels
    for instance, cell in zip((1, 0), np.hsplit(picture[:200], 2)):
        assert np.ptp(painted(cell, individual_colour(instance)).real) > 75
    whole = Canvas(image)
    draw_subjects(whole, rows, style)
    assert 0 < whole.pixels[80:120, 80:120].any(-1).sum() < 100, "a 20 px animal is not buried"


def test_a_guessed_skeleton_follows_the_spine_and_the_legs(rng):
    parts = ["head", "thorax", "abdomen", "legL1", "legL2", "legR1", "legR2"]
    shape = np.array([30, 0, -30, -8 - 8j, -24 - 24j, -8 + 8j, -24 + 24j])
    poses = xy(shape * np.exp(1j * rng.uniform(0, 7, (50, 1)))) + rng.normal(0, 1, (50, 7, 2))
    poses[rng.random((50, 7)) < 0.2] = np.nan
    assert guessed_skeleton(parts, poses) == [(0, 1), (1, 2), (1, 3), (1, 5), (3, 4), (5, 6)]


def test_the_report_opens_with_a_verdict_and_the_worst_recording(pair, tmp_path):
    poses = np.stack([posed(np.full(40, place)) for place in PLACES], axis=1)
    pair.add("fine.mp4", poses).add("lost.mp4", poses, np.array([0.9, 0.1])[:, None])
    pair.list(Source(str(tmp_path / "torn.mp4"), frames=0, fault="it is not a video", still=False))
    write_encounters(pair.folder, pair.sources[0], [Encounter(18, 22, (0, 1), "encounter", 0.5)])
    (tmp_path / "arena.toml").write_text(f'[[arena]]\nsources = "*"\nzones."{SLY}" = [[0, 0], [99, 0], [99, 99]]')
    page = chainsdask.report(pair, arena=tmp_path / "arena.toml", quiet=True).read_text()
    order = [
        "3 of 4 recordings need a look",
        "worst first",
        ">torn.mp4<",
        ">lost.mp4<",
        ">a.mp4<",
        ">fine.mp4<",
        "Terms",
    ]
    positions = [page.index(text) for text in order]
    assert positions == sorted(positions)
    assert "found only 50% of the time" in page
    assert "may have swapped at 1 moment" in page
    assert page.count('alt="chart"') == 2 * 3 + 1


def test_the_report_shows_the_identity_figures(pair, tmp_path):
    assert "Nothing looks wrong in this recording" in chainsdask.report(pair, quiet=True).read_text()
    images = [{"id": frame, "file_name": "a.mp4", "frame": frame} for frame in (10, 30)]
    notes = [
        {"image_id": frame, "track_id": i, "keypoints": np.c_[xy(place + SHAPE), [2] * 4].ravel().tolist()}
        for frame in (10, 30)
        for i, place in enumerate(PLACES)
    ]
    coco = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "fly", "keypoints": PARTS}]}
    (tmp_path / "labels.json").write_text(json.dumps(coco))
    page = chainsdask.report(pair, labels=tmp_path / "labels.json", quiet=True).read_text()
    assert all(text in page for text in ("needs a look", "switch 2 times (IDF1 0.50)", "whole individuals"))


def test_explain_marks_the_part_on_a_training_frame(data, plain_model):
    labels = read_labels([data / "alone-train.json"])
    trained = plain_model.header.trained_on[3]
    (one,) = labels.frames[trained.source, trained.number]
    shares = np.eye(len(plain_model.header.trained_on))[3]
    (panel,) = training_panels(plain_model, shares, 1, 3)
    expected = Canvas.around(np.zeros((240, 240, 3), np.uint8), one.points, len(panel))
    expected.dot(one.points[1], colour_of(1))
    assert abs(painted(panel, colour_of(1)).mean() - painted(expected.pixels, colour_of(1)).mean()) < 1.5


def test_explain_chooses_an_individual(data, chains_model, tmp_path):
    image = data / "people-test/0001.png"
    labels = read_labels([data / "people-test.json"])
    (one,) = labels.frames[str(image), 0]
    notes = [{"image_id": 1, "category_id": 1, "bbox": box} for box in ([5, 5, 24, 24], list(one.box))]
    coco = {"images": [{"id": 1, "file_name": str(image)}], "annotations": notes}
    (tmp_path / "boxes.json").write_text(json.dumps(coco | {"categories": [{"id": 1, "name": "face"}]}))

    def explained(individual):
        out = tmp_path / f"{individual}.png"
        return opened(
            chainsdask.explain(chains_model, image, out, reference=tmp_path / "boxes.json", individual=individual)
        )

    assert not np.array_equal(explained(0)[:480], explained(1)[:480])
    with pytest.raises(UsageError, match="--individual 2: the model finds 2"):
        explained(2)
