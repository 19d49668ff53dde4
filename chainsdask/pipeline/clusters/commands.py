"""The command that starts workers, as arguments for this machine and as shell text for others."""

import dataclasses
import re
import shlex
import sys
from pathlib import Path

from chainsdask.pipeline.clusters.keys import KeyFiles
from chainsdask.pipeline.clusters.profile import Profile
from chainsdask.store.bundles import refresh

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
_WORKER_OPTIONS = (
    *("--nthreads", "1"),
    # Dask would count a mapped model against the limit, though the system can drop those pages at will.
    *("--memory-limit", "0"),
    *("--worker-class", "chainsdask.pipeline.clusters.worker.Worker"),
    "--no-dashboard",
)
_LOG_TAIL = 1500


def local_command(address: str, keys: KeyFiles, count: int, scratch: Path) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", WORKER_MODULE, address),
        *_WORKER_OPTIONS,
        *keys.worker_options(),
        *("--nworkers", str(count)),
        *("--host", LOOPBACK),
        *("--death-timeout", "20"),
        *("--local-directory", str(scratch)),
    ]


@dataclasses.dataclass(frozen=True)
class RemoteWorkers:
    """All that a worker on another node is told. The methods give shell text."""

    profile: Profile
    address: str
    """The scheduler's."""
    keys: KeyFiles
    logs: Path
    compile_cache: str

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def python(self) -> str:
        return f"{shell_path(self.profile.python or sys.executable)} -P"

    def prologue(self, name: str) -> list[str]:
        """The lines before the worker's command, in the job or step called `name`."""
        scratch = shell_path(self.profile.scratch) if self.profile.scratch else '"${TMPDIR:-/tmp}"'
        return [
            f"exec >> {shlex.quote(str(self.log(name)))} 2>&1",
            *self.profile.environment,
            *(f"export {variable}={value}" for variable, value in WORKER_ENVIRONMENT.items()),
            f"export NUMBA_CACHE_DIR={shell_path(self.compile_cache)}",
            # Dask imports from its scratch folder, and would use one that another user of the node had made.
            f"chainsdask_scratch=$(mkdir -p {scratch} && mktemp -d {scratch}/chainsdask-XXXXXXXX) || exit",
            """trap 'rm -rf "$chainsdask_scratch"' EXIT""",
        ]

    def options(self) -> list[str]:
        # Given neither, Dask finds its address by looking up a route to the internet.
        place = ["--interface", self.profile.interface] if self.profile.interface else ["--host", '"$(hostname)"']
        return [
            *_WORKER_OPTIONS,
            *map(shlex.quote, self.keys.worker_options()),
            *place,
            *("--death-timeout", "120"),
            *("--local-directory", '"$chainsdask_scratch"'),
        ]

    def script(self, name: str) -> str:
        """The whole script for one worker."""
        command = [self.python(), "-m", WORKER_MODULE, self.address, *self.options()]
        return "\n".join([*self.prologue(name), " ".join(command)])


def shell_path(path: str) -> str:
    """A path quoted for the shell, except that a leading $NAME or ${NAME} is left for the node to fill in."""
    variable = re.match(r"\$(\w+|\{\w+\})(?=/|\Z)", path, re.ASCII)
    if variable is None:
        return shlex.quote(path)
    rest = path[variable.end() :]
    return f'"{variable.group()}"{shlex.quote(rest)}'


def log_tail(log: Path) -> str:
    """The end of a log that another node may have written."""
    refresh(log)
    return log.read_text(errors="replace")[-_LOG_TAIL:] if log.exists() else f"({log} was never written)"
