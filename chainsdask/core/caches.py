"""A place for compiled code when neither the install nor home can be written to."""

import os
import stat
from pathlib import Path

from chainsdask.core.errors import ChainsdaskError


def private_cache(parent: Path) -> Path:
    """A folder in `parent` that is the user's alone, since what it holds will be run."""
    folder = parent / f".chainsdask-compiled-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise ChainsdaskError(f"{folder}: others can write to it; remove it, or name another compile cache")
    return folder
