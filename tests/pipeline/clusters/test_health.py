import time
import urllib.request

import pytest
from distributed import Client, LocalCluster
from distributed.core import Status

import chainsdask
from chainsdask.pipeline.clusters import health, supervision
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.clusters.health import HealthMonitor, WorkerState
from chainsdask.pipeline.progress import Progress
from chainsdask.store.lock import Lock


def warnings_over_time(workers_at, seconds=120):
    """The warnings at each third second, given the workers at that second."""
    second = 0
    monitor = HealthMonitor("start some", lambda: second)
    found = {}
    for second in range(0, seconds, 3):
        found[second] = monitor.warnings(workers_at(second))
    return found


@pytest.mark.parametrize(
    ("workers_at", "words"),
    [
        (lambda second: [], "no workers are connected, so nothing is being done; start some"),
        (lambda second: [WorkerState("a", False, second), WorkerState("b", True, second)], "worker b is paused"),
        (lambda second: [WorkerState(name, True, second) for name in "edcba"], "workers a, b, c and 2 more are paused"),
        (lambda second: [WorkerState("a", False, second), WorkerState("b", False, 0)], "worker b is not answering"),
    ],
)
def test_a_trouble_is_reported_within_a_minute_and_until_it_ends(workers_at, words):
    found = warnings_over_time(lambda second: workers_at(second) if second < 90 else [WorkerState("a", False, second)])
    assert all(len(found[second]) == 1 and words in found[second][0] for second in range(48, 90, 3))
    assert found[0] == found[90] == []


def test_a_slow_start_and_brief_pauses_are_not_reported():
    found = warnings_over_time(lambda second: [] if second < 15 else [WorkerState("a", second % 9 > 0, second)])
    assert not any(found.values())


class SeenError(Exception):
    pass


@pytest.fixture
def watch(tmp_path, capsys, monkeypatch):
    """Runs tasks on a cluster until `words` are on the terminal, in the status and on the dashboard."""
    monkeypatch.setattr(health, "_SECONDS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr(health, "_SECONDS_PAUSED", 0)
    monkeypatch.setattr(supervision, "_SECONDS_BETWEEN_HEALTH_CHECKS", 0)

    def run_until_warned(words, **where):
        deadline = time.monotonic() + 60

        def look():
            assert time.monotonic() < deadline
            status = chainsdask.status(tmp_path)
            if any(words in warning for warning in status["warnings"]):
                with urllib.request.urlopen(status["dashboard"]) as response:
                    raise SeenError(response.read().decode())

        with (
            Lock(tmp_path),
            Progress("detect", tmp_path, False, look) as progress,
            Cluster(tmp_path, **where) as cluster,
            pytest.raises(SeenError, match=words),
        ):
            list(cluster.run(progress, "negate", abs, [(-1,), (-2,)], 2))
        assert capsys.readouterr().err.count(words) == 1

    return run_until_warned


def pause(dask_worker):
    dask_worker.status = Status.paused


def test_a_joined_cluster_with_a_paused_worker(watch):
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, processes=False, memory_limit=0, **place) as theirs,
        Client(theirs, set_as_default=False) as client,
    ):
        client.run(pause)
        watch("worker 0 is paused for lack of memory", client=client)


def test_a_joined_cluster_with_no_workers(watch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as theirs:
        watch("no workers are connected", scheduler=theirs.scheduler_address)


def test_a_started_cluster_whose_workers_never_come(watch, tmp_path):
    profile = tmp_path / "site.toml"
    profile.write_text('scheduler = "allocation"\ninterface = "lo"\nlaunch = ["sh", "-c", "sleep 600"]')
    watch("no workers are connected", cluster=profile)
