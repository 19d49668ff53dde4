import pytest

from tests.io.labels.samples import (
    boxes_of,
    points_of,
    read_text,
    write_clip,
    write_images,
)

SIZE = {"original_width": 100, "original_height": 50}


def region(kind, name, key, **value):
    return {"id": key, "type": kind, "value": value | {kind: [name]}} | SIZE


def task(address, *results):
    return {"data": {"image": address}, "annotations": [{"result": results}]}


@pytest.mark.parametrize(
    "address", ["/data/upload/3/0a1b2c3d-a b.png", "/data/local-files/?d=lab/images/a%20b.png", "s3://bucket/a b.png"]
)
def test_the_servers_addresses_are_found_on_disk(tmp_path, address):
    (frame,) = write_images(tmp_path, "images/a b.png")
    labels = read_text(
        tmp_path, [task(address, region("keypointlabels", "nose", "n", x=10, y=20, width=0.3))], "a.json"
    )
    assert points_of(labels, frame) == [{"nose": (10, 10)}]


def test_points_belong_to_their_parent_or_related_box(tmp_path):
    (frame,) = write_images(tmp_path, "a.png")
    results = [
        region("rectanglelabels", "cat", "c", x=0, y=0, width=90, height=90),
        region("rectanglelabels", "dog", "d", x=0, y=0, width=80, height=80),
        region("keypointlabels", "nose", "1", x=10, y=20) | {"parentID": "d"},
        region("keypointlabels", "nose", "2", x=30, y=40),
        {"type": "relation", "from_id": "c", "to_id": "2"},
    ]
    labels = read_text(tmp_path, [task("a.png", *results)], "a.json")
    assert [one.name for one in labels.frames[frame]] == ["cat", "dog"]
    assert points_of(labels, frame) == [{"nose": (30, 20)}, {"nose": (10, 10)}]


def test_tasks_that_are_empty_skipped_or_done_twice(tmp_path):
    twice, empty, skipped = write_images(tmp_path, "a.png", "b.png", "c.png")
    tasks = [
        task("a.png", region("rectanglelabels", "cat", "c", x=0, y=0, width=9, height=9)),
        task("a.png", region("rectanglelabels", "cat", "c", x=50, y=20, width=20, height=20, rotation=90)),
        task("b.png"),
        {"data": {"image": "c.png"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ]
    labels = read_text(tmp_path, tasks, "a.json")
    assert boxes_of(labels, twice) == [("cat", 40, 10, 10, 20)]
    assert labels.frames[empty] == []
    assert labels.unlabelled == [skipped]
    assert "more than once" in labels.notes[0]


def test_json_min(tmp_path):
    (frame,) = write_images(tmp_path, "a.png")
    entry = {"img": "a.png", "id": 1, "kp-1": [{"x": 10, "y": 20, "width": 0.3, "keypointlabels": ["nose"]} | SIZE]}
    assert points_of(read_text(tmp_path, [entry], "a.json"), frame) == [{"nose": (10, 10)}]


@pytest.mark.parametrize(("counted", "last"), [(8, 5), (4, 3)], ids=["the video's rate", "half its rate"])
def test_boxes_move_evenly_between_a_videos_keyframes(tmp_path, counted, last):
    frames = write_clip(tmp_path / "clip.mp4", 8)
    box = {"y": 20, "width": 10, "height": 10}
    keyframes = [box | {"frame": 1, "x": 10, "enabled": True}, box | {"frame": last, "x": 50, "enabled": False}]
    track = {"type": "videorectangle", "value": {"framesCount": counted, "sequence": keyframes, "labels": ["cat"]}}
    labels = read_text(tmp_path, [task("clip.mp4", track)], "a.json")
    assert [boxes_of(labels, frame) for frame in frames[:5]] == [[("cat", x, 10, 10, 5)] for x in range(10, 60, 10)]
    assert [labels.frames[frame] for frame in frames[5:]] == [[], [], []]
    assert {one.identity for one in labels.instances()} == {0}
