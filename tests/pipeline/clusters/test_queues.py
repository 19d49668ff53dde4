"""The keeping of count, against a queue and a clock that are held in memory."""

import itertools
import re

import numpy as np
import pytest

from chainsdask import ChainsdaskError
from chainsdask.pipeline.clusters import queues
from chainsdask.pipeline.clusters.batch_systems import BusyError, ListedJob, RefusedError
from chainsdask.pipeline.clusters.commands import RemoteWorkers
from chainsdask.pipeline.clusters.keys import KeyFiles
from chainsdask.pipeline.clusters.profile import Profile

TIMED_OUT = BusyError("Socket timed out on send/recv operation")


class Site:
    """A queue whose jobs wait until a test starts them. Each command fails as `errors` says."""

    is_closing = False

    def __init__(self, folder):
        self.now = 0
        self.errors = {}
        self.takes_failed_submissions = False
        self.jobs = {}
        """The name and tag of each job that is waiting or running, by id."""
        self.running = set()
        self.stuck = set()
        self.cancelled = []
        self.commands = []
        profile = Profile("slurm", most_workers=4)
        workers = RemoteWorkers(profile, "tls://head:1", KeyFiles(folder, folder), folder, str(folder))
        self.queue = queues.Queue(workers, self, lambda: self.now)

    def submit(self, script, tag):
        job_id = str(1000 + len(self.commands))
        if "submit" not in self.errors or self.takes_failed_submissions:
            self.jobs[job_id] = (re.search(r"--name (\S+)", script)[1], tag)
        self._answer("submit")
        return job_id

    def list_jobs(self):
        self._answer("list")
        ours = [ListedJob(job_id, f"{job_id} {tag}", job_id in self.stuck) for job_id, (_, tag) in self.jobs.items()]
        return [ListedJob("7", "7 thesis.sh", False), *ours]

    def cancel(self, ids):
        self._answer("cancel")
        self.cancelled += ids
        for job_id in ids:
            self.end(job_id)

    def _answer(self, command):
        self.commands.append(command)
        if command in self.errors:
            raise self.errors[command]

    def end(self, job_id):
        self.jobs.pop(job_id, None)
        self.running.discard(job_id)

    def start_all(self):
        self.running = set(self.jobs)

    def wait(self, seconds, wanted=4, busy=True):
        for _ in range(seconds):
            self.now += 1
            self.queue.tend(wanted, {self.jobs[job_id][0]: busy for job_id in self.running})


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(queues.time, "sleep", lambda seconds: None)
    return Site(tmp_path)


def test_waiting_jobs_are_listed_together_and_seldom_and_running_ones_never(site):
    site.wait(3600)
    assert site.commands.count("submit") == 4
    assert 30 <= site.commands.count("list") <= 63
    site.start_all()
    site.commands.clear()
    site.wait(3600)
    assert site.commands == []


@pytest.mark.parametrize("error", [TIMED_OUT, RefusedError("words that nobody foresaw")])
def test_a_listing_that_fails_says_nothing_about_the_jobs(site, error):
    site.errors["list"] = error
    site.wait(3600)
    assert (len(site.jobs), site.cancelled, site.commands.count("submit")) == (4, [], 4)
    assert site.commands.count("list") <= 63
    assert str(error) in site.queue.warnings[0]
    site.errors.clear()
    site.wait(61)
    assert site.queue.warnings == []


@pytest.mark.parametrize("is_taken", [True, False])
def test_a_submission_that_times_out_is_neither_lost_nor_doubled(site, is_taken):
    site.errors["submit"] = TIMED_OUT
    site.takes_failed_submissions = is_taken
    site.wait(25)
    assert "Socket timed out" in site.queue.warnings[0]
    site.wait(600)
    site.errors.clear()
    site.wait(120)
    assert (len(site.jobs), site.cancelled, site.queue.warnings) == (4, [], [])
    assert (site.queue.close(), site.jobs) == ([], {})


def test_a_job_that_the_controller_takes_much_later_is_cancelled_at_the_end(site):
    site.errors["submit"] = TIMED_OUT
    site.takes_failed_submissions = True
    site.wait(1)
    delayed = site.jobs.copy()
    site.jobs.clear()
    site.errors.clear()
    site.wait(120)
    site.start_all()
    site.jobs |= delayed
    assert len(site.jobs) == 5
    assert (site.queue.close(), site.jobs) == ([], {})


@pytest.mark.parametrize(("errors", "seconds"), [({}, 15), ({"list": TIMED_OUT}, 100)])
def test_a_job_that_ends_is_replaced_even_if_no_listing_can_be_had(site, errors, seconds):
    site.wait(1)
    site.start_all()
    site.wait(300)
    site.errors = errors
    site.end(min(site.jobs))
    site.wait(seconds)
    assert (len(site.jobs), site.cancelled) == (4, [])


def test_a_first_refusal_ends_the_command_at_once_in_the_queues_words(site):
    site.errors["submit"] = RefusedError("sbatch: error: Invalid account")
    with pytest.raises(ChainsdaskError, match="Invalid account"):
        site.wait(1)


def test_a_limit_on_jobs_ends_the_command_only_when_none_is_left(site):
    site.wait(1, wanted=2)
    site.start_all()
    site.errors["submit"] = RefusedError("QOSMaxSubmitJobPerUserLimit")
    site.wait(600)
    assert "QOSMaxSubmitJobPerUserLimit" in site.queue.warnings[0]
    for job_id in list(site.jobs):
        site.end(job_id)
    with pytest.raises(ChainsdaskError, match="QOSMaxSubmitJobPerUserLimit"):
        site.wait(300)


@pytest.mark.parametrize("stay_listed", [False, True])
def test_jobs_that_never_connect_end_the_command_with_their_log(site, tmp_path, stay_listed):
    site.wait(1)
    (tmp_path / "job4.log").write_text("python: command not found")
    site.stuck = set(site.jobs)
    if not stay_listed:
        site.jobs.clear()
    with pytest.raises(ChainsdaskError, match="python: command not found"):
        site.wait(15)
    assert site.jobs == {}


def test_waiting_jobs_are_let_go_before_idle_ones_and_busy_ones_never(site):
    site.wait(1)
    site.running = set(sorted(site.jobs)[2:])
    site.wait(5, wanted=1)
    assert set(site.jobs) == site.running
    assert len(site.jobs) == 2
    site.wait(5, wanted=1, busy=False)
    assert len(site.jobs) == 1


def test_jobs_that_cannot_be_cancelled_are_named(site):
    site.wait(1)
    site.errors["cancel"] = TIMED_OUT
    assert site.queue.close() == list(site.jobs)
    assert site.commands.count("cancel") == 3


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_faults_loses_a_job_or_ends_the_command(site, seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        site.errors = dict.fromkeys(itertools.compress(("submit", "list", "cancel"), rng.random(3) < 0.5), TIMED_OUT)
        site.takes_failed_submissions = rng.random() < 0.5
        if site.running and rng.random() < 0.3:
            site.end(min(site.running))
        if rng.random() < 0.2:
            site.start_all()
        site.wait(rng.integers(1, 60), wanted=rng.integers(1, 6), busy=rng.random() < 0.5)
    site.errors.clear()
    site.wait(200, busy=False)
    site.start_all()
    site.wait(100, busy=False)
    assert len(site.jobs) == 4
    assert (site.queue.close(), site.jobs) == ([], {})
    assert "7" not in site.cancelled
