"""Each fault is followed by the same command, whose table must equal an undisturbed run's."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import urllib.request

import psutil
import pytest

import chainsdask
from tests.support import COMMAND, SMALL_PARTS, cli, start_cli, stored_batches, table_of, wait_for


@pytest.fixture(scope="module")
def job(data, film, plain_model, where):
    """The words of a command of nine batches, and its undisturbed table."""
    (data / "films").mkdir()
    for name in "abc":
        shutil.copy(film[0], data / "films" / f"{name}.mp4")
    run = chainsdask.detect(plain_model, data / "films", data / "films-run", **where)
    return ("detect", plain_model.path, data / "films", "--out"), table_of(run.path)


def under_way(job, run, *more):
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_cli(*job[0], run, *more)
    wait_for(lambda: stored_batches(run))
    return process


def assert_resumes(job, run, *more):
    before = stored_batches(run)
    assert 0 < len(before) < 9
    done = cli(*job[0], run, *more)
    assert done.returncode == 0, done.stderr
    assert table_of(run) == job[1]
    assert before.items() <= stored_batches(run).items()


@pytest.mark.parametrize(("fault", "state"), [(signal.SIGKILL, "stopped"), (signal.SIGINT, "interrupted")])
def test_the_driver_is_stopped(job, tmp_path, fault, state):
    process = under_way(job, tmp_path, "--workers", 1)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(fault)
    assert "Traceback" not in process.communicate()[1]
    assert chainsdask.status(tmp_path)["state"] == state
    assert not (tmp_path / "detections.csv").exists()
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in family), 30)
    assert_resumes(job, tmp_path, "--workers", 2)


def test_a_run_is_watchable_and_survives_its_worker(job, tmp_path):
    process = under_way(job, tmp_path, "--workers", 1)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    (worker,) = [member.parent() for member in family if "_serve" in " ".join(member.cmdline())]
    worker.kill()
    status = chainsdask.status(tmp_path)
    assert (status["state"], status["pid"]) == ("running", process.pid)
    with urllib.request.urlopen(status["dashboard"]) as response:
        page = response.read().decode()
    assert all(text in page for text in ("frames/s", "time left", "a.mp4"))
    second = cli(*job[0], tmp_path)
    assert (second.returncode, "in use by process" in second.stderr) == (2, True)
    assert process.wait() == 0, process.stderr.read()
    assert table_of(tmp_path) == job[1]


def test_a_driver_that_loses_the_lock_stops(job, tmp_path):
    process = under_way(job, tmp_path, "--workers", 1)
    (tmp_path / ".lock").write_text("{")
    assert "taken the lock" in process.communicate()[1]
    assert process.returncode == 1
    assert not (tmp_path / "detections.csv").exists()


def test_a_joined_scheduler_is_killed(job, tmp_path):
    def dask(*words):
        command = [
            sys.executable,
            "-m",
            *words,
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-dashboard",
        ]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    scheduler = dask("distributed.cli.dask_scheduler", "--port", "0")
    address = next(filter(None, (re.search(r"tcp://\S+", line) for line in scheduler.stderr)))[0]
    worker = dask("distributed.cli.dask_worker", address, "--nthreads", "2", "--no-nanny")
    try:
        process = under_way(job, tmp_path, "--scheduler", address)
        scheduler.kill()
        errors = process.communicate(timeout=90)[1]
    finally:
        for started in (scheduler, worker):
            started.kill()
            started.communicate()
    assert (process.returncode, "the scheduler has gone" in errors) == (1, True), errors
    assert_resumes(job, tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")
def test_a_disk_fills_between_batches(job, tmp_path):
    script = "mount -t tmpfs -o size=480k none $0; mkdir $0/run; $@ $0/run; echo $?; cp -a $0/run $0/../full"
    (tmp_path / "disk").mkdir()
    words = ["unshare", "--mount", "bash", "-c", script, tmp_path / "disk", *COMMAND, *job[0]]
    full = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert (full.stdout.split()[-1], "Traceback" in full.stderr) == ("1", False), full.stderr
    assert "No space left" in full.stderr
    assert_resumes(job, tmp_path / "full")


def test_the_table_does_not_fit(job, tmp_path):
    # Writes past a limit on file size fail as they do on a full disk, and need no privilege to arrange.
    full = start_cli(*job[0], tmp_path)
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    errors = full.communicate(timeout=120)[1]
    assert (full.returncode, "Traceback" in errors, "too large" in errors) == (1, False, True), errors
    assert not (tmp_path / "detections.csv").exists()
    before = stored_batches(tmp_path)
    assert cli(*job[0], tmp_path).returncode == 0
    assert (table_of(tmp_path), stored_batches(tmp_path)) == (job[1], before)


def test_training_resumes_to_the_same_model(data, plain_model, where, tmp_path):
    settings = SMALL_PARTS | {"scale": 24, "rows": 6000}
    words = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    process = start_cli("train", data / "alone-train.json", "--out", tmp_path, "--workers", 1, *words)
    wait_for(lambda: list(tmp_path.glob("work/fit_encoder-*")))
    process.kill()
    process.communicate()
    with pytest.raises(chainsdask.UsageError, match="has not finished"):
        chainsdask.load_model(tmp_path)
    os.truncate(next(tmp_path.glob("features/extract_samples-*/descriptors/c.0.0")), 10)
    model = chainsdask.train(data / "alone-train.json", tmp_path, settings=settings, **where)
    stage = next(stage for stage in chainsdask.status(tmp_path)["stages"] if stage["name"] == "extract features")
    assert stage["resumed"] == stage["total"] - 1
    assert model.digest == plain_model.digest
