"""The one way in which this package compiles a loop, and where the machine code is kept."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
from llvmlite import binding

from chainsdask.core.caches import private_cache
from chainsdask.core.version import __version__

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Every fast-math licence except those that assume away NaN and infinity, which mark hidden parts and absent links.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use and keep the machine code on disk."""
    cache_folder()
    return cast(_Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """For a kernel's helper that sums floats. If called, it could round otherwise when fresh than when cached."""
    return cast(_Function, numba.njit(inline="always")(function))


class SlowCompilation(NamedTuple):
    what: str
    """For the user."""
    warm_up: Callable[[], None]
    """A module's function that does the same compiling, and no real work."""


def slow_to_compile(what: str, warm_up: Callable[[], None]) -> Callable[[_Function], _Function]:
    """Mark a task whose first run compiles for so long that the user should be told."""

    def mark(task: _Function) -> _Function:
        vars(task)["compilation"] = SlowCompilation(what, warm_up)
        return task

    return mark


@functools.cache
def cache_folder() -> Path:
    """Where numba keeps this package's machine code: in the install, or else home, or else among temporary files."""
    try:
        return Path(numba.njit(cache=True)(cache_folder.__wrapped__).stats.cache_path)
    except RuntimeError:
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(private_cache(Path(tempfile.gettempdir())))
        return Path(numba.config.CACHE_DIR)


def compiled_mark(name: str) -> Path:
    """The path in the cache whose presence says that `name` has been compiled for this kind of CPU."""
    machine = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"
    digest = hashlib.sha256(f"{name} {machine} {numba.__version__} {__version__}".encode()).hexdigest()
    return cache_folder() / f"compiled-{digest[:24]}"
