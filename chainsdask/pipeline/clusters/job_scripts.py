"""The script of a worker job, which dask-jobqueue writes in each queue's dialect."""

import functools
import math
from typing import Any
from unittest import mock

from chainsdask.pipeline.clusters.commands import WORKER_MODULE, RemoteWorkers

_SLURM_JOB_NAME = "chainsdask-worker"


def job_script(workers: RemoteWorkers, name: str, tag: str) -> str:
    """`name` is that of the job's log and, with a number, of its workers. `tag` is how the queue lists the job."""
    jobqueue = _dask_jobqueue()
    profile = workers.profile
    # The script writes its own log, so the queue's is thrown away.
    directives = ["-o /dev/null"]
    options: dict[str, Any] = {"job_name": tag, "walltime": profile.walltime}
    if profile.scheduler == "slurm":
        job_class = jobqueue.slurm.SLURMJob
        # SLURM lists a script's path, which holds the tag. One name for all lets `scancel --name` find them.
        options |= {"account": profile.account, "job_name": _SLURM_JOB_NAME}
    elif profile.scheduler == "pbs":
        job_class = jobqueue.pbs.PBSJob
        options["account"] = profile.account
        directives.append("-e /dev/null")
    elif profile.scheduler == "sge":
        job_class = jobqueue.sge.SGEJob
        options["project"] = profile.account
        if profile.memory_resource:
            options["resource_spec"] = f"{profile.memory_resource}={math.ceil(profile.memory_gb * 1024)}M"
        directives.append("-S /bin/bash")
        if profile.cores > 1:
            directives.append(f"-pe smp {profile.cores}")
    else:
        job_class = jobqueue.lsf.LSFJob
        hours, minutes = divmod(math.ceil(profile.seconds / 60), 60)
        options |= {"project": profile.account, "walltime": f"{hours}:{minutes:02d}"}
    # Workers leave in good order before the limit. One that is killed instead costs only its current batch.
    lifetime = max(profile.seconds - 60, round(profile.seconds * 0.75))
    job = job_class(
        scheduler=workers.address,
        name=name,
        cores=profile.cores,
        processes=profile.cores,
        memory=f"{profile.memory_gb * profile.cores:g}GiB",
        queue=profile.queue,
        python=workers.python(),
        worker_command=WORKER_MODULE,
        worker_extra_args=[*workers.options(), "--lifetime", f"{lifetime}s"],
        job_extra_directives=[*directives, *profile.directives],
        job_script_prologue=workers.prologue(name),
        **options,
    )
    return job.job_script()


@functools.cache
def _dask_jobqueue() -> Any:
    """Importing it makes Ctrl-C a silent exit with status 0, and for that reason fails on any thread but the main."""
    with mock.patch("signal.signal"):
        import dask_jobqueue
    return dask_jobqueue
