"""Models with a refiner, through the commands."""

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame, points_of
from chainsdask.features.views import View, view_of
from chainsdask.io.frames import read_frame
from chainsdask.io.video import write_video
from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.unet import training as unet_training
from chainsdask.pipeline import planning
from chainsdask.pipeline.stretches import Followers
from chainsdask.report.refiner import refiner_panels
from chainsdask.training import arenas, synthetic
from tests.support import SMALL_PARTS

SETTINGS = SMALL_PARTS | {"scale": 24, "rows": 6000, "refine": True, "crops": 2500}


@pytest.fixture(scope="module")
def model(data, where):
    return chainsdask.train(data / "alone-train.json", data / "refined-model", settings=SETTINGS, **where)


def errors_of(model, scenes):
    found = [model.predict(scene.image)[["x", "y"]].to_numpy() for scene in scenes]
    return np.linalg.norm(np.array(found) - [scene.poses[0] for scene in scenes], axis=-1)


def test_it_places_parts_more_finely_than_the_chains_alone(model, plain_model, rng):
    scenes = [synthetic.people(rng, decoys=0) for _ in range(30)]
    assert (model.chosen["refine"], plain_model.chosen["refine"]) == (True, False)
    assert errors_of(model, scenes).mean() < 0.9 * errors_of(plain_model, scenes).mean()


@pytest.mark.parametrize("size", [0.42, 0.7, 1.5, 2.4])
def test_subjects_of_other_sizes_are_found(model, rng, size):
    scenes = [synthetic.people(rng, decoys=0, size=size, side=round(240 * max(size, 1))) for _ in range(12)]
    assert (errors_of(model, scenes) < size * synthetic.FACE / 3).mean() >= 0.9


def facing_right(rng):
    image = synthetic.backdrop(rng, 240, 200)
    body = arenas.Body(complex(*rng.uniform(60, 140, 2)), rng.normal(0, 0.1), rng.normal(0, 0.4), 70, 0)
    arenas.draw_animal(image, body)
    return synthetic.Scene(image, np.array([[0.0, 0, 9, 9]]), body.pose[None])


def test_an_animal_from_above_is_found_at_any_heading_though_all_labels_face_one_way(where, tmp_path, rng):
    labels = arenas.save_animals([facing_right(rng) for _ in range(30)], tmp_path / "labels.json")
    settings = {"views": 400, "steps": 400, "rows": 6000, "context": 1, "crops": 2000}
    model = chainsdask.train(labels, tmp_path / "model", settings=settings, **where)
    assert model.chosen["rotation"] < 90
    errors = []
    for degrees in range(0, 360, 20):
        scene = facing_right(rng)
        view = view_of(scene.image.shape, 1, degrees=degrees)
        found = model.predict(view.render(scene.image))[["x", "y"]].to_numpy()
        errors.append(np.linalg.norm(found - view.from_image(scene.poses[0]), axis=1).max())
    assert np.mean(np.array(errors) < 5) >= 0.85


def test_a_covered_part_and_an_empty_frame_score_low(model, rng):
    seen, covered = [], []
    for scene in (synthetic.people(rng, decoys=0) for _ in range(20)):
        seen.append(model.predict(scene.image)["score"][1])
        cv2.circle(scene.image, np.rint(scene.poses[0, 1]).astype(int).tolist(), 14, (90, 130, 60), -1)
        covered.append(model.predict(scene.image)["score"][1])
    assert (np.array(seen)[:, None] > covered).mean() >= 0.9
    assert np.median(seen) > 0.7 > 0.5 > np.median(covered)
    assert max(model.predict(synthetic.backdrop(rng, 240, 240))["score"].max() for _ in range(5)) < 0.2
    assert model.predict(np.zeros((240, 240), np.uint8))["x"].isna().all()


def test_a_pose_of_an_unusual_size_scores_low_unless_the_chains_see_it_too(model, rng, monkeypatch):
    scenes = [synthetic.people(rng, decoys=0, size=2, side=480) for _ in range(5)]

    def usual_score():
        return np.median([model.predict(scene.image)["score"] for scene in scenes])

    assert usual_score() > 0.6
    rows_in = model.detector.rows_in

    def elsewhere(*given):
        rows = rows_in(*given)
        rows["x"] += 100
        return rows

    monkeypatch.setattr(model.detector, "rows_in", elsewhere)
    assert usual_score() < 0.1


def test_a_video_is_refined_and_linked_on_the_cluster(model, film, where, tmp_path):
    table = chainsdask.detect(model, film[0], tmp_path, frames="0:20", link=True, **where).table()
    assert np.median(np.abs(table[["x", "y"]] - film[1][:20].reshape(-1, 2))) < 1


@pytest.fixture(scope="module")
def walk(data):
    """A figure drifts, leaps at frame 21, is away from 40 to 49, and comes back. The poses are NaN while it is away."""
    rng = np.random.default_rng(5)
    images, poses = [], []
    for count, scene in zip((21, 19, 10, 30), (synthetic.people(rng, decoys=0) for _ in range(4))):
        is_away = len(images) == 40
        empty = synthetic.backdrop(rng, 240, 240)
        for step in range(count):
            view = View(np.array([[1, 0, 0.4 * step], [0, 1, -0.3 * step]]), (240, 240))
            images.append(empty if is_away else view.render(scene.image))
            poses.append(view.from_image(scene.poses[0]) * (np.nan if is_away else 1))
    write_video(data / "walk.mp4", images, 25, (240, 240))
    return data / "walk.mp4", images, np.array(poses)


