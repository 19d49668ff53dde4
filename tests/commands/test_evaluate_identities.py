"""Who is who, as `evaluate` reports it for linked videos that have a few labelled frames."""

import json

import numpy as np
import pytest

import chainsdask
from chainsdask.report.text import evaluation_text
from tests.known_runs import PARTS, KnownRun, box_frames, pose_frames, walking_poses
from tests.support import write_numbered

LABELLED = [35, 0, 20, 5, 30, 10, 25, 15]
POSES = walking_poses(40, 2)
BOXES = np.concatenate([POSES[:, :, -1], np.full((40, 2, 2), 30)], -1)


def labels_of(video):
    notes = [
        {
            "image_id": number,
            "category_id": 1,
            "track_id": name,
            "bbox": BOXES[number, i].tolist(),
            "keypoints": np.c_[POSES[number, i], [2, 2, 2]].ravel().tolist(),
        }
        for number in LABELLED
        for i, name in enumerate(["male", "female"])
    ]
    images = [{"id": number, "file_name": video.name, "frame": number} for number in LABELLED]
    categories = [{"id": 1, "name": "animal", "keypoints": PARTS}]
    video.with_suffix(".json").write_text(
        json.dumps({"images": images, "annotations": notes, "categories": categories})
    )
    return video.with_suffix(".json")


@pytest.mark.parametrize(("finds", "true", "rows_of"), [("parts", POSES, pose_frames), ("objects", BOXES, box_frames)])
def test_a_swap_counts_until_it_is_corrected(tmp_path, finds, true, rows_of):
    video = write_numbered(tmp_path / "flies.mp4", 40)
    found = true.copy()
    found[28:] = found[28:, ::-1]
    found[5, 1] = np.nan
    run = KnownRun(finds).write(tmp_path / "run", {video: rows_of(found)})
    evaluation = chainsdask.evaluate(run, labels_of(video), quiet=True)
    figures = evaluation["unseen"]
    assert [figures[key] for key in ("individuals", "missed", "extra", "identity_switches")] == [16, 1, 0, 2]
    assert figures["idf1"] == figures["recordings"][str(video)]["idf1"] == pytest.approx(2 * 11 / (16 + 15))
    assert figures.get("mean_px", 0) == 0
    assert "missed 1, extra 0" in evaluation_text(evaluation)
    assert "identity switches 2, IDF1 0.710" in evaluation_text(evaluation)

    chainsdask.correct(run, swap="0,1", frames="28:", quiet=True)
    figures = chainsdask.evaluate(run, labels_of(video), quiet=True)["unseen"]
    assert (figures["identity_switches"], figures["idf1"]) == (0, pytest.approx(2 * 15 / (16 + 15)))


def test_ranks_are_not_judged_as_identities(tmp_path):
    video = write_numbered(tmp_path / "flies.mp4", 40)
    run = KnownRun(linked=False).write(tmp_path / "run", {video: pose_frames(POSES)})
    figures = chainsdask.evaluate(run, labels_of(video), quiet=True)["unseen"]
    assert (figures["missed"], "idf1" in figures, "identity_switches" in figures) == (0, False, False)
