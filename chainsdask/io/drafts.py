"""Hidden folders for files that are being written, which do not outlast their command."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

DRAFTS = ".chainsdask-draft-"
# Another host's command cannot be asked whether it lives. No file takes this long to write.
_ABANDONED_SECONDS = 7 * 24 * 3600
# It waits for the end of its input, which comes however this process dies.
_JANITOR = 'trap "" INT TERM HUP; read -r _; rm -rf -- "$1"'


@contextlib.contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`. It is removed at the end of the block, even if this process is killed outright."""
    created = list(itertools.takewhile(lambda path: not path.exists(), [parent, *parent.parents]))
    parent.mkdir(parents=True, exist_ok=True)
    sweep_drafts(parent)
    folder = parent / f"{DRAFTS}{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex}"
    janitor = ["sh", "-c", _JANITOR, "sh", str(folder)]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            process.kill()
            with contextlib.suppress(OSError):  # Those that were made for it go too, if they have stayed empty.
                for path in created:
                    path.rmdir()


def sweep_drafts(parent: Path) -> None:
    """Remove the drafts of commands that died together with their janitors, as in a power cut."""
    for folder in parent.glob(f"{DRAFTS}*"):
        with contextlib.suppress(OSError, ValueError):
            host, pid, _ = folder.name.removeprefix(DRAFTS).rsplit("-", 2)
            is_dead = host == socket.gethostname() and not psutil.pid_exists(int(pid))
            if is_dead or time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
