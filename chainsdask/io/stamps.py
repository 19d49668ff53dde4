"""Telling whether a source is still the one that was read: at a glance by its stamp, and surely by its checksum."""

import hashlib
import os
import stat
from pathlib import Path

from chainsdask.io.ledger import checksum_of
from chainsdask.io.paths import images_in

MISSING = "missing"


def stamp_of(path: str) -> str:
    """A file's size and time of change. For a folder of frames: their total size, and a digest of their stamps."""
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns}"
        stamps = {image.name: stamp_of(str(image)) for image in images_in(Path(path))}
    except OSError:
        return MISSING
    return f"{sum(map(size_in, stamps.values()))} {_digest(stamps)}"


def size_in(stamp: str) -> int:
    size = stamp.partition(" ")[0]
    return int(size) if size.isdecimal() else 0


def content_checksum(path: str) -> str:
    """Of all of a file, or of a folder's frames. Empty if it cannot be read, which decoding then reports."""
    try:
        if os.path.isdir(path):
            return _digest({image.name: content_checksum(str(image)) for image in images_in(Path(path))})
        return checksum_of(path) if os.path.isfile(path) else ""
    except OSError:
        return ""


def is_unchanged(path: str, stamp: str, checksum: str) -> bool:
    """Copying changes a stamp, so a file of the same size is then read through."""
    current = stamp_of(path)
    if current == stamp:
        return True
    return bool(checksum) and size_in(current) == size_in(stamp) and content_checksum(path) == checksum


def _digest(entries: dict[str, str]) -> str:
    return hashlib.sha256(ascii(entries).encode()).hexdigest()[:32]
