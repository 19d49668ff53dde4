import itertools
import os
import re
import subprocess
import sys

import pytest

from chainsdask import UsageError
from chainsdask.pipeline.clusters.commands import RemoteWorkers
from chainsdask.pipeline.clusters.job_scripts import job_script
from chainsdask.pipeline.clusters.keys import KeyFiles
from chainsdask.pipeline.clusters.profile import Profile, read_profile


def script_for(profile, folder):
    keys = KeyFiles(folder / "cert", folder / "key")
    return job_script(RemoteWorkers(profile, "tls://head:1", keys, folder, str(folder / "cache")), "job1", "chain12345")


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
        ("pbs", ["#PBS -N chain12345", "#PBS -A lab", "#PBS -q short", "#PBS -l walltime=02:30:00", "ncpus=4:mem=8"]),
        ("sge", ["#$ -N chain12345", "#$ -P lab", "#$ -q short", "#$ -l h_rt=02:30:00", "#$ -pe smp 4"]),
        ("lsf", ["#BSUB -J chain12345", '#BSUB -P "lab"', "#BSUB -q short", "#BSUB -W 2:30", "#BSUB -n 4"]),
    ],
)
def test_job_scripts_have_their_directives_and_keep_paths_whole(tmp_path, scheduler, directives):
    odd = tmp_path / "it's $(touch pwned); here"
    odd.mkdir()
    (odd / "python").write_text(
        '#!/bin/sh\nprintf "%s\\n" "$@" "$(stat -c %a "$LOCAL/a b"/*)" "$NUMBA_CACHE_DIR" "$SITE"\n'
    )
    (odd / "python").chmod(0o755)
    site = {
        "account": "lab",
        "queue": "short",
        "interface": "ib0",
        "scratch": "$LOCAL/a b",
        "environment": ["export SITE=ours"],
    }
    profile = Profile(scheduler, cores=4, walltime="02:30:00", python=str(odd / "python"), **site)
    script = script_for(profile, odd)
    assert [line for line in directives if line not in script] == []
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=os.environ | {"LOCAL": str(odd)}, check=True)
    words = (odd / "job1.log").read_text().splitlines()
    options = dict(itertools.pairwise(words))
    assert [options[name] for name in ("--tls-key", "--interface", "--nworkers")] == [str(odd / "key"), "ib0", "4"]
    assert words[-3:] == ["700", str(odd / "cache"), "ours"]
    # The scratch folder was this job's alone, and has gone.
    assert options["--local-directory"].startswith(f"{odd}/a b/chainsdask-")
    assert list((odd / "a b").iterdir()) == []
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize(
    ("setting", "requests"),
    [("", ["mem_free=1536M"]), ('memory_resource = "h_data"', ["h_data=1536M"]), ('memory_resource = ""', [])],
)
def test_grid_engines_memory_resource_can_be_named(tmp_path, setting, requests):
    (tmp_path / "site.toml").write_text(f'scheduler = "sge"\nmemory_gb = 1.5\n{setting}')
    script = script_for(read_profile(tmp_path / "site.toml"), tmp_path)
    assert re.findall(r"#\$ -l (.*)", script) == [*requests, "h_rt=01:00:00"]


@pytest.mark.parametrize("key", ["account", "memory_resource"])
def test_a_profile_cannot_smuggle_a_line_into_a_script(tmp_path, key):
    (tmp_path / "site.toml").write_text(f'scheduler = "sge"\n{key} = "lab\\ntouch x"\n')
    with pytest.raises(UsageError, match=rf"site\.toml.*{key}"):
        read_profile(tmp_path / "site.toml")


@pytest.mark.parametrize("call", ["write()", "ThreadPoolExecutor().submit(write).result()"])
def test_the_first_script_can_be_written_on_any_thread_and_leaves_ctrl_c_alone(call, pytestconfig):
    program = f"""
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tests.pipeline.clusters.test_job_scripts import Profile, script_for

handler = signal.getsignal(signal.SIGINT)
write = lambda: script_for(Profile("slurm"), Path("/logs"))
assert "#SBATCH" in {call}
assert signal.getsignal(signal.SIGINT) is handler
"""
    subprocess.run([sys.executable, "-c", program], cwd=pytestconfig.rootpath, check=True)
