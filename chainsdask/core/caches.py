"""A place for compiled code when neither the install nor home can be written to."""

import os
from pathlib import Path

from chainsdask.core.errors import ChainsdaskError


def private_cache(parent: Path) -> Path:
    """A folder in `parent` that is the user's alone, since what it holds will be run."""
    folder = parent / f".chainsdask-compiled-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o022:
        raise ChainsdaskError(f"{folder}: others can write to it; remove it, or name another compile cache")
    return folder
