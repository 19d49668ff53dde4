import pytest

from chainsdask.core.errors import UsageError
from chainsdask.io.labels import read_labels
from tests.io.labels.samples import boxes_of, points_of, write, write_images


def shape(label, *points, kind="point", group=None):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group}


def read_shapes(folder, *shapes):
    (frame,) = write_images(folder, "a.png")
    write(folder / "a.json", {"shapes": shapes, "imagePath": "C:\\old\\a.png"})
    return read_labels([folder]), frame


def test_boxes_outlines_and_circles(tmp_path):
    (empty,) = write_images(tmp_path, "b.png")
    write(tmp_path / "b.json", {"shapes": [], "imagePath": "b.png"})
    labels, frame = read_shapes(
        tmp_path,
        shape("cat", (50, 40), (10, 20), kind="rectangle"),
        shape("dog", (1, 2), (9, 3), (5, 8), kind="polygon"),
        shape("ball", (20, 20), (23, 24), kind="circle"),
        shape("ruler", (0, 0), (9, 9), kind="line"),
    )
    assert boxes_of(labels, frame) == [("cat", 10, 20, 40, 20), ("dog", 1, 2, 8, 6), ("ball", 15, 15, 10, 10)]
    assert labels.frames[empty] == []
    assert "'ruler'" in labels.notes[0]


MARKS = [("nose", (1, 2)), ("nose", (61, 2)), ("tail", (63, 4)), ("tail", (3, 4))]
TWO_ANIMALS = [{"nose": (1, 2), "tail": (3, 4)}, {"nose": (61, 2), "tail": (63, 4)}]


def test_points_are_of_one_animal_by_group_or_by_box(tmp_path):
    grouped = [shape(name, point, group=point[0] // 50) for name, point in MARKS]
    assert points_of(*read_shapes(tmp_path, *grouped)) == TWO_ANIMALS
    loose = [shape(name, point) for name, point in MARKS]
    boxes = [shape("cat", (left, 0), (left + 9, 9), kind="rectangle") for left in (0, 60)]
    assert points_of(*read_shapes(tmp_path, *loose, *boxes)) == TWO_ANIMALS
    with pytest.raises(UsageError, match="2 points called 'nose', and nothing says which animal"):
        read_shapes(tmp_path, *loose)


def test_marks_that_all_have_one_name_are_an_animal_each(tmp_path):
    assert points_of(*read_shapes(tmp_path, shape("bee", (1, 2)), shape("bee", (3, 4)))) == [
        {"bee": (1, 2)},
        {"bee": (3, 4)},
    ]
