import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.pipeline.clusters.profile import Profile, read_profile, read_toml
from chainsdask.pipeline.clusters.queues import queue_job
from chainsdask.pipeline.jobs import Job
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


def test_the_example_jobs_and_profiles_are_valid():
    jobs = [read_toml(path, Job) for path in ROOT.glob("jobs/*.toml")]
    assert len(jobs) >= 3
    assert all(
        read_profile(path).scheduler == read_profile(path.stem).scheduler == path.stem
        for path in ROOT.glob("cluster/*.toml")
    )


@pytest.mark.parametrize(
    ("scheduler", "directives"),
    [
        (
            "slurm",
            [
                "#SBATCH -A lab",
                "#SBATCH -p short",
                "#SBATCH -t 02:30:00",
                "#SBATCH --cpus-per-task=4",
                "#SBATCH --mem=8G",
            ],
        ),
        ("pbs", ["#PBS -A lab", "#PBS -q short", "#PBS -l walltime=02:30:00", "ncpus=4:mem=8"]),
        ("sge", ["#$ -P lab", "#$ -q short", "#$ -l h_rt=02:30:00", "#$ -pe smp 4"]),
        ("lsf", ['#BSUB -P "lab"', "#BSUB -q short", "#BSUB -W 2:30", "#BSUB -n 4"]),
    ],
)
def test_job_scripts_have_their_directives_and_keep_paths_whole(tmp_path, scheduler, directives):
    odd = tmp_path / "it's $(touch pwned); here"
    odd.mkdir()
    (odd / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@" "$NUMBA_CACHE_DIR" "$SITE"\n')
    (odd / "python").chmod(0o755)
    site = {
        "account": "lab",
        "queue": "short",
        "interface": "ib0",
        "scratch": "$LOCAL/a b",
        "environment": ["export SITE=ours"],
    }
    profile = Profile(scheduler, cores=4, walltime="02:30:00", python=str(odd / "python"), **site)
    script = queue_job(profile, "tls://head:1", "job1", {"key": odd / "key"}, odd, str(odd / "cache")).job_script()
    assert [line for line in directives if line not in script] == []
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=os.environ | {"LOCAL": "/node"}, check=True)
    words = (odd / "job1.log").read_text().splitlines()
    options = dict(itertools.pairwise(words))
    assert [
        options[name] for name in ("--tls-key", "--local-directory", "--interface", "--nworkers", "--dashboard-address")
    ] == [str(odd / "key"), "/node/a b", "ib0", "4", "127.0.0.1:0"]
    assert words[-2:] == [str(odd / "cache"), "ours"]
    assert not (tmp_path / "pwned").exists()


def test_a_profile_cannot_smuggle_a_line_into_a_script(tmp_path):
    (tmp_path / "site.toml").write_text('scheduler = "slurm"\naccount = "lab\\ntouch x"\n')
    with pytest.raises(UsageError, match=r"site\.toml.*account"):
        read_profile(tmp_path / "site.toml")
