"""One writer at a time for a model or a run, across hosts that share a file system.

The lock is a file that its holder touches every few seconds. File locks would be simpler, but cluster file systems
often do not honour them between nodes.
"""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from pathlib import Path
from typing import Any

import psutil

from chainsdask.core.errors import ChainsdaskError, UsageError

SILENCE = 60.0
_HEARTBEAT = 5.0
_NAME = ".lock"


def holder_of(folder: Path, now: float | None = None) -> dict[str, Any] | None:
    """The `host` and `pid` of the living holder of the folder's lock, if it has one."""
    try:
        silent, text = (now or time.time()) - (folder / _NAME).stat().st_mtime, (folder / _NAME).read_bytes()
    except FileNotFoundError:
        return None
    try:
        holder = json.loads(text)
    except ValueError:
        return {"host": "an unknown host", "pid": "unknown"} if silent < _HEARTBEAT else None
    dead = holder["host"] == socket.gethostname() and _birth(holder["pid"]) != holder["born"]
    return None if dead or silent > SILENCE else holder


def _birth(pid: int) -> int | None:
    """When a living process started, in seconds from boot, which tells it from an earlier one with its number."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time())
    return None


class Lock:
    def __init__(self, folder: Path) -> None:
        self._path, self._released = folder / _NAME, threading.Event()
        holder = {"host": socket.gethostname(), "pid": os.getpid(), "born": _birth(os.getpid())}
        self._text = json.dumps(holder | {"token": uuid.uuid4().hex})

    def __enter__(self) -> "Lock":
        folder = self._path.parent
        # Silence is measured on the file system's clock, which the hosts share.
        (folder / "zarr.json").touch()
        found = self._path.exists()
        if holder := holder_of(folder, now=(folder / "zarr.json").stat().st_mtime):
            raise UsageError(
                f"{folder}: in use by process {holder['pid']} on {holder['host']}; let that command end first"
            )
        # If two commands clear a stale lock at once, the one whose own is removed finds out from `check`.
        if found:
            self._path.unlink(missing_ok=True)
        try:
            with self._path.open("x") as file:
                file.write(self._text)
        except FileExistsError:
            raise UsageError(f"{folder}: in use by a command that has just started") from None
        except OSError:
            self._path.unlink(missing_ok=True)
            raise
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if self.held():
            self._path.unlink(missing_ok=True)

    def held(self) -> bool:
        try:
            return self._path.read_text() == self._text
        except FileNotFoundError:
            return False

    def check(self) -> None:
        if not self.held():
            raise ChainsdaskError(f"{self._path.parent}: another command has taken the lock, so this one has stopped")

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT):
            with contextlib.suppress(OSError):
                if self.held():
                    os.utime(self._path)