def test_a_subject_is_followed_with_few_searches_and_is_found_as_it_leaps_or_returns(model, walk, monkeypatch):
    _, images, poses = walk
    alone = np.array([model.rows(image, None, Scan()) for image in images])
    searched = []
    search = model.detector.detect
    monkeypatch.setattr(model.detector, "detect", lambda *given: searched.append(len(followed)) or search(*given))
    followers, followed = Followers(model), []
    for number, image in enumerate(images):
        followed.append(model.rows(image, None, Scan(), followers.at(number)))
    assert {0, 40, 50, 64} <= set(searched) and len(searched) <= 8
    assert np.array(followed)["score"][40:50].max() < 0.2
    errors, usual = (np.hypot(*(np.dstack([rows["x"], rows["y"]]) - poses).T) for rows in (np.array(followed), alone))
    assert np.nanmax(errors) < 4 and np.nanmean(errors) < np.nanmean(usual) + 0.2


def test_a_followed_video_gives_the_same_however_it_is_split(model, walk, where, tmp_path, monkeypatch):
    whole = chainsdask.detect(model, walk[0], tmp_path / "whole", frames="3:", **where).table()
    monkeypatch.setattr(planning, "_FEWEST_FRAMES", 10)
    split = chainsdask.detect(model, walk[0], tmp_path / "split", frames="3:", **where).table()
    assert len(list(tmp_path.glob("split/sequences/*/*-*"))) > 1
    assert split.equals(whole)


def test_the_chains_choice_is_a_runner_up_where_it_is_overruled(model, rng, monkeypatch):
    image = synthetic.people(rng, decoys=0).image
    rough = model.graph(image).rough
    moved = Pose(rough.points + np.array([[0], [60]]), np.ones(2))
    monkeypatch.setattr(model.detector.refiner, "is_decisive", lambda sightings: True)
    monkeypatch.setattr(model.detector.refiner, "answer", lambda rough, sightings: moved)
    heads, hands = points_of(model.rows(image, None, Scan(candidates=3))).reshape(2, 3, 2)
    np.testing.assert_allclose(hands[:2], [moved.points[1], rough.points[1]], atol=0.01)
    assert not np.allclose(heads[1], heads[0], atol=1)


def test_explain_shows_the_map_where_the_part_is(model, data, tmp_path):
    image, detector = read_frame(Frame(str(data / "alone-test/0000.png"))), model.detector
    rough = model.graph(image).rough
    sighting, _ = detector.refiner.sightings(image, rough)
    heat, _ = refiner_panels(image, rough, rough, sighting, model.names, 1, 400)
    view = sighting.view
    x, y = (view.from_image(rough.points[1]) * 400 / max(view.size)).astype(int)
    assert int(heat[y, x, 0]) > int(heat[y, x, 2]) + 80
    picture = chainsdask.explain(model, data / "alone-test/0000.png", tmp_path / "why.png")
    assert cv2.imread(str(picture)).shape[0] > 1000


def test_training_resumes_from_the_stretches_that_it_has_stored(data, where, tmp_path, monkeypatch):
    monkeypatch.setattr(unet_training, "_PICTURES_A_TASK", 40)
    settings = SETTINGS | {"views": 64, "steps": 50, "rows": 2000, "crops": 100}

    def train(name):
        return chainsdask.train(data / "alone-test.json", tmp_path / name, settings=settings, **where)

    with monkeypatch.context() as patch:
        patch.setattr("chainsdask.chains.keypoints.refining.Pose", None)
        with pytest.raises(TypeError):
            train("stopped")
    min(tmp_path.glob("stopped/work/train_stretch-*/of_courses.0.state/c.0")).write_bytes(b"")
    resumed = train("stopped")
    stages = [stage for stage in chainsdask.status(resumed.path)["stages"] if "train the networks" in stage["name"]]
    assert sum(stage["total"] - stage["resumed"] for stage in stages) == 1 < len(stages)
    assert resumed.digest == train("whole").digest


def test_thorough_effort_trains_four_networks_that_differ(data, where, tmp_path):
    settings = SETTINGS | {"views": 64, "steps": 50, "rows": 2000, "crops": 100}
    model = chainsdask.train(data / "alone-test.json", tmp_path, effort="thorough", settings=settings, **where)
    assert len({network.layers[0].weights.tobytes() for network in model.detector.refiner.model.networks}) == 4


def test_quick_effort_has_no_refiner_and_no_shards(data, where, tmp_path, rng):
    model = chainsdask.train(data / "alone-train.json", tmp_path, effort="quick", **where)
    assert (model.chosen["refine"], model.detector.model.bank.index.graph) == (False, None)
    assert np.median(errors_of(model, [synthetic.people(rng, decoys=0) for _ in range(10)])) < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "paper", "settings": {"refine": "yes"}}, "has no refiner"),
        ({"preset": "paper", "effort": "quick"}, "with no preset"),
        ({"method": "tree", "effort": "thorough"}, "for chains and star models of parts"),
        ({"effort": "heroic"}, "the efforts are quick, normal, thorough"),
    ],
)
def test_what_does_not_apply_is_refused(data, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        chainsdask.train(data / "alone-train.json", tmp_path, **options)
