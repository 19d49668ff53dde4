"""Starting a scheduler in this process, and workers wherever a profile says.

port                    listens on                                guarded by
scheduler               loopback, or for other nodes the host's   mutual TLS
each nanny and worker   the same                                  mutual TLS
dashboard               loopback                                  a token
"""

import contextlib
import dataclasses
import functools
import logging
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from chainsdask.core.caches import private_cache
from chainsdask.pipeline.clusters.commands import CALM, LOOPBACK, RemoteWorkers, local_command
from chainsdask.pipeline.clusters.dashboard import GUARDED_SCHEDULER
from chainsdask.pipeline.clusters.keys import key_files
from chainsdask.pipeline.clusters.launchers import Launcher, ProcessLauncher, QueueLauncher
from chainsdask.pipeline.clusters.profile import Profile

_SCHEDULER_SETTINGS = {
    # A worker's death is seldom its task's fault here: decoders run apart, and queues end jobs as they please.
    "distributed.scheduler.allowed-failures": 10,
    **CALM,
    # Only what the dashboard's pages use, whatever the user's own settings add.
    "distributed.scheduler.http.routes": [
        f"distributed.http.{name}" for name in ("scheduler.info", "scheduler.json", "health", "statics")
    ],
    "distributed.scheduler.dashboard.tls.cert": None,
}


@dataclasses.dataclass(frozen=True)
class StartedCluster:
    client: Client
    launcher: Launcher
    dashboard: str
    """Its scheme, host and port."""


@contextlib.contextmanager
def started(profile: Profile, logs: Path, say: Callable[[str], None]) -> Iterator[StartedCluster]:
    """A new cluster. `logs` is for the keys and logs of other nodes, in a folder of the output that they can reach."""
    # Ending the workers breaks their connections, which Dask would report, with a traceback, after it has closed.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(prefix="chainsdask-", ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(temporary))
        # The scheduler imports from its scratch folder, and by default that is inside one that any user may have made.
        stack.enter_context(dask.config.set(_SCHEDULER_SETTINGS | {"temporary-directory": str(scratch)}))
        security = Security.temporary()
        keys = stack.enter_context(key_files(security, scratch if profile.scheduler == "local" else logs))
        cluster = stack.enter_context(_scheduler(profile, security))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        address = cluster.scheduler_address
        launcher: Launcher
        if profile.scheduler == "local":
            command = local_command(address, keys, profile.most_workers or 1, scratch)
            launcher = ProcessLauncher(command, scratch / "workers.log")
        else:
            cache = profile.compile_cache or str(private_cache(logs.parent.parent))
            workers = RemoteWorkers(profile, address, keys, logs, cache)
            launcher = _remote_launcher(workers, client, scratch, say)
        stack.callback(launcher.close)
        yield StartedCluster(client, launcher, f"http://{LOOPBACK}:{cluster.scheduler.http_server.port}")


def _scheduler(profile: Profile, security: Security) -> SpecCluster:
    if profile.scheduler == "local":
        place = {"host": LOOPBACK}
    elif profile.interface:
        place = {"interface": profile.interface}
    else:
        place = {"host": socket.gethostname()}
    options = {
        **place,
        "port": 0,
        "protocol": "tls://",
        "security": security,
        "dashboard": True,
        "dashboard_address": f"{LOOPBACK}:0",
    }
    return SpecCluster(
        scheduler={"cls": GUARDED_SCHEDULER, "options": options}, security=security, silence_logs=logging.CRITICAL
    )


def _remote_launcher(workers: RemoteWorkers, client: Client, scratch: Path, say: Callable[[str], None]) -> Launcher:
    if workers.profile.scheduler == "allocation":
        command = [*workers.profile.launch, "bash", "-c", workers.script("workers")]
        return ProcessLauncher(command, workers.log("launch"), workers.log("workers"))
    return QueueLauncher(workers, scratch, functools.partial(client.run_on_scheduler, _busy_workers), say)


def _busy_workers(dask_scheduler: Scheduler) -> dict[str, bool]:
    return {str(worker.name): bool(worker.processing) for worker in dask_scheduler.workers.values()}
