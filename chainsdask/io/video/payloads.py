"""Damage that shows in a packet's bytes, and that a decoder may take for a picture."""

import re
from collections.abc import Iterator

# Encoders escape every third zero in a row. A longer run than this would miss less padding, and more damage.
BLANK = bytes(16)
_START_CODE = b"\0\0\1"
_LENGTH_BYTES = 4
_JPEG_SCAN_MARK = b"\xff\xda"
# The types of NAL unit that hold a picture's slices. H.264 has the type in a unit's low five bits, and HEVC in six
# bits above the lowest.
_H264_SLICES = (1, 5)
_HEVC_SLICES = range(32)


def is_visibly_damaged(data: bytes, codec: str) -> bool:
    if codec == "mjpeg":  # Given no scan, FFmpeg hands back whichever earlier frame last used the memory.
        return _JPEG_SCAN_MARK not in data
    # A bad sector reads as zeros. Those at the end of a slice may be padding.
    if codec not in ("h264", "hevc") or BLANK not in data:
        return False
    return any(_is_slice(unit, codec) and BLANK in unit.rstrip(b"\0") for unit in _units(data))


def _units(data: bytes) -> Iterator[bytes]:
    if re.match(b"\0\0\0\1|\0\0\1", data) and not _starts_with_length(data):
        yield from data.split(_START_CODE)
        return
    position = 0
    while position < len(data):
        length = int.from_bytes(data[position : position + _LENGTH_BYTES])
        position += _LENGTH_BYTES + length
        yield data[position - length : position]


def _starts_with_length(data: bytes) -> bool:
    """Lengths from 256 to 511 look like start codes. True lengths lead, one by one, to the packet's end."""
    position = 0
    while position < len(data):
        position += _LENGTH_BYTES + int.from_bytes(data[position : position + _LENGTH_BYTES])
    return position == len(data)


def _is_slice(unit: bytes, codec: str) -> bool:
    if not unit:
        return False
    if codec == "h264":
        return (unit[0] & 0x1F) in _H264_SLICES
    return (unit[0] >> 1) in _HEVC_SLICES
