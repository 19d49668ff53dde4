"""The manual's commands, run as they are written."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask.chains.keypoints import effort
from chainsdask.chains.settings import TrainingBudget
from chainsdask.cli import main
from chainsdask.core.records import Frame
from chainsdask.io.arenas import Arena, arenas_text
from chainsdask.io.frames import read_frame
from chainsdask.io.labelling.marks import Change, Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.pipeline import session
from chainsdask.training import synthetic
from chainsdask.web import server
from chainsdask.web.labelling.frames import add_frame
from tests.support import cli, rows_of, save_image

ROOT = Path(__file__).parents[1]
ARENA = Arena("*", pixels_per_cm=10, zones={"centre": [(60, 60), (180, 60), (180, 180), (60, 180)]})


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks
        for line in block.splitlines()
        if line.startswith("chainsdask ")
    ]


def label_as_a_user(folder, film):
    """What the labelling page saves. The film repeats after 30 frames."""
    project = Project(folder)
    if any(project.contents().frames.values()):
        return
    project.set_scheme(Scheme(list(synthetic.PARTS)))
    (video,) = project.videos()
    for number, pose in enumerate(film[1][:30].tolist()):
        frame = add_frame(project, Frame(video, number), read_frame(Frame(video, number)))
        project.edit(frame, [Change(None, Mark(part, "", *point)) for part, point in zip(synthetic.PARTS, pose)])


def with_video(project, name, film):
    (project / "videos").mkdir(parents=True)
    shutil.copy(film[0], project / "videos" / name)


@pytest.fixture
def follow(film, where, tmp_path, monkeypatch):
    """Run a page's commands in turn. One that serves is given what its user would do, and then stopped."""
    monkeypatch.chdir(tmp_path)
    # Less effort, and the cluster that is already running.
    monkeypatch.setattr(effort, "budget_for", lambda *_: TrainingBudget(64, 100, 3000))
    monkeypatch.setattr(session, "_cluster", lambda folder, given: contextlib.nullcontext(where["cluster"]))
    monkeypatch.setattr(server, "wait_until_stopped", lambda: None)
    monkeypatch.setattr(server, "_has_desktop", lambda: False)

    def follow(page):
        commands = [words for words in commands_in(page) if words != ["demo"]]
        assert len(commands) >= 5
        for words in commands:
            if words[0] == "label" and not Path(words[1]).exists():
                with_video(Path(words[1]), "day1.mp4", film)
            if "--arena" in words:
                Path(words[words.index("--arena") + 1]).write_text(arenas_text([ARENA]))
            assert main(words) == 0, words
            assert "--out" not in words or Path(words[words.index("--out") + 1]).exists() != ("--dry-run" in words)
            if words[0] == "label":
                label_as_a_user(Path(words[1]).absolute(), film)
        found = chainsdask.open_run("run").table()[["x", "y"]]
        np.testing.assert_allclose(np.median(np.abs(found - film[1].reshape(-1, 2))), 0, atol=3)

    return follow


def test_the_readme(follow, film, tmp_path, rng):
    project = tmp_path / "openfield-Pranav-2018-10-30"
    lines = ["scorer,a,a,a,a", "bodyparts,head,head,hand,hand", "coords,x,y,x,y"]
    for number in range(30):
        scene, name = synthetic.people(rng, decoys=0), f"labeled-data/m4s1/img{number:04d}.png"
        save_image(project / name, scene.image)
        lines.append(",".join([name, *map(str, scene.poses.ravel())]))
    (project / "labeled-data/m4s1/CollectedData_Pranav.csv").write_text("\n".join(lines))
    with_video(project, "m3v1mp4.mp4", film)
    follow("README.md")


def test_the_tutorial(follow):
    follow("docs/tutorial.md")
    (row,) = rows_of("measures/summary.csv")
    assert row.keys() >= {"distance_cm", "mean_speed_cm_s", "centre_s", "centre_entries", "tracked_share"}


def test_the_demo_shows_chains_beating_the_star_model(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = {name: int(share) for name, share in re.findall(r"(chains|star) +(\d+)%", done.stdout)}
    assert found["chains"] >= 90 > found["star"] + 20
    assert "pynndescent shards" not in done.stderr
    assert all(
        cv2.imread(str(tmp_path / "chainsdask-demo" / name)).std() > 20 for name in ("chains.png", "objects.png")
    )
