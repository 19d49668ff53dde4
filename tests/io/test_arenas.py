import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.io.arenas import Arena, Circle, ScaleBar, arena_for, arenas_text, polygon, read_arenas

SQUARE = [(160.0, 120.0), (480.0, 120.0), (480.0, 360.0), (160.0, 360.0)]
OPENING = '[[arena]]\nsources = "*.mp4"\n'


def test_arenas_are_read_as_they_were_written(tmp_path):
    arenas = [
        Arena(
            "rig a/*.mp4", pixels_per_cm=10, outline=SQUARE, zones={"centre": SQUARE, 'a "cup".1': Circle((1, 2), 3)}
        ),
        Arena(["*.avi", "é*"], "b", scale_bar=ScaleBar(((0, 0), (30, 40)), 5), frame_rate=200, pixel_aspect=2),
    ]
    (tmp_path / "arena.toml").write_text(arenas_text(arenas), encoding="utf-8-sig")
    assert read_arenas(tmp_path / "arena.toml") == arenas


def test_the_first_matching_arena_applies():
    arenas = [Arena("rig1/*"), Arena(["m[1].avi", "mouse*.mp4"]), Arena("*.mp4")]
    paths = ["/d/rig1/mouse.mp4", "/d/Mouse2.MP4", "/d/m[1].avi", "/d/oldrig1/a.mp4"]
    assert [arenas.index(arena_for(arenas, path)) for path in paths] == [0, 1, 1, 2]
    assert arena_for(arenas, "/d/a.avi") is None


def test_scale_bars_and_circles_allow_for_oblong_pixels():
    assert Arena("*", scale_bar=ScaleBar(((0, 0), (15, 40)), 5)).scale(pixel_aspect=2) == 10
    np.testing.assert_allclose(np.ptp(polygon(Circle((5, 5), 10), pixel_aspect=2), axis=0), [10, 20])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it has no arena"),
        ("pixels_per_cm = 10", "pixels_per_cm: it stands outside any arena"),
        ("[[arena]]\npixels_per_cm = 10", "arena 1, sources: it is missing"),
        (OPENING + "pixels_per_cm = 10,5", "not valid TOML.*line 3"),
        (OPENING + OPENING + "pixel_per_cm = 10", "arena 2, pixel_per_cm: .* did you mean pixels_per_cm"),
        (OPENING + "pixels_per_cm = 0", "pixels_per_cm: expected a number above 0"),
        (OPENING + "pixels_per_cm = nan", "pixels_per_cm: expected"),
        (OPENING + 'pixels_per_cm = "10"', "no quotation marks"),
        (OPENING + "pixels_per_cm = 1\nscale_bar = {ends = [[0, 0], [1, 1]], cm = 1}", "keep one"),
        (OPENING + "scale_bar = {ends = [[1, 1], [1, 1]], cm = 1}", "the same point"),
        (OPENING + "zones.a = [[0, 0], [9, 9]]", "zones.a: it has 2 corners"),
        (OPENING + "zones.a = [0, 0, 9, 9]", "zones.a: expected three or more corners"),
        (OPENING + "zones.a = [[0, 0], [9, 0], [0, 9], [9, 9]]", "zones.a: its edges cross"),
        (OPENING + "outline = [[0, 0], [1, 1], [2, 2]]", "outline: its corners lie on one line"),
    ],
)
def test_a_wrong_file_is_refused_with_its_key_and_cause(tmp_path, text, words):
    (tmp_path / "arena.toml").write_text(text)
    with pytest.raises(UsageError, match=f"arena.toml: .*{words}"):
        read_arenas(tmp_path / "arena.toml")
