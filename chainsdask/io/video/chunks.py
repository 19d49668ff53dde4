"""Breaks in containers that FFmpeg reads past without a word. Each is a chain of chunks that give their lengths.

The functions give the byte at which the chain first breaks, or None if it is whole.
"""

import os
import struct
from collections.abc import Callable, Sequence
from typing import BinaryIO

_MXF_KEY_PREFIX = b"\x06\x0e\x2b\x34"
_MXF_HEADER = struct.Struct(">4s12xB8s")
_MXF_SHORTEST_HEADER_BYTES = 17
_MXF_LONG_LENGTH = 0x80
_OGG_HEADER = struct.Struct("<4sxB8xII4xB")
_OGG_IS_LAST_PAGE = 4
_FLV_FIRST_TAG_AT = 13
_FLV_LARGEST_SETTINGS_BYTES = 256
_FLV_VIDEO = 9
_FLV_TAG_KINDS = (8, _FLV_VIDEO, 18)
_FLV_TAG_OVERHEAD = 15


def mxf_break(path: str) -> int | None:
    def length(file: BinaryIO) -> int | None:
        prefix, short, long = _MXF_HEADER.unpack(file.read(_MXF_HEADER.size).ljust(_MXF_HEADER.size))
        if prefix != _MXF_KEY_PREFIX:
            return None
        digits = max(short - _MXF_LONG_LENGTH, 0)
        return _MXF_SHORTEST_HEADER_BYTES + digits + (int.from_bytes(long[:digits]) if digits else short)

    return first_break(path, 0, length)


def ogg_break(path: str) -> int | None:
    next_pages: dict[int, int] = {}

    def length(file: BinaryIO) -> int | None:
        mark, flags, stream, page, segments = _OGG_HEADER.unpack(file.read(_OGG_HEADER.size).ljust(_OGG_HEADER.size))
        if mark != b"OggS" or next_pages.pop(stream, page) != page:
            return None
        if not flags & _OGG_IS_LAST_PAGE:
            next_pages[stream] = page + 1
        return _OGG_HEADER.size + segments + sum(file.read(segments))

    return first_break(path, 0, length)


def flv_break(path: str, packet_starts: Sequence[int]) -> int | None:
    """A video tag that is large, and of which FFmpeg made no packet, is a break too."""
    known = set(packet_starts)

    def length(file: BinaryIO) -> int | None:
        start = file.tell()
        kind, *digits = file.read(4).ljust(4)
        size = int.from_bytes(digits)
        is_picture = kind == _FLV_VIDEO and size > _FLV_LARGEST_SETTINGS_BYTES and start > packet_starts[0]
        if kind not in _FLV_TAG_KINDS or (is_picture and start not in known):
            return None
        return _FLV_TAG_OVERHEAD + size

    return first_break(path, _FLV_FIRST_TAG_AT, length)


def first_break(path: str, position: int, length: Callable[[BinaryIO], int | None]) -> int | None:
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
