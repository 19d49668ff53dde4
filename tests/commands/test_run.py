import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import chainsdask
from chainsdask import UsageError
from chainsdask.commands.jobs import read_job
from chainsdask.pipeline.clusters.profile import read_profile
from tests.support import cli

ROOT = Path(__file__).parents[2]
JOB = """
[train]
labels = "alone-train.json"
out = "job/model"
settings = { views = 100, steps = 100, rows = 4000, scale = 24, context = 0, rotation = 180, mirror = true }
[detect]
inputs = ["alone-test"]
out = "job/run"
[evaluate]
labels = "alone-test.json"
[[export]]
format = "csv"
out = "job/table.csv"
[report]
"""


def test_a_job_file_runs_every_step(data, tmp_path):
    (data / "job.toml").write_text(JOB)
    dry = cli("run", data / "job.toml", "--dry-run", cwd=tmp_path)
    assert all(
        text in dry.stdout for text in ("train: 60 frames", "detect: 20 frames in 2 tasks", "time", "memory", "disk")
    ), dry.stderr
    assert not (data / "job").exists()
    done = cli("run", data / "job.toml", cwd=tmp_path)
    assert (done.returncode, "has not seen: 20" in done.stdout) == (0, True), done.stderr
    assert all((data / "job" / name).exists() for name in ("table.csv", "run/report.html", "run/detections.csv"))
    assert "from timing 7 frames" in str(chainsdask.run(data / "job.toml", dry_run=True, quiet=True)["detection"])
    shutil.rmtree(data / "job")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inputs", "input", "unknown field `input`"),
        ('"csv"', '"mot"', "cannot hold parts"),
        ('"alone-test.json"', '"gone.json"', "gone.json: no such file"),
        ("job/run", "job/model", "different folders"),
        ("steps = 100", "steps = 1", "wrong setting"),
        ("[report]", '[compute]\ncluster = "mars"', "no such profile"),
    ],
)
def test_a_wrong_job_is_refused_before_anything_starts(data, old, new, message):
    (data / "wrong.toml").write_text(JOB.replace(old, new))
    with pytest.raises(UsageError, match=f"wrong.toml.*{message}"):
        chainsdask.run(data / "wrong.toml")
    assert not (data / "job").exists()


def test_a_job_s_check_does_not_take_the_stacks_that_it_leaves_unopened_for_stills(data, tmp_path):
    for number in range(70):
        tifffile.imwrite(tmp_path / f"stack{number}.tif", np.zeros((5, 16, 16), np.uint8))
    (tmp_path / "job.toml").write_text(f"""
        train = {{ labels = "{data / "alone-train.json"}", out = "model" }}
        detect = {{ inputs = "*.tif", out = "run" }}
        export = {{ format = "csv", out = "tables", smooth = true }}
    """)
    assert chainsdask.run(tmp_path / "job.toml", dry_run=True, quiet=True)["detection"].frames == 70 * 5


def test_the_example_jobs_and_profiles_are_valid():
    jobs = [read_job(path) for path in ROOT.glob("jobs/*.toml")]
    assert len(jobs) >= 3
    assert all(
        read_profile(path).scheduler == read_profile(path.stem).scheduler == path.stem
        for path in ROOT.glob("cluster/*.toml")
    )
