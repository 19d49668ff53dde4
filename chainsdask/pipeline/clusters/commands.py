"""The command that starts workers, as arguments for this machine and as shell text for others."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from chainsdask.pipeline.clusters.profile import Profile

LOOPBACK = "127.0.0.1"
WORKER_MODULE = "distributed.cli.dask_worker"
CALM = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""By default each of Dask's processes watches itself so closely that, on a laptop, they take a tenth of a core."""
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "OPENCV_FOR_THREADS_NUM": "1",
    **{"DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value) for key, value in CALM.items()},
    # Dask's default hands every freed array back to the system, and each frame then pays for fresh pages.
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}
# Dask counts a mapped model against a worker's limit, though the system can drop those pages at will. So it gets none.
WORKER_OPTIONS = ("--nthreads", "1", "--memory-limit", "0", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")


def local_command(address: str, count: int, scratch: Path) -> list[str]:
    options = ["--nworkers", str(count), "--host", LOOPBACK, "--death-timeout", "20", "--local-directory", str(scratch)]
    return [sys.executable, "-P", "-m", WORKER_MODULE, address, *WORKER_OPTIONS, *options]


def shell_path(path: str) -> str:
    """A path quoted for the shell, except that a leading $NAME or ${NAME} is left for the node to fill in."""
    if variable := re.match(r"\$(\w+|\{\w+\})(?=/|\Z)", path, re.ASCII):
        return f'"{variable.group()}"' + (shlex.quote(path[variable.end() :]) if path[variable.end() :] else "")
    return shlex.quote(path)


def remote_prologue(profile: Profile, log: Path, compile_cache: str) -> list[str]:
    settings = [f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()]
    cache = f"export NUMBA_CACHE_DIR={shell_path(compile_cache)}"
    return [f"exec >> {shlex.quote(str(log))} 2>&1", *profile.environment, *settings, cache]


def remote_options(profile: Profile, keys: Mapping[str, Path]) -> list[str]:
    """Shell words, for a worker on another node."""
    # Given neither, Dask finds its address by looking up a route to the internet.
    place = ["--interface", profile.interface] if profile.interface else ["--host", '"$(hostname)"']
    scratch = ["--local-directory", shell_path(profile.scratch) if profile.scratch else '"${TMPDIR:-/tmp}"']
    secure = [word for name, path in keys.items() for word in (f"--tls-{name}", shlex.quote(str(path)))]
    return [*WORKER_OPTIONS, *place, *scratch, "--protocol", "tls", *secure, "--death-timeout", "120"]


def remote_python(profile: Profile) -> str:
    return f"{shell_path(profile.python or sys.executable)} -P"
