"""Workers as jobs of a batch queue.

dask-jobqueue writes and submits the jobs. Its cluster classes lose track of a job of several workers that ends, and of
one that dies before it connects, so the keeping of count is done here.
"""

import asyncio
import dataclasses
import math
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from chainsdask.core.errors import ChainsdaskError
from chainsdask.pipeline.clusters import commands
from chainsdask.pipeline.clusters.profile import Profile

# A command that prints a waiting or running job's id, given that id.
_LISTING = {
    "slurm": ["squeue", "--noheader", "--format=%i", "--jobs"],
    "pbs": ["qstat"],
    "sge": ["qstat", "-j"],
    "lsf": ["bjobs", "-r", "-p"],
}
_SECONDS_BETWEEN_LISTINGS = 10
_MOST_FAILED_STARTS = 3
_SUBMITTED_AT_ONCE = 20


def queue_job(
    profile: Profile, address: str, name: str, keys: Mapping[str, Path], logs: Path, compile_cache: str
) -> Any:
    """A dask-jobqueue job, not yet submitted."""
    from dask_jobqueue import lsf, pbs, sge, slurm

    minutes = math.ceil(profile.seconds / 60)
    gigabytes = profile.memory_gb * profile.cores
    own: Any
    kind, own, quiet = {
        "slurm": (slurm.SLURMJob, {"account": profile.account}, ["-o /dev/null"]),
        "pbs": (pbs.PBSJob, {"account": profile.account}, ["-o /dev/null", "-e /dev/null"]),
        "sge": (
            sge.SGEJob,
            {"project": profile.account, "resource_spec": f"m_mem_free={math.ceil(profile.memory_gb * 1024)}M"},
            ["-o /dev/null", "-S /bin/bash", *([f"-pe smp {profile.cores}"] if profile.cores > 1 else [])],
        ),
        "lsf": (
            lsf.LSFJob,
            {"project": profile.account, "walltime": f"{minutes // 60}:{minutes % 60:02d}", "use_stdin": True},
            ["-o /dev/null"],
        ),
    }[profile.scheduler]
    # Workers leave in good order before the limit. One that is killed instead costs only its current batch.
    lifetime = ["--lifetime", f"{max(profile.seconds - 60, round(profile.seconds * 0.75))}s"]
    return kind(
        scheduler=address,
        name=name,
        job_name="chainsdask-worker",
        cores=profile.cores,
        processes=profile.cores,
        memory=f"{gigabytes:g}GiB",
        queue=profile.queue,
        python=commands.remote_python(profile),
        worker_command=commands.WORKER_MODULE,
        worker_extra_args=[*commands.remote_options(profile, keys), *lifetime],
        job_extra_directives=[*quiet, *profile.directives],
        job_script_prologue=commands.remote_prologue(profile, logs / f"{name}.log", compile_cache),
        **{"walltime": profile.walltime} | own,
    )


@dataclasses.dataclass
class _Submitted:
    job: Any
    listed: float
    connected: bool = False


class Queue:
    """Keeps as many jobs submitted as there is work for, and replaces those that end."""

    def __init__(
        self, profile: Profile, address: str, keys: Mapping[str, Path], logs: Path, compile_cache: str
    ) -> None:
        self._profile, self._logs = profile, logs
        self._make = lambda name: queue_job(profile, address, name, keys, logs, compile_cache)
        self._jobs: dict[str, _Submitted] = {}
        self._count = self._failed_starts = 0

    def tend(self, wanted: int, workers: Mapping[str, bool]) -> None:
        """Move toward `wanted` workers, given each connected worker's name and whether it is busy."""
        present = {name.partition("-")[0] for name in workers}
        busy = {name.partition("-")[0] for name, is_busy in workers.items() if is_busy}
        for name, submitted in list(self._jobs.items()):
            if name in present:
                submitted.connected, submitted.listed, self._failed_starts = True, 0, 0
            elif time.monotonic() - submitted.listed > _SECONDS_BETWEEN_LISTINGS and not self._is_listed(submitted):
                self._drop(name)
                self._failed_starts += not submitted.connected
                if self._failed_starts >= _MOST_FAILED_STARTS:
                    log = self._logs / f"{name}.log"
                    tail = log.read_text(errors="replace")[-1500:] if log.exists() else "(it was never written)"
                    raise ChainsdaskError(f"worker jobs end before they connect. The end of {log}:\n{tail}")
        most = self._profile.most_workers or 1
        jobs = min(math.ceil(wanted / self._profile.cores), max(most // self._profile.cores, 1))
        for _ in range(min(jobs - len(self._jobs), _SUBMITTED_AT_ONCE)):
            self._submit()
        spare = sorted((name for name in self._jobs if name not in busy), key=present.__contains__)
        for name in spare[: max(len(self._jobs) - jobs, 0)]:
            self._drop(name)

    def close(self) -> None:
        for name in list(self._jobs):
            self._drop(name)

    def _submit(self) -> None:
        self._count += 1
        job = self._make(f"job{self._count}")
        try:
            _await(job.start())
        except (RuntimeError, OSError, ValueError) as error:
            raise ChainsdaskError(f"{job.submit_command} could not submit a worker job: {error}") from None
        self._jobs[job.name] = _Submitted(job, time.monotonic())

    def _is_listed(self, submitted: _Submitted) -> bool:
        submitted.listed = time.monotonic()
        listing = subprocess.run(
            [*_LISTING[self._profile.scheduler], submitted.job.job_id], capture_output=True, text=True
        )
        return submitted.job.job_id in listing.stdout

    def _drop(self, name: str) -> None:
        _await(self._jobs.pop(name).job.close())


def _await(coroutine: Any) -> None:
    """On a thread of its own, since a notebook's thread is already running a loop."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, coroutine).result()
