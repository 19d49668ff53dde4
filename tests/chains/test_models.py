import json
import shutil

import numpy as np
import pytest
import zarr

import chainsdask
from chainsdask.chains.keypoints.features import Window
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.core import boxes
from chainsdask.core.method import Scan
from chainsdask.core.records import boxes_of
from chainsdask.io.ledger import LEDGER
from chainsdask.training import synthetic
from tests.support import SMALL_OBJECTS, SMALL_PARTS


def hands_found(model, scenes):
    found = [model.predict(scene.image, scene.boxes).set_index("label").loc["hand", ["x", "y"]] for scene in scenes]
    return np.mean(
        np.linalg.norm(np.array(found, float) - [scene.poses[0, 1] for scene in scenes], axis=1) < synthetic.FACE / 2
    )


def test_chains_find_the_joined_hand_where_the_star_model_cannot(data, chains_model, where, tmp_path, rng):
    labels, scenes = data / "people-train.json", [synthetic.people(rng) for _ in range(40)]
    star = chainsdask.train(
        labels, tmp_path, method="star", reference=labels, settings=SMALL_PARTS | {"radius": 4.3}, **where
    )
    assert (star.chosen["gain"], chains_model.chosen["gain"] > 0) == (0, True)
    assert hands_found(chains_model, scenes) >= 0.9
    assert hands_found(star, scenes) <= 0.7


def test_training_chooses_everything_itself_and_runs_on_shards(compiled_shards, data, where, tmp_path, rng):
    model = chainsdask.train(
        data / "alone-train.json", tmp_path, settings={"views": 200, "steps": 300, "rows": 80_000}, **where
    )
    assert (model.chosen["rotation"], model.chosen["mirror"]) == (180, True)
    assert len(model.detector.model.bank.index.graph.shard_sizes) > 1
    assert model.validation["parts"]["hand"]["median_px"] < 2
    scene = synthetic.people(rng, decoys=0)
    np.testing.assert_allclose(model.predict(scene.image)[["x", "y"]], scene.poses[0], atol=3)


def test_the_paper_preset_keeps_a_hundred_features_a_part(data, where, tmp_path, rng):
    labels = data / "alone-train.json"
    model = chainsdask.train(
        labels, tmp_path, reference=labels, preset="paper", settings={"rotation": 0, "mirror": False}, **where
    )
    bank = model.detector.model.bank
    assert max(bank.voters[bank.views == view].sum(0).max() for view in range(60)) == 100
    assert (model.chosen["inference"], model.chosen["length"], model.chosen["power"]) == ("entrywise", 4, 1)
    assert model.chosen["gain"] > 0
    assert hands_found(model, [synthetic.people(rng, decoys=0) for _ in range(8)]) >= 0.75


def test_the_exposed_terms_give_the_model_s_answer(chains_model, rng):
    scene = synthetic.people(rng)
    graph = chains_model.graph(scene.image, scene.boxes)
    places = graph.parts[1] + np.mgrid[-90:91:3, -90:91:3].reshape(2, -1).T
    np.testing.assert_allclose(places[(graph.D(1, places) @ graph.weights).argmax()], graph.parts[1], atol=3)
    assert graph.A.shape == (len(graph.S),) * 2
    chain = graph.points[graph.chain(1)]
    assert np.linalg.norm(chain[0] - scene.poses[0, 0]) < 1.6 * synthetic.FACE
    assert np.linalg.norm(chain[-1] - scene.poses[0, 1]) < 1.6 * synthetic.FACE


def test_empty_frames_score_low(plain_model, rng):
    assert plain_model.predict(synthetic.people(rng, decoys=0).image)["score"].min() > 0.7
    assert plain_model.predict(synthetic.backdrop(rng, 240, 240))["score"].max() < 0.2
    for image in (np.zeros((240, 240), np.uint8), np.zeros((1, 1, 3), np.uint8)):
        blank = plain_model.predict(image)
        assert blank["x"].isna().all()
        assert blank["score"].tolist() == [0, 0]


def test_a_reference_off_the_image_gives_no_guess(chains_model, rng):
    assert chains_model.predict(synthetic.people(rng).image, (5000, 5000, 24, 24))["x"].isna().all()


def test_a_colour_model_takes_grey_and_16_bit_frames(plain_model, rng):
    scene = synthetic.people(rng, decoys=0)
    np.testing.assert_allclose(plain_model.predict(scene.image @ [0.3, 0.59, 0.11])[["x", "y"]], scene.poses[0], atol=4)
    assert plain_model.predict(scene.image.astype(np.uint16) * 257).equals(plain_model.predict(scene.image))


