"""Keeping keys and tokens out of the files that other users can read."""

import errno
import os
import stat
from pathlib import Path
from typing import TextIO

_OTHERS_READ = stat.S_IRGRP | stat.S_IROTH
_OTHERS_ENTER = stat.S_IXGRP | stat.S_IXOTH


def write_private(path: Path, text: str) -> None:
    """Make a file that its owner alone can read. Raises PermissionError on a file system that has no such files."""
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        if others_can_read(path):
            path.unlink()
            raise PermissionError(errno.EPERM, "this file system lets other users read every file", str(path))
        file.write(text)


def others_can_read(path: Path) -> bool:
    path = path.resolve()
    is_reachable = all(folder.stat().st_mode & _OTHERS_ENTER for folder in path.parents)
    return is_reachable and bool(path.stat().st_mode & _OTHERS_READ)


def is_public_log(stream: TextIO) -> bool:
    """Whether the stream goes to a file that others can read, as a batch job's output usually does."""
    try:
        path = Path(f"/dev/fd/{stream.fileno()}")
        return path.is_file() and others_can_read(path)
    except OSError:  # It is held in memory, or its file has no name.
        return False
