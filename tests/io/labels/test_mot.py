import pytest

from tests.io.labels.samples import (
    MOT,
    read_text,
    write,
    write_clip,
    write_images,
)

TWO_CLASSES = "1,1,11,11,20,20,1,1,1.0\n1,2,51,11,20,20,1,2,1.0\n2,2,52,11,20,20,1,2,1.0\n"


def test_cvats_classes_and_empty_frames(tmp_path):
    frames = write_images(tmp_path / "img1", "0.png", "1.png", "2.png")
    write(tmp_path / "gt/labels.txt", "black\nwhite\n")
    labels = read_text(tmp_path, TWO_CLASSES, "gt/gt.txt")
    assert labels.classes == ["black", "white"]
    assert [[one.name for one in labels.frames[frame]] for frame in frames] == [["black", "white"], ["white"], []]
    assert not any(one.difficult for one in labels.instances())


def test_motchallenges_other_classes_are_distractors(tmp_path):
    labels = read_text(tmp_path, TWO_CLASSES, "gt.txt")
    assert [(one.name, one.difficult) for one in labels.instances()] == [
        ("person", False),
        ("person", True),
        ("person", True),
    ]
    assert "labels.txt" in labels.notes[0]


@pytest.mark.parametrize(
    ("labelled", "length", "known"),
    [([1], 2, [1]), ([2, 3, 5], 6, [1, 2, 3, 4, 5, 6]), ([1, 4, 7], 9, [1, 4, 7]), ([1, 2], 30, [1, 2])],
    ids=["first boxes", "gaps", "every third", "only the start"],
)
def test_which_frames_are_known(tmp_path, labelled, length, known):
    write(tmp_path / "seqinfo.ini", f"[Sequence]\nseqLength={length}\n")
    labels = read_text(tmp_path, "".join(f"{number},1,11,11,20,20\n" for number in labelled), "gt.txt")
    assert sorted(frame.number + 1 for frame in labels.frames) == known


def test_a_videos_last_frames_are_empty(tmp_path):
    frames = write_clip(tmp_path / "clip.mp4", 4)
    labels = read_text(tmp_path, MOT, "gt.txt")
    assert [len(labels.frames[frame]) for frame in frames] == [1, 1, 0, 0]
