"""A bad recording among good ones is named by detect, evaluate and the report."""

import json

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask.report.text import evaluation_text, unfamiliar_text
from chainsdask.training import synthetic
from tests.support import save_image


@pytest.fixture(scope="module")
def mixed(plain_model, where, tmp_path_factory):
    """The labels of three folders of eight frames, of which "fog" shows nothing, and their run."""
    folder, rng = tmp_path_factory.mktemp("mixed"), np.random.default_rng(5)
    images, notes = [], []
    for number, recording in enumerate(np.repeat(["day1", "fog", "day2"], 8)):
        scene = synthetic.people(rng, decoys=0)
        name = f"{recording}/{number}.png"
        save_image(folder / name, cv2.blur(scene.image, (99, 99)) if recording == "fog" else scene.image)
        images.append({"id": number, "file_name": name})
        notes.append({"image_id": number, "keypoints": np.c_[scene.poses[0], [2, 2]].ravel().tolist()})
    kinds = [{"id": 1, "name": "figure", "keypoints": synthetic.PARTS}]
    labels = folder / "labels.json"
    labels.write_text(json.dumps({"images": images, "annotations": notes, "categories": kinds}))
    return labels, chainsdask.detect(plain_model, labels, folder / "run", **where)


def test_detect_names_the_unfamiliar_recording(mixed, plain_model, film_run, where):
    labels, run = mixed
    table = run.table("*/fog/*")
    assert run.unfamiliar == {str(labels.parent / "fog"): pytest.approx(table["score"].mean(), abs=1e-3)}
    assert "fog: mean score 0." in unfamiliar_text(run.unfamiliar)
    assert chainsdask.detect(plain_model, labels, run.path, **where).unfamiliar == run.unfamiliar
    assert film_run.unfamiliar == {}


def test_each_recording_has_its_figures_worst_first(mixed, where):
    labels, run = mixed
    evaluation = chainsdask.evaluate(run, labels, **where)
    pooled = evaluation["unseen"]
    fog, *others = pooled["recordings"].values()
    assert next(iter(pooled["recordings"])) == str(labels.parent / "fog")
    assert fog["pck"] < 0.2
    assert 5 > others[0]["mean_px"] >= others[1]["mean_px"]
    assert np.mean([one["pck"] for one in (fog, *others)]) == pytest.approx(pooled["pck"])
    assert sum(one["missed"] for one in (fog, *others)) == pooled["missed"]
    assert evaluation_text(evaluation).split("worst first:\n")[1].splitlines()[1].split()[0] == "fog"
    page = chainsdask.report(run, **where).read_text()
    assert all(text in page for text in ("look unfamiliar", "by recording, worst first", "<td>day2</td>"))
