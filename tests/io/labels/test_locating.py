import unicodedata

import pytest

from tests.io.labels.samples import (
    read_text,
    write_images,
)


def test_stale_paths_that_end_alike_are_not_one_image(folder):
    labels = read_text(folder, "image,label,x,y\n/a/img0.png,nose,1,2\n/b/img0.png,nose,3,4\n")
    assert [frame.source for frame in labels.frames] == [str(folder / "img0.png"), "/b/img0.png"]


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        ("C:\\Users\\Ann\\mice\\day 1\\a.png", "day 1/a.png"),
        ("\\\\server\\share\\DAY1\\A.PNG", "day1/a.png"),
        (
            unicodedata.normalize("NFD", "/Volumes/Data/s\u00e9ance/b\u00e9b\u00e9.png"),
            "s\u00e9ance/b\u00e9b\u00e9.png",
        ),
        ("/home/ann/a.png", "images/a.png"),
        ("/home/ann/day1/a.png", "images/day1/a.png"),
    ],
)
def test_a_stale_path_is_found_with_a_note(tmp_path, written, actual):
    frames = write_images(tmp_path, actual)
    labels = read_text(tmp_path, f"image,label,x,y\n{written},nose,1,2\n")
    assert list(labels.frames) == frames
    assert "paths are out of date" in labels.notes[0]


def test_the_longest_ending_wins(tmp_path):
    _, _, wanted = write_images(tmp_path, "a.png", "day1/a.png", "day2/a.png")
    assert list(read_text(tmp_path, "image,label,x,y\n/old/day2/a.png,nose,1,2\n").frames) == [wanted]
