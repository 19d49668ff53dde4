"""Against a real SLURM, with no network, and with the install and home read-only."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import chainsdask
from tests.support import stored_batches, table_of, wait_for

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(
    not os.environ.get("CHAINSDASK_TEST_SLURM") and not (shutil.which("slurmctld") and os.geteuid() == 0),
    reason="needs root and SLURM",
)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """Runs a command inside the cluster's namespaces."""
    folder, home = tmp_path_factory.mktemp("slurm"), tmp_path_factory.mktemp("home")
    environment = {
        name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment |= {
        "SLURM_CONF": str(folder / "slurm.conf"),
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    private = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with (folder / "log").open("w") as log:
        daemons = subprocess.Popen(
            [*private, "bash", Path(__file__).with_name("slurm.sh"), folder, sys.prefix, ROOT, home],
            env=environment,
            stdout=log,
            stderr=log,
        )
    wait_for(lambda: (folder / "slurmd.pid").exists() or daemons.poll() is not None)
    assert daemons.poll() is None, (folder / "log").read_text()
    enter = ["nsenter", "--net", "--mount", "--pid", "--target", str(psutil.Process(daemons.pid).children()[0].pid)]

    def run(*words, cwd=folder):
        return subprocess.run(
            [*enter, "env", "-C", cwd, *map(str, words)], env=environment, capture_output=True, text=True
        ).stdout.strip()

    wait_for(lambda: "idle" in run("sinfo"))
    yield run
    daemons.kill()
    daemons.wait()


@pytest.fixture(scope="module")
def site(tmp_path_factory, film, plain_model, where):
    """A folder with an awkward name, a profile and a job, and that job's undisturbed table."""
    folder = tmp_path_factory.mktemp("site") / "our lab's $work"
    (folder / "films").mkdir(parents=True)
    for name in "abcd":
        shutil.copy(film[0], folder / "films" / f"{name}.mp4")
    for scheduler in ("slurm", "allocation"):
        (folder / f"{scheduler}.toml").write_text(
            f'scheduler = "{scheduler}"\nmost_workers = 2\ninterface = "lo"\nqueue = "debug"\n'
        )
        (folder / f"{scheduler} job.toml").write_text(
            f'[detect]\nmodel = "{plain_model.path}"\ninputs = "films"\nout = "{scheduler}-run"\n'
        )
    return folder, table_of(chainsdask.detect(plain_model, folder / "films", folder / "local-run", **where).path)


def finish(slurm, folder):
    wait_for(lambda: not slurm("squeue", "--noheader"), 200)
    return "\n".join(path.read_text() for path in folder.glob("chainsdask-*.log"))


def test_from_sbatch_to_detections_through_a_cancel_and_a_requeue(slurm, site):
    folder, expected = site
    run = folder / "slurm-run"
    driver = slurm("sbatch", "--parsable", ROOT / "cluster/driver.sbatch", "slurm job.toml", "slurm.toml", cwd=folder)
    wait_for(lambda: stored_batches(run), 150)
    (keys,) = folder.glob(".slurm-run/.cluster/keys-*")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys, keys / "key")] == [0o700, 0o600]
    slurm("scancel", "--name=chainsdask-worker")
    done = len(stored_batches(run))
    wait_for(lambda: len(stored_batches(run)) > done + 1)
    slurm("scancel", "--batch", "--signal=USR1", driver)
    wait_for(lambda: slurm("squeue", "--noheader", "--format=%T", f"--jobs={driver}") == "PENDING")
    before = stored_batches(run)
    assert len(before) < 12
    time.sleep(3)  # SLURM refuses a start in the same second as the stop, and by itself would wait two minutes.
    slurm("scontrol", "update", f"JobId={driver}", "StartTime=now")
    log = finish(slurm, folder)
    assert table_of(run) == expected, log
    assert before.items() <= stored_batches(run).items()
    assert f"@{socket.gethostname()}" in log.partition("ssh -N -L ")[2]
    assert not list(folder.glob(".slurm-run/.cluster/keys-*"))
    workers = "".join(path.read_text() for path in folder.glob(".slurm-run/.cluster/*.log"))
    assert ("tls://127.0.0." in workers, "tcp://" in workers) == (True, False)
    # Only the first worker compiled: the code is in the shared cache, and nobody was told of a second time.
    assert log.count("compiling for this kind of CPU") == 1
    assert list(folder.glob(".chainsdask-compiled-*/**/*.nbc"))


def test_everything_inside_one_allocation(slurm, site):
    folder, expected = site
    slurm(
        "sbatch", "--ntasks=2", ROOT / "cluster/allocation.sbatch", "allocation job.toml", "allocation.toml", cwd=folder
    )
    log = finish(slurm, folder)
    assert (folder / "allocation-run/detections.csv").exists(), log
    assert table_of(folder / "allocation-run") == expected


def test_a_worker_that_reaches_its_wall_time_is_replaced(slurm, site):
    folder, expected = site
    # Only the first worker keeps so short a life, in which a slow machine would never finish a batch.
    python, started = folder.parent / "python", folder.parent / "started"
    python.write_text(f'#!/bin/sh\nmkdir {started} || set -- "$@" --lifetime 1h\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    (folder / "brief.toml").write_text(
        (folder / "slurm.toml").read_text() + f'walltime = "00:00:04"\npython = "{python}"\n'
    )
    job = (folder / "slurm job.toml").read_text().replace("slurm-run", "brief-run")
    (folder / "brief job.toml").write_text(job.replace('"films"', '"films/[ab].mp4"'))
    slurm("chainsdask", "run", "brief job.toml", "--cluster", "brief.toml", "--workers", 1, cwd=folder)
    assert table_of(folder / "brief-run").splitlines() == expected.splitlines()[: 1 + 2 * 1200]
    assert "lifetime" in (folder / ".brief-run/.cluster/job1.log").read_text()
    assert (folder / ".brief-run/.cluster/job2.log").exists()


def test_a_job_is_found_by_its_tag_and_a_refusal_is_known_for_one(slurm):
    program = """
from pathlib import Path
from chainsdask.pipeline.clusters.batch_systems import BatchSystem, RefusedError

system = BatchSystem("slurm", Path.cwd())
job_id = system.submit("#!/bin/sh\\n#SBATCH --hold\\n", "chainabcde")
assert [job.id for job in system.list_jobs() if "chainabcde" in job.line] == [job_id]
system.cancel([job_id])
assert job_id not in [job.id for job in system.list_jobs()]
try:
    system.submit("#!/bin/sh\\n#SBATCH --partition=none\\n", "chainfghij")
except RefusedError as error:
    print(error)
"""
    assert "invalid partition" in slurm(sys.executable, "-c", program)
