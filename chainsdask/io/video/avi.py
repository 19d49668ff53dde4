"""Damage to an AVI. FFmpeg passes over broken chunks, says nothing, and stamps the rest too early."""

import os
import re
import struct
from typing import BinaryIO

import numpy as np

from chainsdask.io.video.chunks import first_break

_LIST_HEADER = struct.Struct("<4sI4s")
_CHUNK_HEADER_BYTES = 8
_INDEX_ENTRY = np.dtype([("name", "S4"), ("flags", "<u4"), ("offset", "<u4"), ("size", "<u4")])
_PICTURE_NAME = re.compile(rb"[0-9]{2}d[bc]")
_OTHER_NAME = re.compile(rb"[0-9]{2}[a-z_]{2}|ix[0-9]{2}|LIST|JUN[KQ]|indx")
# A name, a size from 1 byte to 16 MB, and then anything but a start code.
_PICTURE_WITH_NO_START_CODE = re.compile(_PICTURE_NAME.pattern + rb"(?!\0{4}).{3}\0(?!\0{2,3}\x01)", re.DOTALL)
_H264_DELIMITER = b"\0\0\0\1\x09\xf0"
# More than FFmpeg reads as it opens a file.
_OPENING_BYTES = 8 << 20


class _Walk:
    """What has been met along the chain of chunks."""

    def __init__(self) -> None:
        self.picture_starts: list[int] = []
        self.picture_sizes: list[int] = []
        self.indexed_sizes: list[int] | None = None
        self.stated_end = 0
        self._is_in_movie = False

    def chunk_bytes(self, file: BinaryIO) -> int | None:
        start = file.tell()
        name, size, kind = _LIST_HEADER.unpack(file.read(_LIST_HEADER.size).ljust(_LIST_HEADER.size))
        if name == b"RIFF":  # A file of over 1 GB has several, and its first index covers only the first.
            self.indexed_sizes = None
            self.stated_end = start + _CHUNK_HEADER_BYTES + size
            return _LIST_HEADER.size
        if name == b"LIST" and kind in (b"movi", b"rec "):
            self._is_in_movie = True
            return _LIST_HEADER.size
        if name == b"idx1":
            file.seek(start + _CHUNK_HEADER_BYTES)
            self.indexed_sizes = _indexed_sizes(file.read(size))
        elif _PICTURE_NAME.fullmatch(name):
            self.picture_starts.append(start)
            self.picture_sizes.append(size)
        elif self._is_in_movie and not _OTHER_NAME.fullmatch(name):
            return None
        return _CHUNK_HEADER_BYTES + size + size % 2


def _indexed_sizes(index: bytes) -> list[int]:
    entries = np.frombuffer(index, _INDEX_ENTRY, len(index) // _INDEX_ENTRY.itemsize)
    return [size for name, size in entries[["name", "size"]].tolist() if _PICTURE_NAME.fullmatch(name)]


def avi_break(path: str) -> int | None:
    """The first byte at which pictures may be lost, or None. A file that was never finished has a break at its end."""
    walk = _Walk()
    broken_at = first_break(path, 0, walk.chunk_bytes)
    size = os.path.getsize(path)
    if walk.indexed_sizes is None:
        if broken_at is None:
            return None if walk.stated_end == size else size
        return broken_at
    found = len(walk.picture_sizes)
    if len(walk.indexed_sizes) <= found:
        return None
    # Whole chunks are gone. That was no earlier than where the sizes, counted from the end, stop agreeing.
    agreeing = np.cumprod(np.equal(walk.picture_sizes[::-1], walk.indexed_sizes[::-1][:found])).sum()
    return [*walk.picture_starts, size][max(found - agreeing - 1, 0)]


def start_code_patches(path: str) -> tuple[tuple[int, bytes], ...]:
    """FFmpeg will not open an AVI of H.264 whose first chunks lack start codes. These give each an empty unit."""
    with open(path, "rb") as file:
        opening = file.read(_OPENING_BYTES)
    if not opening.startswith(b"RIFF") or not re.search(b"(?i)vids([hx]264|avc1)", opening):
        return ()
    movie = opening.partition(b"idx1")[0]
    chunks = _PICTURE_WITH_NO_START_CODE.finditer(movie, movie.find(b"movi"))
    return tuple((chunk.end(), _H264_DELIMITER) for chunk in chunks)
