"""Exports say what the run found, and no more."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import chainsdask
from chainsdask import UsageError
from chainsdask.io.naming import distinct_names
from chainsdask.store.runs import StoredRun
from tests.known_runs import KnownRun, pose_frames, walking_poses
from tests.store.test_format1 import unpacked


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("project"))


def test_ranks_are_not_exported_as_individuals(project, where, tmp_path):
    model = project / "models/chains-several"
    run = chainsdask.detect(model, project / "videos/crowd.mp4", tmp_path / "run", frames="0:2", link=False, **where)
    with pytest.raises(UsageError, match=r"crowd\.mp4: .*detect with --link"):
        chainsdask.export(run.path, "dlc", tmp_path / "dlc", **where)
    pictures = project / "pictures/crowd.json"
    run = chainsdask.detect(project / "models/star", pictures, tmp_path / "boxed", reference=pictures, **where)
    with pytest.raises(UsageError, match="not linked over time"):
        chainsdask.export(run.path, "dlc", tmp_path / "dlc", **where)
    assert not (tmp_path / "dlc").exists()


def test_mot_has_only_claims_and_no_false_identities(data, object_model, where, tmp_path):
    frames = shutil.copytree(data / "objects-test", tmp_path / "street-2.5/img1")
    # A finer search than usual also has faint candidates.
    run = chainsdask.detect(object_model, frames, tmp_path / "run", frames="3:9", stride=3, **where)
    (path,) = chainsdask.export(run.path, "mot", tmp_path / "mot", **where)
    table = run.table()
    claims = table[table["score"] >= object_model.threshold]
    lines = np.loadtxt(path, delimiter=",")
    assert (path.name, len(claims) < len(table), set(lines[:, 1])) == ("street-2.5.txt", True, {-1})
    assert lines[:, 0].tolist() == [int(source[-8:-4]) + 1 for source in claims["source"]]
    np.testing.assert_allclose(lines[:, 2], claims["x"] + 1, atol=0.01)


def test_sources_that_are_not_finished_are_said_to_be_left_out(tmp_path, capsys):
    frames = pose_frames(walking_poses(5, 1))
    run = KnownRun().write(tmp_path / "run", {tmp_path / "a.mp4": frames, tmp_path / "b.mp4": frames}, finished=False)
    shutil.rmtree(run / StoredRun(run).sources[1].batches[0])
    assert chainsdask.export(run, "csv", tmp_path / "tables") == [tmp_path / "tables/a.csv"]
    assert "not finished yet, and are left out: 1" in capsys.readouterr().err


def test_long_names_stay_whole():
    long = "2024-03-01_cohort3_mouse1187_openfield_habituation_day2_afternoon_session"
    names = distinct_names([f"/a/{long}_camA.mp4", f"/a/{long}_camB.mp4", f"/b/{long}_camB.mp4", "/" + "é" * 125])
    first, second, third, longest = names.values()
    assert first == f"{long}_camA"
    assert (f"{long}_camB" in second, f"{long}_camB" in third, second == third) == (True, True, False)
    assert 200 < len(f"{longest}-000123-overlay.jpg".encode()) <= 255


def test_coco_keypoints_follow_the_file_s_category_and_order(data, plain_model, where, tmp_path):
    coco = json.loads((data / "alone-test.json").read_text())
    coco["categories"] = [{"id": 0, "name": "all"}, {"id": 7, "name": "person", "keypoints": ["hand", "tail", "head"]}]
    for image in coco["images"]:
        image["file_name"] = str(data / image["file_name"])
    for note in coco["annotations"]:
        head, hand = note["keypoints"][:3], note["keypoints"][3:]
        note.update(category_id=7, keypoints=[*hand, 0, 0, 0, *head], num_keypoints=2)
    (tmp_path / "labels.json").write_text(json.dumps(coco | {"info": {}}))
    run = chainsdask.detect(plain_model, tmp_path / "labels.json", tmp_path / "run", **where)
    (path,) = chainsdask.export(run.path, "coco", tmp_path / "results.json", **where)
    truth = COCO(tmp_path / "labels.json")
    evaluation = COCOeval(truth, truth.loadRes(str(path)), "keypoints")
    evaluation.params.kpt_oks_sigmas = np.full(3, 0.072)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] > 0.9
    with pytest.raises(UsageError, match="names none of the run's frames"):
        chainsdask.export(run.path, "coco", tmp_path / "other.json", labels=data / "alone-train.json", **where)


def test_frames_with_no_ids_are_numbered_in_a_second_file(project, where, tmp_path):
    results, images = chainsdask.export(project / "runs/linked", "coco", tmp_path, **where)
    loaded = COCO(images).loadRes(str(results))
    table = pd.read_csv(project / "runs/linked/detections.csv")
    np.testing.assert_allclose([note["keypoints"][0] for note in loaded.anns.values()], table["x"][::2], atol=0.01)
