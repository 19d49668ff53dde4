import os

import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.inputs import find_sources, parse_frames
from chainsdask.io.ledger import add_to_ledger, entry_for
from tests.support import number_shown, numbered_frame, save_image


def test_inputs_of_every_kind(tmp_path):
    odd = os.fsdecode(b"caf\xe9 [1].PNG")
    paths = [str(save_image(tmp_path / name, numbered_frame(3))) for name in ("a/1.png", "a/deep/2.jpg", f"a/{odd}")]
    for other in ("a/notes.txt", "a/._1.png", "a/Thumbs.db"):
        (tmp_path / other).write_text("x")
    (tmp_path / "list.txt").write_text("a/1.png\r\n\r\n# none\r\na/gone.png\r\n")
    assert list(find_sources([tmp_path / "a", tmp_path / "a/1.png"]).sources) == sorted(paths)
    assert list(find_sources([f"{tmp_path}/**/*.jpg"]).sources) == [paths[1]]
    assert list(find_sources([tmp_path / "list.txt"]).sources) == [paths[0], str(tmp_path / "a/gone.png")]
    assert number_shown(read_frame(Frame(*find_sources([paths[2]]).sources))) == 3
    with pytest.raises(UsageError, match="no such file"):
        find_sources([tmp_path / "*.mp4"])


def test_frame_ranges():
    assert [list(range(9)[parse_frames(text)]) for text in ("2:5", "::4", "7:", "3")] == [
        [2, 3, 4],
        [0, 4, 8],
        [7, 8],
        [3],
    ]
    for text in ("5:2", "a", "1:2:0", "-3:", "1:2:3:4"):
        with pytest.raises(UsageError):
            parse_frames(text)


def images(folder, *names):
    return [str(save_image(folder / name, numbered_frame(1))) for name in names]


@pytest.mark.parametrize("name", ["study", "study/**/*.png", "study/**", "study/*", "list.txt"])
def test_linked_folders_are_followed_without_looping(tmp_path, name):
    paths = images(tmp_path, "disk/day2/b.png", "study/day1/a.png")
    images(tmp_path, "unrelated.png")
    (tmp_path / "study/day2").symlink_to(tmp_path / "disk/day2")
    (tmp_path / "disk/day2/back").symlink_to(tmp_path / "study")
    (tmp_path / "study/day1/itself").symlink_to(".")
    (tmp_path / "study/day1/top").symlink_to(tmp_path)
    (tmp_path / "list.txt").write_text("study")
    inputs = find_sources([tmp_path / name])
    assert (list(inputs.sources), inputs.failures, inputs.notes) == (paths, {}, [])


@pytest.mark.parametrize("name", ["", "**/*.png", "*/*.png"])
def test_unreadable_folders_and_broken_links_are_failures(tmp_path, monkeypatch, name):
    readable, _ = images(tmp_path, "day1/a.png", "locked/b.png")
    (tmp_path / "unmounted").symlink_to("/no/such/disk")
    (tmp_path / "day1/gone.png").symlink_to("nothing")
    scandir = os.scandir

    def refusing(path):
        if os.path.basename(path) == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    inputs = find_sources([tmp_path / name])
    assert list(inputs.sources) == [readable]
    assert [os.path.basename(path) for path in inputs.failures] == ["gone.png", "locked", "unmounted"]
    assert inputs.failures[str(tmp_path / "locked")] == "the folder cannot be read (Permission denied)"
    with pytest.raises(UsageError, match="Permission denied"):
        find_sources([tmp_path / "locked"])


def test_skipped_files_are_counted_and_named(tmp_path):
    images(tmp_path, "a.png", "run/latest/0.jpg")
    for name in ("1.raw", "2.raw", "3.raw", "4.raw", "notes.docx", "p.pkg.slp", ".DS_Store", "run/zarr.json"):
        (tmp_path / name).write_text("x")
    for name in ("", "*"):
        assert find_sources([tmp_path / name]).notes == [
            "skipped 6 files of other kinds than images and videos: "
            "4 .raw (1.raw, 2.raw, 3.raw, ...); 1 .docx (notes.docx); 1 .slp (p.pkg.slp)"
        ]
    with pytest.raises(UsageError, match=r"1\.raw: its name is not that of an image, a video"):
        find_sources([tmp_path / "1.raw"])


def test_our_own_pictures_are_taken_only_when_named(tmp_path):
    recording, sheet, _ = images(tmp_path, "a.png", "sheet.png", "a-overlay.jpg")
    add_to_ledger(tmp_path, [entry_for(tmp_path / "sheet.png", is_drawing=True)])
    for name in ("", "*"):
        inputs = find_sources([tmp_path / name])
        assert list(inputs.sources) == [recording]
        assert inputs.notes == ["skipped 2 files that chainsdask drew: a-overlay.jpg, sheet.png"]
    assert list(find_sources([tmp_path, sheet]).sources) == [recording, sheet]
