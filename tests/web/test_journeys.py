"""Both pages in a real browser."""

import contextlib
import re
import shlex
import signal
from pathlib import Path

import numpy as np
import pandas as pd

import chainsdask
from chainsdask.commands.review import explanation
from chainsdask.io.arenas import read_arenas
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labels import read_labels
from chainsdask.report.colours import individual_colour
from chainsdask.training.arenas import PARTS
from chainsdask.web.labelling.learner import Learner
from chainsdask.web.labelling.page import LabelPage
from chainsdask.web.labelling.training import Training
from chainsdask.web.reviewing.page import ReviewPage
from chainsdask.web.server import serving
from tests.support import start_cli, wait_for, write_numbered
from tests.web.runs import filmed, swapped_run

MARKUP = "<img src=x>"


def short_training(project, out, options):
    return Training(
        project, out, [*options, "--workers", "1", *["--set", "views=200", "--set", "steps=300", "--set", "rows=8000"]]
    )


def frame_shown(tab):
    """Its name in the project, and its number."""
    name = tab.text("#caption")
    return name, int(re.search(r"img(\d+)", name)[1])


def points_in(project, frame):
    marks = {mark.name: (mark.x, mark.y) for mark in project.contents().frames[frame]}
    return np.array([marks[part] for part in PARTS], float)


def go_to(tab, number):
    tab.press("g", *str(number), "Enter")
    tab.shows("#caption", f"frame {number} ")


@contextlib.contextmanager
def command_serving(*words):
    with start_cli(*words, "--no-browser") as process:
        try:
            opening = process.stdout.readline()
            assert "ssh -N -L" in process.stdout.readline(), process.stderr.read()
            yield process, re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w+", opening)[0]
        finally:
            process.terminate()


def test_from_a_bare_video_to_a_trained_model_and_a_corrected_run(open_tab, where, tmp_path):
    project = Project(tmp_path / "mice")
    arena = filmed(project.root / "videos/day1.mp4", 1, 400)
    size = arena.size
    with serving(LabelPage(project, learner=Learner(project.root, short_training))) as link:
        tab = open_tab(link)
        tab.shows("dialog", "What do you want to find?")
        tab.push("Start labelling")
        tab.shows("dialog .fault", "at least one part")
        tab.page.get_by_placeholder("snout").fill(", ".join(PARTS))
        tab.shows("dialog", "left_ear ↔ right_ear")
        tab.push("Add to Skeleton")
        tab.photograph("label-setup")
        tab.push("Start labelling")
        tab.shows("#prompt", "Click the nose")
        tab.shows("#count", "0 of 16 done")

        # The first frame takes every kind of edit.
        frame, number = frame_shown(tab)
        (pose,) = arena.poses(number)
        tab.click((20, 20), size)
        tab.drag((20, 20), pose[0], size)
        tab.press("h")
        tab.shows("#tool", re.compile("left_ear.?hidden.?right_ear.?to label"))
        tab.until_saved()
        assert read_labels([project.root]).frames.popitem()[1][0].unlabelled == (2, 3, 4)
        tab.press("Control+z")
        for point in pose[1:4]:
            tab.click(point, size)
        tab.press("Control+z", "Control+y")
        tab.page.mouse.move(*tab.on_screen(pose[4] - [2, 0], size))
        tab.press("ArrowRight", "ArrowRight", "Space")
        tab.until_saved()
        np.testing.assert_allclose(points_in(project, frame), pose, atol=0.6)
        floor = tab.pixels([(5, 5)], size)
        tab.press("[")
        np.testing.assert_allclose(tab.pixels([(5, 5)], size), floor / 1.25, atol=3)
        tab.press("0", "z")
        tab.photograph("label-zoomed")
        tab.press("0", "?")
        tab.photograph("label-keys")
        tab.press("Escape")

        for _ in range(9):
            tab.press("Enter")
            tab.shows("#prompt", "Click the nose")
            for point in arena.poses(frame_shown(tab)[1])[0]:
                tab.click(point, size)
        tab.press("Enter")
        tab.shows("#model", "Learning from your labels")
        tab.shows("#prompt", "Enter accepts")
        tab.shows("#model", "typical error")
        tab.photograph("label-suggestions")
        frame, number = frame_shown(tab)
        assert project.contents().frames[frame] == []
        tab.press("Enter")
        tab.shows("#count", "11 of")
        wait_for(lambda: frame_shown(tab)[0] != frame)
        tab.until_saved()
        assert np.isfinite(points_in(project, frame)).all()
        tab.press("Control+z")
        tab.shows("#count", "10 of")

        tab.press("v")
        tab.shows("dialog", "of 0 to 399")
        tab.page.get_by_label("Frame", exact=True).fill("123")
        tab.shows("dialog", "Frame 123 of")
        tab.photograph("label-video")
        tab.press("Enter")
        tab.shows("#caption", "day1/img000123.png")
        tab.shows("#prompt", "Enter accepts")
        frames = len(project.contents().frames)
        tab.press("m")
        tab.shows("#count", f"10 of {frames + 8} done")

        tab.press("t")
        tab.page.get_by_label("Effort").select_option("quick")
        tab.push("Train")
        tab.shows("#model code", "chainsdask detect")
        tab.photograph("label-trained")
        _, _, model, videos, _, out = shlex.split(tab.text("#model code"))
    assert len(pd.read_hdf(project.root / "labeled-data/day1/CollectedData_labeller.h5").dropna()) == 10
    run = chainsdask.detect(model, videos, out, frames="0:100", **where)
    truth = np.concatenate([arena.poses(number)[0] for number in range(100)])
    assert np.nanmedian(np.abs(run.table()[["x", "y"]] - truth)) < 4

    with command_serving("review", run.path) as (server, link):
        tab = open_tab(link)
        tab.shows("#caption", "day1.mp4, frame 0 ")
        tab.press("1", "y")
        tab.page.locator(".explanation img").wait_for()
        tab.photograph("review-why")
        tab.press("Escape")
        number = next(
            number for number in range(40, 59) if f"day1/img{number:06d}.png" not in project.contents().frames
        )
        go_to(tab, number)
        tab.press("f")
        tab.shows("#prompt", "Enter sends the frame")
        tab.press("Enter")
        tab.shows("#toast", f"Saved in the project as day1/img{number:06d}.png")
        tab.press("Delete")
        tab.page.get_by_label("To frame").fill("59")
        tab.press("Enter")
        tab.shows("#corrections", f"in frames {number} to 59")
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
    assert len(read_labels([project.root]).frames) == 11
    table = pd.read_csv(run.path / "detections.csv")
    assert table["x"][table["frame"].between(number, 59)].isna().all()
    assert table["x"][table["frame"] < number].notna().any()


