import cv2
import numpy as np
import pytest
import skimage.data

import chainsdask
from chainsdask.chains.references.faces import face_cascade, find_faces
from chainsdask.core import boxes
from chainsdask.io.video import write_video
from chainsdask.training import synthetic
from tests.support import SMALL_PARTS


@pytest.fixture(scope="module")
def crowd(data):
    rng = np.random.default_rng(3)
    for name, count in (("train", 50), ("test", 16)):
        synthetic.save_scenes(
            [synthetic.people(rng, count=3, decoys=2, side=300) for _ in range(count)], data / f"crowd-{name}.json"
        )
    return data / "crowd-train.json", data / "crowd-test.json"


def test_close_individuals_each_get_their_own_hand(crowd, where, tmp_path):
    settings = SMALL_PARTS | {"rows": 40_000, "views": 600, "steps": 600}
    chains = chainsdask.train(crowd[0], tmp_path / "chains", reference="head", settings=settings, **where)
    star = chainsdask.train(crowd[0], tmp_path / "star", method="star", reference="head", settings=settings, **where)
    runs = [chainsdask.detect(model, crowd[1], model.path.with_suffix(".run"), **where) for model in (chains, star)]
    assert runs[0].table().groupby("source")["instance"].nunique().tolist() == [3] * 16
    hands = [chainsdask.evaluate(run.path, crowd[1], **where)["unseen"]["parts"]["hand"]["pck"] for run in runs]
    assert hands[0] >= 0.9
    assert hands[0] > hands[1] + 0.1


def test_a_tree_of_several_individuals_chooses_an_anchor(crowd, where, tmp_path, monkeypatch):
    def stop(training_set, part, points, runner):
        raise LookupError(f"the anchor is {part}")

    monkeypatch.setattr("chainsdask.chains.references.training._train_anchor_finder", stop)
    with pytest.raises(LookupError, match="the anchor is head"):
        chainsdask.train(crowd[1], tmp_path, method="tree", **where)


def test_a_found_reference_follows_the_subject_s_size(data, where, tmp_path, rng):
    model = chainsdask.train(data / "people-train.json", tmp_path, reference="head", settings=SMALL_PARTS, **where)
    for size in (0.6, 1.0, 1.6):
        scenes = [synthetic.people(rng, size=size, side=round(260 * size)) for _ in range(10)]
        errors = [
            np.linalg.norm(model.predict(scene.image)[["x", "y"]].to_numpy()[1] - scene.poses[0, 1]) for scene in scenes
        ]
        assert np.mean(np.array(errors) < size * synthetic.FACE / 2) >= 0.8, size


def test_an_object_run_gives_references(crowd, where, tmp_path):
    finder = chainsdask.train(crowd[0], tmp_path / "faces", method="hog", settings={"window": 32, "rounds": 1}, **where)
    faces = chainsdask.detect(finder, crowd[1], tmp_path / "faces-run", **where)
    model = chainsdask.train(crowd[0], tmp_path / "parts", reference=crowd[0], settings=SMALL_PARTS, **where)
    parts = chainsdask.detect(model, crowd[1], tmp_path / "run", reference=faces.path, **where).table()
    assert len(parts) == 2 * (faces.table()["score"] >= finder.threshold).sum()
    assert chainsdask.evaluate(tmp_path / "run", crowd[1], **where)["unseen"]["parts"]["head"]["pck"] > 0.9


def test_the_face_detector_needs_no_download():
    found = find_faces(
        cv2.resize(skimage.data.astronaut(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), (30, 120), votes=4
    )
    assert np.linalg.norm(boxes.centres(found) - (112, 58), axis=1).min() < 10


@pytest.mark.parametrize("side", [62, 90, 120])
def test_the_cascade_passes_the_windows_that_scikit_image_s_does(side):
    grey = cv2.resize(skimage.data.astronaut()[:256, 100:356, 1], (side, side), interpolation=cv2.INTER_AREA)
    theirs = skimage.feature.Cascade(skimage.data.lbp_frontal_face_cascade_filename())
    # With an overlap of more than the whole, it merges no windows.
    windows = theirs.detect_multi_scale(grey, 1.15, 1, (24, 24), (54, 54), 0, intersection_score_threshold=2)
    expected = {(window["c"], window["r"], window["width"], window["height"]) for window in windows}
    found = set(map(tuple, face_cascade().windows(grey, 1.15 ** np.arange(6)).tolist()))
    assert len(expected) >= 3 and found == expected


def test_people_are_found_from_their_faces(where, tmp_path, rng):
    portrait = cv2.resize(skimage.data.astronaut(), None, fx=0.35, fy=0.35, interpolation=cv2.INTER_AREA)
    scenes = []
    for shift in rng.integers(0, 40, (25, 2)):
        image = synthetic.backdrop(rng, 220, 220)
        image[shift[1] : shift[1] + 179, shift[0] : shift[0] + 179] = portrait
        scenes.append(
            synthetic.Scene(image, np.array([[0.0, 0, 9, 9]]), np.array([[(78.0, 44.0), (58.0, 122.0)]]) + shift)
        )
    labels = synthetic.save_scenes(scenes[1:], tmp_path / "labels.json")
    settings = SMALL_PARTS | {"rotation": 5, "mirror": False}
    model = chainsdask.train(labels, tmp_path / "model", reference="face", settings=settings, **where)
    np.testing.assert_allclose(model.predict(scenes[0].image)[["x", "y"]], scenes[0].poses[0], atol=4)
    assert model.predict(synthetic.backdrop(rng, 220, 220))["x"].isna().all()
    masked, (x, y) = np.full_like(scenes[0].image, 128), scenes[0].poses[0, 1].astype(int)
    masked[y - 10 : y + 10, x - 30 : x + 30] = scenes[0].image[y - 10 : y + 10, x - 30 : x + 30]
    write_video(tmp_path / "film.mp4", [scenes[0].image] * 3 + [masked] * 2 + [scenes[0].image], 25, (220, 220))
    plain, linked = (
        chainsdask.detect(model, tmp_path / "film.mp4", tmp_path / str(link), link=link, **where).table()
        for link in (False, True)
    )
    assert plain["x"].isna().tolist() == [False] * 6 + [True] * 4 + [False] * 2
    np.testing.assert_allclose(linked[["x", "y"]][1::2], np.tile(scenes[0].poses[0, 1], (6, 1)), atol=4)
