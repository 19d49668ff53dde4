"""Breaks in containers that FFmpeg reads past without a word. Each is a chain of chunks that give their lengths.

The functions give the byte at which the chain first breaks, or None if it is whole.
"""

import os
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

_AVI_HEADER = struct.Struct("<4sI4s")
_AVI_CHUNK_HEADER_BYTES = 8
_AVI_INDEX_ENTRY = np.dtype([("name", "S4"), ("flags", "<u4"), ("offset", "<u4"), ("size", "<u4")])
_AVI_PICTURE_NAME = re.compile(rb"[0-9]{2}d[bc]")
_AVI_OTHER_NAME = re.compile(rb"[0-9]{2}[a-z_]{2}|ix[0-9]{2}|LIST|JUN[KQ]|indx")
_AVI_OPENING_BYTES = 8 << 20
_H264_DELIMITER = b"\0\0\0\1\x09\xf0"
_MXF_KEY_PREFIX = b"\x06\x0e\x2b\x34"
_MXF_HEADER = struct.Struct(">4s12xB8s")
_MXF_LONG_LENGTH = 0x80
_OGG_HEADER = struct.Struct("<4sxB8xII4xB")
_OGG_IS_LAST_PAGE = 4
_FLV_HEADER_BYTES = 13
_FLV_TAG_KINDS = (8, 9, 18)
_FLV_TAG_OVERHEAD = 15
_TS_SYNC_BYTE = 0x47
TS_PACKET_BYTES = (188, 192, 204)
# A packet's size, and where its mark is. Those of camcorders open with 4 bytes of time.
_TS_LAYOUTS = ((188, 0), (192, 0), (192, 4), (204, 0))
_TS_MOST_CHECKED_BYTES = 8 << 20


def avi_break(path: str) -> int | None:
    """A file that has no index ends in a break."""
    starts: list[int] = []
    sizes: list[int] = []
    index: np.ndarray | None = None
    is_past_index = False

    def length(file: BinaryIO) -> int | None:
        nonlocal index, is_past_index
        start = file.tell()
        name, size, kind = _AVI_HEADER.unpack(file.read(_AVI_HEADER.size).ljust(_AVI_HEADER.size))
        if name == b"RIFF" or (name == b"LIST" and kind in (b"movi", b"rec ")):
            is_past_index = is_past_index and name == b"LIST"  # A file of over 1 GB goes on in further parts.
            return _AVI_HEADER.size
        if name == b"idx1":
            is_past_index = True
            file.seek(start + _AVI_CHUNK_HEADER_BYTES)
            entries = file.read(size)
            index = np.frombuffer(entries, _AVI_INDEX_ENTRY, len(entries) // _AVI_INDEX_ENTRY.itemsize)
        elif _AVI_PICTURE_NAME.fullmatch(name):
            starts.append(start)
            sizes.append(size)
        elif not _AVI_OTHER_NAME.fullmatch(name):
            return None
        return _AVI_CHUNK_HEADER_BYTES + size + size % 2

    broken_at = _first_break(path, 0, length)
    if index is None or not is_past_index:
        return os.path.getsize(path) if broken_at is None else broken_at
    listed = [size for name, size in index[["name", "size"]].tolist() if _AVI_PICTURE_NAME.fullmatch(name)]
    if len(listed) <= len(sizes):
        return None
    # Whole chunks are gone. That was no earlier than where the sizes, counted from the end, stop agreeing.
    agreeing = np.cumprod(np.equal(sizes[::-1], listed[::-1][: len(sizes)])).sum()
    return [*starts, os.path.getsize(path)][max(len(sizes) - agreeing - 1, 0)]


def avi_start_patches(path: str) -> tuple[tuple[int, bytes], ...]:
    """FFmpeg will not open an AVI of H.264 whose first chunks lack start codes. These give each an empty unit."""
    with open(path, "rb") as file:
        opening = file.read(_AVI_OPENING_BYTES)
    if not opening.startswith(b"RIFF") or not re.search(b"(?i)vids([hx]264|avc1)", opening):
        return ()
    chunks = re.compile(_AVI_PICTURE_NAME.pattern + b"(?!\\0{4}).{3}\\0(?!\\0{2,3}\\x01)", re.DOTALL)
    movie = opening.partition(b"idx1")[0]
    return tuple((chunk.end(), _H264_DELIMITER) for chunk in chunks.finditer(movie, opening.find(b"movi")))


def mxf_break(path: str) -> int | None:
    def length(file: BinaryIO) -> int | None:
        prefix, short, long = _MXF_HEADER.unpack(file.read(_MXF_HEADER.size).ljust(_MXF_HEADER.size))
        if prefix != _MXF_KEY_PREFIX:
            return None
        digits = max(short - _MXF_LONG_LENGTH, 0)
        return 17 + digits + (int.from_bytes(long[:digits]) if digits else short)

    return _first_break(path, 0, length)


def ogg_break(path: str) -> int | None:
    next_pages: dict[int, int] = {}

    def length(file: BinaryIO) -> int | None:
        mark, flags, stream, page, segments = _OGG_HEADER.unpack(file.read(_OGG_HEADER.size).ljust(_OGG_HEADER.size))
        if mark != b"OggS" or next_pages.pop(stream, page) != page:
            return None
        if not flags & _OGG_IS_LAST_PAGE:
            next_pages[stream] = page + 1
        return _OGG_HEADER.size + segments + sum(file.read(segments))

    return _first_break(path, 0, length)


def flv_break(path: str) -> int | None:
    def length(file: BinaryIO) -> int | None:
        header = file.read(4)
        return _FLV_TAG_OVERHEAD + int.from_bytes(header[1:]) if header[0] in _FLV_TAG_KINDS else None

    return _first_break(path, _FLV_HEADER_BYTES, length)


def _first_break(path: str, position: int, length: Callable[[BinaryIO], int | None]) -> int | None:
    """`length` reads a chunk's header, and gives None if it is no chunk's."""
    size = os.path.getsize(path)
    with open(path, "rb", buffering=0) as file:
        while position < size:
            file.seek(position)
            chunk_bytes = length(file)
            if not chunk_bytes or position + chunk_bytes > size:
                return position
            position += chunk_bytes
    return None


def is_transport_stream_whole(path: str, packet_start: int, first: int, end: int) -> bool:
    """Whether the bytes from `first` to `end` are whole packets, in step with one that starts at `packet_start`."""
    data = np.fromfile(path, np.uint8, min(max(end - first, 0), _TS_MOST_CHECKED_BYTES), offset=first)
    for size, offset in _TS_LAYOUTS:
        marks = data[(packet_start + offset - first) % size :: size]
        if (marks == _TS_SYNC_BYTE).all() and (len(marks) or len(data) < TS_PACKET_BYTES[0]):
            return True
    return False


def transport_stream_starts(path: str, first: int, end: int) -> int:
    """How many frames start in these bytes, in the stream of the packet at `first`. 0 if they are not whole packets."""
    data = np.fromfile(path, np.uint8, min(max(end - first, 0), _TS_MOST_CHECKED_BYTES), offset=max(first, 0))
    for size, offset in _TS_LAYOUTS:
        headers = data.reshape(-1, size)[:, offset : offset + 3] if len(data) % size == 0 else data[:0]
        if len(headers) and (headers[:, 0] == _TS_SYNC_BYTE).all():
            # The three bytes hold the mark, the flag that a frame starts, and the stream's number.
            return int((headers == headers[0]).all(axis=1).sum())
    return 0
