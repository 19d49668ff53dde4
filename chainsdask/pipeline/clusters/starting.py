"""Starting a scheduler in this process, and workers wherever a profile says.

On this machine, everything listens on loopback alone. Beyond it, every connection is mutual TLS under keys made for
this command. The dashboard is always on loopback.
"""

import contextlib
import logging
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from chainsdask.core.caches import private_cache
from chainsdask.core.errors import ChainsdaskError
from chainsdask.pipeline.clusters import commands
from chainsdask.pipeline.clusters.profile import Profile
from chainsdask.pipeline.clusters.queues import Queue

Tend = Callable[[int], None]
"""Called every second or so with the number of workers that there is work for. Raises if workers cannot be had."""

_SCHEDULER_SETTINGS = {
    # A worker's death is seldom its task's fault here: decoders run apart, and queues end jobs as they please.
    "distributed.scheduler.allowed-failures": 10,
    **commands.CALM,
    # The only route that could change anything is left out, since anyone on the host can reach the dashboard.
    "distributed.scheduler.http.routes": [
        f"distributed.http.{name}" for name in ("scheduler.info", "scheduler.json", "health", "statics")
    ],
}


@contextlib.contextmanager
def started(profile: Profile, shared: Path) -> Iterator[tuple[Client, Tend]]:
    """A new cluster. `shared` is a folder that the nodes can reach, for keys and logs."""
    # Ending the workers breaks their connections, which Dask would report, with a traceback, after it has closed.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_SCHEDULER_SETTINGS))
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="chainsdask-", ignore_cleanup_errors=True))
        )
        if profile.scheduler == "local":
            client = stack.enter_context(_scheduler({"host": commands.LOOPBACK}, None))
            command = commands.local_command(client.scheduler.address, profile.most_workers or 1, scratch)
            yield client, stack.enter_context(_process(command, scratch / "workers.log"))
            return
        logs, security = shared / ".cluster", Security.temporary()
        keys = stack.enter_context(_key_files(security, logs))
        place = {"interface": profile.interface} if profile.interface else {"host": socket.gethostname()}
        client = stack.enter_context(_scheduler(place | {"protocol": "tls://"}, security))
        address, cache = client.scheduler.address, profile.compile_cache or str(private_cache(shared.parent))
        if profile.scheduler == "allocation":
            words = [
                commands.remote_python(profile),
                "-m",
                commands.WORKER_MODULE,
                address,
                *commands.remote_options(profile, keys),
            ]
            script = "\n".join(
                [*commands.remote_prologue(profile, logs / "workers.log", cache), "exec " + " ".join(words)]
            )
            yield client, stack.enter_context(_process([*profile.launch, "bash", "-c", script], logs / "workers.log"))
        else:
            queue = stack.enter_context(contextlib.closing(Queue(profile, address, keys, logs, cache)))
            yield client, lambda wanted: queue.tend(wanted, client.run_on_scheduler(_busy_workers))


def _busy_workers(dask_scheduler: Scheduler) -> dict[str, bool]:
    return {str(worker.name): bool(worker.processing) for worker in dask_scheduler.workers.values()}


@contextlib.contextmanager
def _scheduler(place: Mapping[str, Any], security: Security | None) -> Iterator[Client]:
    options = {
        **place,
        "port": 0,
        "dashboard": True,
        "dashboard_address": f"{commands.LOOPBACK}:0",
        "security": security,
    }
    with (
        SpecCluster(
            scheduler={"cls": Scheduler, "options": options}, security=security, silence_logs=logging.CRITICAL
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def _process(command: list[str], log: Path) -> Iterator[Tend]:
    """Workers under a command of their own. Unlike multiprocessing, that never runs the caller's script again."""
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | commands.WORKER_ENVIRONMENT,
                start_new_session=True,  # Ctrl-C reaches the driver alone, which then ends them.
            )
        except OSError as error:
            raise ChainsdaskError(f"{command[0]} could not start workers: {error.strerror}") from None

    def tend(_wanted: int) -> None:
        if process.poll() is not None:
            raise ChainsdaskError(
                f"the workers have stopped. The end of their log:\n{log.read_text(errors='replace')[-1500:]}"
            )

    try:
        yield tend
    finally:
        # Every write is atomic, so there is nothing for workers to finish.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def _key_files(security: Security, parent: Path) -> Iterator[dict[str, Path]]:
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="keys-", dir=parent))
    try:
        texts = {"ca-file": security.tls_ca_file, "cert": security.tls_worker_cert, "key": security.tls_worker_key}
        for name, text in texts.items():
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        yield {name: folder / name for name in texts}
    finally:
        shutil.rmtree(folder, ignore_errors=True)
