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
from chainsdask.chains.keypoints import training
from chainsdask.chains.settings import TrainingBudget
from chainsdask.cli import main
from chainsdask.pipeline import session
from chainsdask.training import synthetic
from tests.support import cli, save_image

ROOT = Path(__file__).parents[1]


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks
        for line in block.splitlines()
        if line.startswith("chainsdask ")
    ]


@pytest.mark.parametrize(
    ("page", "project", "video"),
    [("README.md", "openfield-Pranav-2018-10-30", "m3v1mp4.mp4"), ("docs/tutorial.md", "mice", "day1.mp4")],
)
def test_the_pages_commands(page, project, video, film, where, tmp_path, rng, monkeypatch):
    lines = ["scorer,a,a,a,a", "bodyparts,head,head,hand,hand", "coords,x,y,x,y"]
    for number in range(30):
        scene, name = synthetic.people(rng, decoys=0), f"labeled-data/m4s1/img{number:04d}.png"
        save_image(tmp_path / project / name, scene.image)
        lines.append(",".join([name, *map(str, scene.poses.ravel())]))
    (tmp_path / project / "labeled-data/m4s1/CollectedData_Pranav.csv").write_text("\n".join(lines))
    (tmp_path / project / "videos").mkdir()
    shutil.copy(film[0], tmp_path / project / "videos" / video)
    monkeypatch.chdir(tmp_path)
    # Less effort, and the cluster that is already running.
    monkeypatch.setattr(training, "budget_for", lambda points, effort: TrainingBudget(64, 100, 3000))
    monkeypatch.setattr(session, "_cluster", lambda folder, given: contextlib.nullcontext(where["cluster"]))
    commands = [words for words in commands_in(page) if words != ["demo"]]
    assert len(commands) >= 5
    for words in commands:
        assert main(words) == 0, words
        assert "--out" not in words or Path(words[words.index("--out") + 1]).exists() != ("--dry-run" in words)
    np.testing.assert_allclose(
        np.median(np.abs(chainsdask.open_run("run").table()[["x", "y"]] - film[1].reshape(-1, 2))), 0, atol=3
    )


def test_the_demo_shows_chains_beating_the_star_model(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = {name: int(share) for name, share in re.findall(r"(chains|star) +(\d+)%", done.stdout)}
    assert found["chains"] >= 90 > found["star"] + 20
    assert "pynndescent shards" not in done.stderr
    assert all(
        cv2.imread(str(tmp_path / "chainsdask-demo" / name)).std() > 20 for name in ("chains.png", "objects.png")
    )
