"""Limbs, backbones, and training again."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import chainsdask
from chainsdask.training import synthetic
from tests.support import SMALL_PARTS, tiny_dinov2


def hands_found(model, scenes):
    found = [model.predict(scene.image, scene.boxes).loc[1, ["x", "y"]] for scene in scenes]
    return np.linalg.norm(np.array(found, float) - [scene.poses[0, 1] for scene in scenes], axis=1) < synthetic.FACE / 2


def test_limbs_alone_tell_the_joined_hand_from_decoys(data, where, tmp_path, rng):
    labels, settings = data / "people-train.json", SMALL_PARTS | {"radius": 4.3, "gain": 0}
    model = chainsdask.train(labels, tmp_path, reference=labels, settings=settings, **where)
    scenes = [synthetic.people(rng) for _ in range(40)]
    assert model.chosen["limb_weight"] > 0
    assert hands_found(model, scenes).mean() >= 0.9
    graph = model.graph(scenes[0].image, scenes[0].boxes)
    np.testing.assert_allclose(graph.limbs[graph.limb_odds.argmax()], scenes[0].poses[0], atol=synthetic.FACE / 2)
    limbs = model.detector.model.limbs
    misses = []
    for scene, turn in zip(scenes, rng.uniform(0, 2 * np.pi, 20)):
        features = model.detector.examine(scene.image, scene.boxes[0]).features
        miss = 0.5 * np.array([np.cos(turn), np.sin(turn)])
        places, end = features.from_image(scene.poses[0]), np.argmax(limbs.parents)
        places[end] += miss
        misses.append(np.linalg.norm(miss + limbs.settling_steps(features, places)[end]))
    assert np.mean(misses) < 0.42


def test_a_backbone_is_stored_in_the_model_and_its_features_are_reused(data, where, tmp_path, rng):
    (tmp_path / "weights").mkdir()
    save_file(tiny_dinov2(rng), tmp_path / "weights/model.safetensors")
    labels, settings = data / "alone-train.json", SMALL_PARTS | {"backbone": tmp_path / "weights", "tokens": 60}
    coco = json.loads(labels.read_text())
    (data / "fewer.json").write_text(json.dumps(coco | {key: coco[key][2:] for key in ("images", "annotations")}))
    for taught in (data / "fewer.json", labels):
        chainsdask.train(taught, tmp_path / "model", reference=labels, descriptor="network", settings=settings, **where)
    stages = {stage["name"]: stage for stage in chainsdask.status(tmp_path / "model")["stages"]}
    assert (stages["run the backbone"]["resumed"], stages["run the backbone"]["total"]) == (58, 60)
    assert 0 < stages["extract features"]["total"] - stages["extract features"]["resumed"] <= 2
    assert len(list(tmp_path.glob("model/features/*/"))) == 60 + stages["extract features"]["total"]
    for unneeded in ("weights", "model/features"):
        shutil.rmtree(tmp_path / unneeded)
    model = chainsdask.load_model(tmp_path / "model")
    assert hands_found(model, [synthetic.people(rng, decoys=0) for _ in range(10)]).all()
    assert model.predict(synthetic.people(rng).image, (5000, 5000, 24, 24))["x"].isna().all()


def test_wrong_weights_are_named(data, where, tmp_path):
    def train(labels="alone-train.json", descriptor="network"):
        settings = SMALL_PARTS | {"backbone": tmp_path, "scale": 24, "scout": False}
        chainsdask.train(data / labels, tmp_path / "model", descriptor=descriptor, settings=settings, **where)

    with pytest.raises(chainsdask.UsageError, match="is for parts"):
        train("objects-train.json")
    with pytest.raises(chainsdask.UsageError, match="backbone is for --descriptor network"):
        train(descriptor="sift")
    with pytest.raises(chainsdask.UsageError, match=r"no model\.safetensors"):
        train()
    save_file({"fc.weight": np.zeros(3, "f4")}, tmp_path / "model.safetensors")
    with pytest.raises(chainsdask.UsageError, match="not the weights of a DINOv2"):
        train()