def test_a_model_is_plain_zarr_and_works_when_moved(plain_model, tmp_path, rng):
    moved, image = shutil.copytree(plain_model.path, tmp_path / "moved"), synthetic.people(rng).image
    assert chainsdask.load_model(moved).predict(image).equals(plain_model.predict(image))
    (folder,) = moved.glob("arrays-*")
    arrays = dict(zarr.open_group(moved, mode="r")[folder.name].arrays())
    assert all(array.dtype.kind in "biuf" for array in arrays.values())
    np.testing.assert_array_equal(arrays["detector.bank.targets"][:], plain_model.detector.model.bank.targets)
    kinds = {path.name.partition(".")[0] for path in moved.rglob("*") if path.is_file() and path.name != LEDGER}
    assert kinds == {"zarr", "c", "status", "failures"}


def test_objects_of_two_classes_and_many_sizes(data, object_run, where):
    figures = chainsdask.evaluate(object_run.path, data / "objects-test.json", **where)["unseen"]
    assert min(figures["classes"][name]["ap50"] for name in synthetic.KINDS) > 0.85


def test_objects_across_tile_borders_and_beyond_the_trained_sizes(object_model, rng):
    image = synthetic.backdrop(rng, 2000, 400)
    truths = np.array([[100, 100, 260, 130], *([x, 280, 100, 50] for x in range(480, 1900, 130))], float)
    for box in truths:
        synthetic.draw_object(image, 0, box.tolist(), (60, 40, 90))
    rows = object_model.rows(image, None, Scan())
    found = boxes_of(rows[rows["score"] >= object_model.threshold])
    assert len(found) == len(truths)
    assert boxes.overlaps(truths, found).max(1).min() > 0.6
    assert boxes.sizes(boxes_of(object_model.rows(image, None, Scan(sizes=(150, 250))))).min() > 100


@pytest.mark.parametrize("options", [{"method": "star"}, {"preset": "paper"}], ids=str)
def test_objects_from_crops_negatives_and_odd_boxes(tmp_path, where, rng, options):
    scenes = [synthetic.objects(rng, count=0, width=100, height=100) for _ in range(24)]
    for _ in range(24):
        crop = synthetic.backdrop(rng, 84, 42)
        synthetic.draw_object(crop, 0, (2, 1, 80, 40), rng.integers(20, 110, 3).tolist())
        scenes.append(synthetic.Scene(crop, np.array([[0.0, 0, 84, 42]]), kinds=[0]))
    coco = json.loads(synthetic.save_scenes(scenes, tmp_path / "crops.json").read_text())
    odd = ([5, 5, 0, 0], [500, 500, 20, 20], [0, 0, 99, 1], [9, 9, -4, 30])
    coco["annotations"] += [{"image_id": 0, "category_id": 1, "bbox": box} for box in odd]
    (tmp_path / "crops.json").write_text(json.dumps(coco))
    model = chainsdask.train(
        tmp_path / "crops.json", tmp_path / "model", settings=SMALL_OBJECTS | {"rows": 8000}, **options, **where
    )
    image = synthetic.objects(rng, count=0).image
    synthetic.draw_object(image, 0, (120, 90, 110, 55), (50, 50, 90))
    assert boxes.overlaps(boxes_of(model.rows(image, None, Scan())[:1]), np.array([[117, 89, 116, 58]])) > 0.6


def test_a_region_proposer_finds_a_small_subject_as_a_whole_search_does(where, tmp_path, rng, monkeypatch):
    def scene():
        image, figure, (x, y) = (
            synthetic.backdrop(rng, 640, 560),
            synthetic.people(rng, decoys=0),
            rng.integers(0, 320, 2),
        )
        drawn_on = figure.image.std(2) > 22
        image[y : y + 240, x : x + 240][drawn_on] = figure.image[drawn_on]
        return synthetic.Scene(image, figure.boxes, figure.poses + np.array([x, y]))

    labels = synthetic.save_scenes([scene() for _ in range(40)], tmp_path / "labels.json")
    model = chainsdask.train(labels, tmp_path / "model", settings=SMALL_PARTS | {"scale": 24}, **where)
    assert model.chosen["scout"]
    for image, _, poses, _ in (scene() for _ in range(10)):
        features, _, estimate = model.detector.examine(image, None)
        assert np.prod(features.view.size) < 0.5 * 640 * 560
        np.testing.assert_allclose(features.to_image(estimate.pose), poses[0], atol=4)
    monkeypatch.setattr(RegionProposer, "window", lambda *_: Window(np.array([620.0, 20]), 60.0))
    features, _, estimate = model.detector.examine(image, None)
    assert features.view.size[0] > 640
    np.testing.assert_allclose(features.to_image(estimate.pose), poses[0], atol=4)