def test_no_label_is_lost_to_a_killed_server_or_a_second_tab(open_tab, tmp_path):
    project = Project(tmp_path / MARKUP)
    arena = filmed(project.root / "cage.mp4", 2, 40)
    size = arena.size
    with command_serving("label", project.root, "--parts", f"nose,{MARKUP}", "--individuals", "ada,bo") as (
        server,
        link,
    ):
        tab = open_tab(link)
        tab.shows("#prompt", "Click the nose of ada")
        frame, _ = frame_shown(tab)
        tab.click((30, 30), size)
        tab.shows("#prompt", f"Click the {MARKUP} of ada")
        assert tab.page.locator("img").count() == 0
        tab.until_saved()
        server.kill()
        server.wait()
        tab.click((60, 30), size)
        tab.click((30, 90), size)
        tab.shows("#status", "2 edits not saved")
        tab.shows("#banners", "kept in this browser")
        tab.photograph("label-unsaved")
        tab.page.close()
    with serving(LabelPage(project)) as link:
        first = open_tab(link)
        wait_for(lambda: len(project.contents().frames[frame]) == 3)
        first.shows("#caption", frame)
        first.press("h", "x")
        first.until_saved()
        assert Mark(MARKUP, "ada") in project.contents().frames[frame]

        # This tab does not hear of the other's edit before it makes its own.
        first.page.route("**/api/state", lambda request: None)
        second = open_tab(link)
        second.page.get_by_title(frame).click()
        second.shows("#prompt", "This frame is done")
        second.drag((30, 30), (100, 100), size)
        second.until_saved()
        first.drag((30, 30), (150, 150), size)
        first.shows("#banners", "bo nose was changed in another tab")
        first.photograph("label-conflict")

        def nose():
            return next(round(mark.x) for mark in project.contents().frames[frame] if mark.slot == ("bo", "nose"))

        assert abs(nose() - 100) <= 1
        first.push("Keep mine")
        first.until_saved()
        assert abs(nose() - 150) <= 1


def test_boxes_are_drawn_with_the_mouse_or_the_keys(open_tab, tmp_path):
    project = Project(tmp_path / "pups")
    size = filmed(project.root / "videos/nest.mp4", 2, 3).size
    with serving(LabelPage(project)) as link:
        tab = open_tab(link)
        tab.page.get_by_role("combobox").first.select_option("boxes")
        tab.page.get_by_placeholder("mouse, pup").fill("mouse, pup")
        tab.press("Enter")
        tab.shows("#prompt", "Drag a box around each mouse")
        tab.shows("#count", "0 of 3")
        frame, _ = frame_shown(tab)
        tab.drag((20, 20), (60, 50), size)
        tab.drag((60, 50), (80, 70), size)
        tab.page.mouse.move(*tab.on_screen((120, 120), size))
        tab.press("2", "Space", *["ArrowRight"] * 20, *["ArrowDown"] * 10, "Space", "s")
        tab.drag((40, 40), (50, 40), size)
        tab.photograph("label-boxes")
        tab.press("Enter")
        tab.shows("#prompt", "Drag a box")
        tab.press("h")
        tab.until_saved()
    labelled = {Path(one.source).name: boxes for one, boxes in read_labels([project.root]).frames.items()}
    boxes = {one.name: one.box for one in labelled.pop(Path(frame).name)}
    np.testing.assert_allclose([boxes["mouse"], boxes["pup"]], [(30.5, 20.5, 60, 50), (120.5, 120.5, 20, 10)], atol=1)
    assert list(labelled.values()) == [[]]


