"""Both pages in a real browser."""

import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

import chainsdask
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.training.arenas import PARTS, Arena
from chainsdask.web.labelling.learner import Learner
from chainsdask.web.labelling.page import LabelPage
from chainsdask.web.labelling.training import Training
from chainsdask.web.server import serving
from tests.support import start_cli, wait_for

MARKUP = "<img src=x>"


def filmed(path, animals, frames):
    arena = Arena.filmed(np.random.default_rng(3), animals, frames, length=48, marked=animals, hiding=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, map(arena.image, range(frames)), 25, arena.size)
    return arena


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
    run = chainsdask.detect(model, videos, out, frames="0:100", link=True, **where)
    truth = np.concatenate([arena.poses(number)[0] for number in range(100)])
    assert np.nanmedian(np.abs(run.table()[["x", "y"]] - truth)) < 4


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
