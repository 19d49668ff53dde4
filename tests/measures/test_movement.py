"""The measures, held to those of the movement package on the same poses."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import chainsdask
from chainsdask.io.arenas import Arena, arenas_text
from tests.drawn_runs import PARTS, DrawnRun, posed

PYTHON = os.environ.get("CHAINSDASK_MOVEMENT_PYTHON")
ZONE = [(200.0, 120.0), (450.0, 150.0), (330.0, 240.0), (420.0, 360.0), (180.0, 330.0)]
# The two treat a recording's first and last few frames differently.
FRAMES, EDGE = 5000, 5


@pytest.mark.skipif(not PYTHON, reason="the movement package is too large to install by default; run .ci/movement")
def test_the_kinematics_are_those_of_the_movement_package(tmp_path, rng):
    times = np.arange(FRAMES) / 25
    paths = [320 + 240j + 150 * np.exp(0.6j * way * times) + 60 * np.exp(0.23j * times) for way in (1, -1.3)]
    poses = np.stack([posed(path, np.angle(np.gradient(path))) for path in paths], axis=1)
    poses = (poses + rng.normal(0, 0.4, (*poses.shape, 2)) @ [1, 1j]).astype(np.complex64)
    scores = np.where(rng.random(poses.shape) < 0.05, 0.2, 0.9)
    scores[[0, -1]] = 0.9
    poses[scores < 0.5] = 0
    positions = np.stack([poses.real, poses.imag], axis=1).astype(float)
    given = {"positions": positions.swapaxes(2, 3), "scores": scores.swapaxes(1, 2), "parts": PARTS, "zone": ZONE}
    np.savez(tmp_path / "in.npz", rate=25, window=5, pixels_per_cm=10, edge=EDGE, **given)
    script = Path(__file__).with_name("movement_reference.py")
    # It keeps a log in the home folder.
    subprocess.run([PYTHON, script, "in.npz", "out.npz"], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    theirs = np.load(tmp_path / "out.npz")

    run = DrawnRun(tmp_path / "run", individuals=["female", "male"]).add("a.mp4", poses, scores)
    (tmp_path / "arena.toml").write_text(arenas_text([Arena("*", pixels_per_cm=10, zones={"centre": ZONE})]))
    options = {"arena": tmp_path / "arena.toml", "distance": {"ears": "left,right"}, "quiet": True}
    ours = chainsdask.measure(run, tmp_path / "a", min_move=0, angle={"neck": "nose,left,right"}, **options)
    frames = ours.table("frames/a")

    def inner(name):
        return frames[name].to_numpy().reshape(FRAMES, 2)[EDGE:-EDGE]

    for name in ("x_cm", "y_cm", "speed_cm_s", "ears_cm", "neck_deg", "in_centre"):
        np.testing.assert_allclose(inner(name), theirs[name][EDGE:-EDGE], atol=0.006 if "deg" in name else 1e-4)
    np.testing.assert_allclose(inner("distance_cm")[1:].sum(0), theirs["path_length"], rtol=1e-5)
    apart = ours.table("pair-frames/a").distance_cm
    np.testing.assert_allclose(apart[EDGE:-EDGE], theirs["apart"][EDGE:-EDGE], atol=1e-4)
    # The guard against jitter, which movement lacks, costs a walking animal almost nothing.
    guarded = chainsdask.measure(run, tmp_path / "b", **options).table()
    np.testing.assert_allclose(guarded.distance_cm, theirs["path_length"], rtol=0.01)
    np.testing.assert_allclose(guarded.centre_s, theirs["in_centre"].sum(0) / 25, rtol=0.03)
