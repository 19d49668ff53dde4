import pytest

from chainsdask.core.errors import UsageError
from chainsdask.io.labels import read_labels
from tests.io.labels.samples import boxes_of, points_of, read_text, write, write_images

BOX = "1 0.3 0.6 0.4 0.4\n"
POSE = "0 0.5 0.5 1 1 0.1 0.2 0.3 0.4 0 0\n"


def test_flip_idx_gives_pairs(tmp_path):
    (frame,) = write_images(tmp_path, "images/a.png")
    write(tmp_path / "labels/a.txt", POSE)
    data = "train: images\nnames: [cat]\nkpt_shape: [3, 2]\nflip_idx: [0, 2, 1]\n"
    labels = read_text(tmp_path, data, "data.yaml")
    assert points_of(labels, frame) == [{"0": (10, 10), "1": (30, 20)}]
    assert labels.pairs == [("1", "2")]
    assert read_text(tmp_path, data + "kpt_names: {0: [nose, port, star]}", "data.yaml").pairs == [("port", "star")]
    with pytest.raises(UsageError, match="flip_idx must give"):
        read_text(tmp_path, data.replace("0, 2, 1", "1, 2, 0"), "data.yaml")


def test_an_outline_is_its_box_and_names_come_from_a_list(tmp_path):
    (frame,) = write_images(tmp_path, "obj_train_data/a.png")
    write(tmp_path / "obj_train_data/a.txt", BOX + "0 0.1 0.2 0.5 0.2 0.3 0.8\n" + BOX)
    write(tmp_path / "obj.names", "leaf\nbug\n")
    for path in (tmp_path, tmp_path / "obj_train_data"):
        assert boxes_of(read_labels([path]), frame) == [("bug", 10, 20, 40, 20), ("leaf", 10, 10, 40, 30)]


@pytest.mark.parametrize(
    ("text", "message"), [(POSE, "could be keypoints or an outline"), (BOX[:-1] + " 0.9", "only a model's predictions")]
)
def test_lines_that_are_not_boxes(tmp_path, text, message):
    write_images(tmp_path, "a.png")
    write(tmp_path / "a.txt", text)
    with pytest.raises(UsageError, match=message):
        read_labels([tmp_path])


@pytest.mark.parametrize(
    "place",
    [
        "path: /content/cats\ntrain: images/train",
        "path: ../datasets/cats\ntrain: images/train",
        "train: C:\\cats\\images\\train",
        "path: D:\\cats\ntrain: list.txt",
        "train: /Users/ann/cats/list.txt",
    ],
)
def test_stale_paths(tmp_path, place):
    frame, _ = write_images(tmp_path, "images/train/a.png", "images/val/a.png")
    write(tmp_path / "labels/train/a.txt", BOX)
    write(tmp_path / "list.txt", "/Users/ann/cats/images/train/a.png\n")
    labels = read_text(tmp_path, f"{place}\nnames: [leaf, bug]\n", "data.yaml")
    assert list(labels.frames) == [frame]
    assert boxes_of(labels, frame) == [("bug", 10, 20, 40, 20)]


@pytest.mark.parametrize("train", ["images", "list.txt"])
@pytest.mark.parametrize("linked", ["images", "images/a.png"])
def test_a_linked_images_labels_are_where_the_link_is(tmp_path, train, linked):
    (frame,) = write_images(tmp_path / "archive", "images/a.png")
    write(tmp_path / "archive/labels/a.txt", "0 0.5 0.5 0.1 0.1\n")
    project = tmp_path / "project"
    write(project / "labels/a.txt", BOX)
    write(project / "list.txt", "./images/a.png\n")
    (project / linked).parent.mkdir(exist_ok=True)
    (project / linked).symlink_to(tmp_path / "archive" / linked)
    labels = read_text(project, f"train: {train}\nnames: [leaf, bug]\n", "data.yaml")
    assert boxes_of(labels, frame) == [("bug", 10, 20, 40, 20)]


def test_a_damaged_image_does_not_stop_the_reading(tmp_path):
    cut, _ = write_images(tmp_path, "cut.png", "empty.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:60])
    (tmp_path / "empty.png").write_bytes(b"")
    write(tmp_path / "cut.txt", BOX)
    write(tmp_path / "empty.txt", BOX)
    labels = read_labels([tmp_path])
    assert boxes_of(labels, cut) == [("1", 10, 20, 40, 20)]
    assert labels.notes == [f"{tmp_path / 'empty.png'}: the file is empty, so it is left out"]
