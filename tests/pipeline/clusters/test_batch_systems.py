"""Each queue's commands, played by scripts that print what the real ones do."""

import os
import shlex
import time

import psutil
import pytest

from chainsdask import ChainsdaskError
from chainsdask.pipeline.clusters import backoff, batch_systems
from chainsdask.pipeline.clusters.batch_systems import BatchSystem, BusyError, RefusedError
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.progress import Progress
from tests.support import wait_for

SUBMIT = {"slurm": "sbatch", "pbs": "qsub", "sge": "qsub", "lsf": "bsub"}
LIST = {"slurm": "squeue", "pbs": "qstat", "sge": "qstat", "lsf": "bjobs"}
PBS_LISTING = """
head:
                                                            Req'd  Req'd   Elap
Job ID          Username Queue    Jobname    SessID NDS TSK Memory Time  S Time
--------------- -------- -------- ---------- ------ --- --- ------ ----- - -----
41.head         ana      workq    chainabcde    --    1   1    2gb 01:00 Q   --
42.head         ana      workq    chainfghij   5120   1   1    2gb 01:00 C 00:10
"""
SGE_LISTING = """job-ID  prior   name       user         state submit/start at     queue      slots ja-task-ID
-----------------------------------------------------------------------------------------------
     41 0.50000 chainabcde ana          qw    01/02/2027 10:00:00                1
     42 0.50000 chainfghij ana          Eqw   01/02/2027 10:00:00                1
"""
LSF_LISTING = """JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME
41      ana     PEND  normal     head           -        chainabcde Jan  2 10:00
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a command of some shell text, which runs in `tmp_path`."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def write(name, text):
        (folder / name).write_text(f"#!/bin/bash\ncd {shlex.quote(str(tmp_path))}\n{text}\n")
        (folder / name).chmod(0o755)

    return write


def failing(words, status=1):
    return f"echo {shlex.quote(words)} >&2; exit {status}"


@pytest.mark.parametrize(
    ("scheduler", "answer", "listing", "ended"),
    [
        ("slurm", "90% of your quota is used\nSubmitted batch job 41", "41 /tmp/a b/chainabcde.sh", []),
        ("pbs", "41.head", PBS_LISTING, ["42"]),
        ("sge", 'Your job 41 ("chainabcde") has been submitted', SGE_LISTING, ["42"]),
        ("lsf", "Job <41> is submitted to default queue <normal>.", LSF_LISTING, []),
    ],
)
def test_ids_and_listings_are_read(install, tmp_path, scheduler, answer, listing, ended):
    install(SUBMIT[scheduler], f'cat "$@" > submitted; echo {shlex.quote(answer)}')
    install(LIST[scheduler], f"echo {shlex.quote(listing)}")
    system = BatchSystem(scheduler, tmp_path)
    assert system.submit("the script", "chainabcde") == "41"
    assert (tmp_path / "submitted").read_text() == "the script"
    jobs = system.list_jobs()
    assert [job.id for job in jobs if "chainabcde" in job.line and not job.has_ended] == ["41"]
    assert [job.id for job in jobs if job.has_ended] == ended


@pytest.mark.parametrize(
    ("scheduler", "words", "kind"),
    [
        ("slurm", "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation", BusyError),
        ("slurm", "sbatch: error: Unable to contact slurm controller (connect failure)", BusyError),
        ("slurm", "sbatch: error: Batch job submission failed: Resource temporarily unavailable", BusyError),
        ("pbs", "qsub: cannot connect to server head (errno=15010)", BusyError),
        ("sge", "error: failed receiving gdi request response for mid=1", BusyError),
        ("lsf", "LSF is down. Please wait ...", BusyError),
        ("slurm", "sbatch: error: Invalid account or account/partition combination specified", RefusedError),
        ("slurm", "sbatch: error: Requested time limit is invalid (missing or exceeds some limit)", RefusedError),
        ("slurm", "sbatch: error: name an account and try again", RefusedError),
        ("pbs", "qsub: Unknown queue", RefusedError),
        ("sge", 'Unable to run job: unknown resource "m_mem_free"', RefusedError),
        ("sge", "commlib error: access denied. unable to contact qmaster using port 6444", RefusedError),
        ("lsf", "short: No such queue. Job not submitted.", RefusedError),
    ],
)
def test_a_busy_queue_is_told_from_one_that_refuses(install, tmp_path, scheduler, words, kind):
    install(SUBMIT[scheduler], failing(words))
    with pytest.raises(kind) as caught:
        BatchSystem(scheduler, tmp_path).submit("", "chainabcde")
    assert words in str(caught.value)


def test_no_jobs_is_told_from_no_answer(install, tmp_path):
    install("bjobs", failing("No unfinished job found", 255))
    assert BatchSystem("lsf", tmp_path).list_jobs() == []
    install("squeue", failing("slurm_load_jobs error: Socket timed out on send/recv operation", 0))
    with pytest.raises(BusyError):
        BatchSystem("slurm", tmp_path).list_jobs()


def test_a_command_that_hangs_is_ended_with_its_children(install, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_systems, "_PATIENCE", 1)
    install("squeue", "sleep 600 & echo $! > pid; wait")
    with pytest.raises(BusyError, match="squeue: no answer in 1 s"):
        BatchSystem("slurm", tmp_path).list_jobs()
    pid = int((tmp_path / "pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def negated(tmp_path, scheduler):
    profile = tmp_path / "site.toml"
    profile.write_text(f'scheduler = "{scheduler}"\ninterface = "lo"\nscratch = "{tmp_path}"\n')
    (tmp_path / "out").mkdir()
    with Progress("detect", None, quiet=False) as progress, Cluster(tmp_path / "out", cluster=profile) as cluster:
        return sorted(cluster.run(progress, "negate", abs, [(-1,), (-2,)], 2))


def test_work_is_done_by_a_job_whose_submission_hung_and_it_is_cancelled(install, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_systems, "_PATIENCE_AT_CLOSING", 2)
    install("sbatch", 'setsid bash "$1" &> /dev/null & echo "$! $1" >> jobs; sleep 600')
    install("squeue", f"mkdir asked && {{ {failing('Socket timed out on send/recv operation')}; }}; cat jobs")
    install("scancel", 'echo "$@" >> cancelled; kill -- "-$1"')
    started = time.monotonic()
    assert negated(tmp_path, "slurm") == [(0, 1), (1, 2)]
    assert time.monotonic() - started < batch_systems._PATIENCE
    (job,) = (tmp_path / "jobs").read_text().splitlines()
    assert (tmp_path / "cancelled").read_text().split() == [job.split()[0]]


def test_a_refusal_ends_the_command(install, tmp_path):
    install("sbatch", failing("sbatch: error: Invalid account"))
    with pytest.raises(ChainsdaskError, match="sbatch: error: Invalid account"):
        negated(tmp_path, "slurm")
    assert list((tmp_path / "out/.cluster").iterdir()) == []


def test_a_busy_srun_is_tried_again(install, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(backoff, "_SHORTEST_PAUSE", 0)
    install("srun", f'mkdir asked && {{ {failing("srun: error: Socket timed out on send/recv")}; }}; exec "$@"')
    assert negated(tmp_path, "allocation") == [(0, 1), (1, 2)]
    assert "warning: the queue is busy" in capsys.readouterr().err
