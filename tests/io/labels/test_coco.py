import json

import numpy as np
import pytest

from chainsdask.io.labels import coco
from tests.io.labels.samples import (
    COCO,
    LABEL_STUDIO,
    LABELME,
    assert_clean,
    boxes_of,
    read_text,
    write,
    write_images,
)


def test_a_moved_coco_project(folder):
    assert_clean(read_text(folder.parent.parent, COCO, "labels.json"), folder)


def repeated(file):
    file["images"] *= 2
    file["annotations"] = [note | {"id": i} for i, note in enumerate(file["annotations"] * 2)]
    file["categories"] *= 2


def through_pandas(file):
    for note in file["annotations"]:
        note |= {"image_id": float(note["image_id"]), "category_id": 1.0, "iscrowd": 0.0, "ignore": np.nan}
        note |= {"area": np.nan, "track_id": np.nan, "bbox": [np.nan] * 4}
    file["annotations"][1]["keypoints"][3:] = [np.nan, np.nan, 2.0]


def without_flags(file):
    for note in file["annotations"]:
        del note["keypoints"][2::3]


def from_roboflow(file):
    file["categories"][0]["supercategory"] = "mice"
    file["categories"].insert(0, {"id": 0, "name": "mice", "supercategory": "none"})


def with_a_spare_category(file):
    file["categories"].append({"id": 2, "name": "mouse", "keypoints": ["paw"], "skeleton": "none"})


@pytest.mark.parametrize("change", [repeated, through_pandas, without_flags, from_roboflow, with_a_spare_category])
def test_files_as_tools_write_them(folder, change):
    file = json.loads(COCO.replace("/old/home/", ""))
    change(file)
    labels = read_text(folder.parent.parent, file, "labels.json")
    assert_clean(labels, folder)
    assert labels.classes == ["mouse"]
    assert {(one.box, one.area, one.identity, one.crowd, one.difficult) for one in labels.instances()} == {
        (None, None, None, False, False)
    }
    assert bool(labels.notes) == (change in (repeated, without_flags))


def boxed(*annotations):
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1} | note for note in annotations],
    }


def test_cvats_layout_and_track_ids(tmp_path):
    frame, _ = write_images(tmp_path / "images", "my_task/a.png", "other/a.png")
    file = boxed(
        {"bbox": [1, 2, 3, 4], "iscrowd": 1.0, "attributes": {"track_id": 0}},
        {"segmentation": [[1, 2, 9, 3, 5, 8]], "attributes": {"track_id": 4}},
    )
    labels = read_text(tmp_path, file, "annotations/instances_my_task.json")
    assert boxes_of(labels, frame) == [("cat", 1, 2, 3, 4), ("cat", 1, 2, 8, 6)]
    assert [(one.identity, one.crowd) for one in labels.instances()] == [(0, True), (4, False)]


def test_named_tracks_are_individuals(tmp_path):
    file = boxed({"bbox": [1, 2, 3, 4], "track_id": "Bo"}, {"bbox": [1, 2, 3, 4], "track_id": "Ada"})
    labels = read_text(tmp_path, file, "a.json")
    assert [labels.individuals[one.identity] for one in labels.instances()] == ["Bo", "Ada"]


@pytest.mark.parametrize("edge", [[1, 2], [0, 1], ["nose", "tail"]])
def test_skeleton(folder, edge):
    file = json.loads(COCO)
    file["categories"][0]["skeleton"] = [edge]
    assert read_text(folder, file, "a.json").skeleton == [("nose", "tail")]


def test_the_keypoint_category_need_not_come_first(tmp_path):
    file = json.loads(COCO)
    file["categories"][:0] = [{"id": 5, "name": "box"}, {"id": 6, "name": "head", "keypoints": ["nose"]}]
    path = write(tmp_path / "a.json", file)
    assert coco.keypoint_category(path, ["tail", "nose"]) == (1, ["nose", "tail"])
    assert coco.keypoint_category(path, ["wing"]) is None


def test_other_tools_json_is_not_claimed(tmp_path):
    assert [coco.claims(write(tmp_path / "a.json", text)) for text in (COCO, LABELME, LABEL_STUDIO)] == [
        True,
        False,
        False,
    ]
