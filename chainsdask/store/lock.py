"""One writer at a time for a model or a run, across hosts that share a file system.

The lock is a file that its holder touches every few seconds. File locks would be simpler, but cluster file systems
often do not honour them between nodes.
"""

import contextlib
import dataclasses
import json
import os
import socket
import threading
import time
import uuid
from pathlib import Path

import msgspec
import psutil

from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.store.bundles import refresh

SILENCE = 60.0
"""Seconds after which a holder is taken for dead. Less would resume sooner, and take the lock from a stalled host."""
_HEARTBEAT = 5.0
_NAME = ".lock"


@dataclasses.dataclass(frozen=True)
class Holder:
    host: str
    pid: int | str
    born: int | None
    """When the process started, which tells it from an earlier one with its number."""

    def is_dead(self) -> bool:
        """Only a process of this host can be known to be."""
        return self.host == socket.gethostname() and _birth(int(self.pid)) != self.born


_STILL_WRITING = Holder("an unknown host", "unknown", None)


def holder_of(folder: Path, now: float | None = None) -> Holder | None:
    """The living holder of the folder's lock, if it has one."""
    refresh(folder / _NAME)
    try:
        # NFS gives a file's true time only once it has been opened.
        with (folder / _NAME).open("rb") as file:
            silence = (now or time.time()) - os.fstat(file.fileno()).st_mtime
            text = file.read()
    except FileNotFoundError:
        return None
    try:
        holder = msgspec.json.decode(text, type=Holder)
    except msgspec.DecodeError:
        return _STILL_WRITING if silence < _HEARTBEAT else None
    return None if holder.is_dead() or silence > SILENCE else holder


def _birth(pid: int) -> int | None:
    """When a living process started, in seconds from boot."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time())
    return None


class Lock:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _NAME
        self._released = threading.Event()
        holder = Holder(socket.gethostname(), os.getpid(), _birth(os.getpid()))
        self._text = json.dumps(dataclasses.asdict(holder) | {"token": uuid.uuid4().hex})

    def __enter__(self) -> "Lock":
        folder = self._path.parent
        # Silence is measured on the file system's clock, which the hosts share.
        clock = folder / "zarr.json"
        clock.touch()
        refresh(self._path)
        found = self._path.exists()
        if holder := holder_of(folder, now=clock.stat().st_mtime):
            raise UsageError(f"{folder}: in use by process {holder.pid} on {holder.host}; let that command end first")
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