def test_a_swap_is_found_and_mended_and_an_arena_is_drawn(open_tab, tmp_path):
    run, arena = swapped_run(tmp_path)
    size = arena.size
    project = Project(tmp_path / "project")

    def noses(number):
        table = chainsdask.open_run(run).table("pair.mp4").query(f"frame == {number} and label == 'head'")
        return table[["x", "y"]].to_numpy()

    with serving(ReviewPage(run, project, explanation)) as link:
        tab = open_tab(link)
        tab.shows("#recordings", re.compile("pair.mp4.*1 to check.*calm.mp4"))
        tab.shows("#kinds", "Doubtful encounters 1")
        tab.shows("#caption", "pair.mp4, frame 0 ")
        tab.press("Space")
        tab.shows("#caption", re.compile(r"frame [1-9]\d* "))
        tab.press("Space", "Home", "n")
        tab.shows("#prompt", "ada and bo meet in frames 60 to 66. It is 60% sure")
        tab.press("ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft")
        tab.shows("#caption", "frame 63 ")
        tab.photograph("review-encounter")
        ada, bo = arena.poses(63)[:, 0]
        np.testing.assert_allclose(tab.pixels([bo], size), [individual_colour(0)], atol=8)
        tab.press("x")
        tab.shows("#corrections", "Swap ada and bo from frame 63 on")
        wait_for(lambda: np.allclose(tab.pixels([ada], size), [individual_colour(0)], atol=8))
        np.testing.assert_allclose(noses(150), arena.poses(150)[:, 0], atol=0.01)
        tab.press("m")
        tab.photograph("review-merge")
        tab.press("Tab", "Tab", "Enter")
        tab.shows("#corrections", "Merge bo into ada")
        assert len(noses(150)) == 1
        tab.press("Control+z")
        tab.shows("#toast", "Undone: merge")
        assert len(noses(150)) == 2
        tab.press("n")
        tab.shows("#prompt", "Scores are low in frames 120 to 129")
        tab.press("z")
        tab.photograph("review-follow")
        tab.press("z", "y")
        tab.shows("dialog", "none to ask")
        tab.press("Escape", "f")
        tab.shows("#mode-list", "suggested")
        tab.drag(arena.poses(120)[1, 0], (20, 30), size)
        tab.photograph("review-fix")
        tab.press("Enter")
        tab.shows("#toast", "Saved in the project as pair/img000120.png")
        (labelled,) = read_labels([project.root]).frames.values()
        np.testing.assert_allclose([one.points[0] for one in labelled], [arena.poses(120)[0, 0], (20, 30)], atol=0.6)
        tab.press("f")
        tab.shows("#prompt", "Enter sends")
        tab.press("Enter")
        tab.shows("dialog", "has other labels in the project")
        tab.press("Escape", "Escape", "r")

        tab.shows("#prompt", "Add a scale bar")
        tab.press("b")
        tab.click((20, 270), size)
        tab.click((220, 270), size)
        tab.press(*"20", "Enter")
        tab.shows("#mode-list", "20 cm")
        tab.page.locator("dialog").wait_for(state="detached")
        tab.press("p")
        tab.click((80, 80), size)
        tab.click((200, 200), size)
        tab.press("Enter", *"centre", "Enter")
        tab.page.locator("dialog").wait_for(state="detached")
        tab.drag((200, 200), (220, 210), size)
        wait_for(lambda: read_arenas(project.root / "arena.toml")[0].zones["centre"][2][0] > 210)
        tab.photograph("review-arena")
        (drawn,) = read_arenas(project.root / "arena.toml")
        np.testing.assert_allclose(drawn.scale(), 10, atol=0.1)
        np.testing.assert_allclose(drawn.zones["centre"], [(80, 80), (200, 80), (220, 210), (80, 200)], atol=0.7)

        tab.press("Escape", "ArrowDown")
        tab.shows("#caption", "calm.mp4, frame 0 ")
        tab.press("h")
        stripes = [(4 + 8 * bit, 32) for bit in range(8)]
        for keys, number in [(["End"], 199), (["ArrowLeft"] * 3, 196), (["g", "4", "1", "Enter", "ArrowRight"], 42)]:
            tab.press(*keys)
            tab.shows("#caption", f"frame {number} ")
            assert (tab.pixels(stripes, (96, 64))[:, 0] > 128) @ (1 << np.arange(8)) == number
        tab.page.locator("#timeline").click()
        tab.shows("#caption", re.compile("frame (99|100) "))
        write_numbered(tmp_path / "calm.mp4", 10)
        tab.press("Home")
        tab.shows("#banners", "it has changed since the run")
        tab.photograph("review-changed")
