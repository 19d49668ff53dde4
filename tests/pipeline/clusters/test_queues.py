import itertools
import os
import subprocess

import pytest

from chainsdask import UsageError
from chainsdask.pipeline.clusters.profile import Profile, read_profile
from chainsdask.pipeline.clusters.queues import queue_job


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
