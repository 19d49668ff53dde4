"""Damage to the boxes of an MP4. FFmpeg stops at a broken fragment and says nothing, so it is hidden from FFmpeg."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_HEADER = struct.Struct(">I4s")
_LONG_HEADER = struct.Struct(">I4sQ")
_FRAGMENT_MARK = b"moof\0\0\0\x10mfhd"
_HAS_BASE_OFFSET = 1
# A few stray bytes at the end of a file are too few to have been a fragment.
_SMALLEST_FRAGMENT = 64


class Survey(NamedTuple):
    breaks: list[int]
    """The bytes at which something is lost."""
    patches: tuple[tuple[int, bytes], ...]
    """Headers that make each broken part one `free` box."""
    clean_breaks: Sequence[int] = ()
    """Those that cannot have reached back into the fragment before."""


class _Box(NamedTuple):
    kind: bytes
    start: int
    content: int
    end: int


class _Fragment(NamedTuple):
    start: int
    sequence_number: int
    stands_alone: bool
    """Whether it gives its own time, and its data is where it says, whatever was lost before it."""


def survey_fragments(path: str) -> Survey:
    """Where a fragmented MP4 has lost something. Any other file gives an empty survey."""
    with open(path, "rb") as file:
        if file.read(_HEADER.size)[4:] != b"ftyp":
            return Survey([], ())
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            movie = next((box for box in _boxes(data, 0, len(data)) if box.kind == b"moov"), None)
            if movie is None or b"mvex" not in _children(data, movie):
                return Survey([], ())
            return _survey(data, movie.end)


def _survey(data: mmap.mmap, position: int) -> Survey:
    breaks: list[int] = []
    patches: list[tuple[int, bytes]] = []
    previous: _Fragment | None = None
    skips: list[int] = []  # Where the fragments' sequence numbers skip.
    fragments = 0
    while len(data) - position >= _HEADER.size:
        box = _box_at(data, position, len(data))
        if box and box.kind.isalnum() and box.kind != b"moof":
            position = box.end
            continue
        if box and (fragment := _fragment(data, box)):
            if previous and fragment.sequence_number > previous.sequence_number + 1:
                skips.append(position)
            fragments += 1
            previous = fragment
            position = box.end
            continue
        kind = data[position + 4 : position + 8]
        resumed = _next_fragment(data, previous.start + _HEADER.size if previous else position)
        if resumed == len(data) and kind == b"mdat":  # It is cut short, and the frames before the cut can be read.
            breaks.append(len(data))
            break
        if resumed == len(data) and kind != b"moof" and (kind == b"mfra" or resumed - position < _SMALLEST_FRAGMENT):
            break
        if previous and (resumed < position or kind == b"mdat"):  # Bytes are gone from the last fragment's data.
            position = previous.start
        hidden_bytes = max(resumed - position, _LONG_HEADER.size)
        breaks.append(position)
        patches.append((position, _LONG_HEADER.pack(1, b"free", hidden_bytes)))
        previous = None
        position += hidden_bytes
    if len(skips) == 1 or 2 * len(skips) < fragments:  # Some writers skip numbers all the time.
        breaks += skips
        patches += _hiding_the_unplaced(data, skips)
    return Survey(sorted(breaks), tuple(patches), [position for position in breaks if _is_clean(data, position)])


def _hiding_the_unplaced(data: mmap.mmap, starts: list[int]) -> list[tuple[int, bytes]]:
    """Patches for those fragments after a loss that do not stand alone."""
    spans = [(start, _next_fragment(data, start)) for start in starts]
    return [(start, _LONG_HEADER.pack(1, b"free", end - start)) for start, end in spans if end > start]


def _is_clean(data: mmap.mmap, position: int) -> bool:
    """Whether a box's header is whole, or is where a blank begins."""
    header = data[position : position + _HEADER.size]
    return header[4:] == b"moof" or (header == bytes(_HEADER.size) and data[position - 1] != 0)


def _next_fragment(data: mmap.mmap, position: int) -> int:
    """Where the next fragment that stands alone starts, or else the end of the file."""
    while (position := data.find(_FRAGMENT_MARK, position + 1)) >= 0:
        box = _box_at(data, position - 4, len(data))
        if box and (fragment := _fragment(data, box)) and fragment.stands_alone:
            return box.start
    return len(data)


def _fragment(data: mmap.mmap, box: _Box) -> _Fragment | None:
    """None unless the box is a whole `moof`, followed by its data."""
    children = _children(data, box) if box.kind == b"moof" else {}
    if b"mfhd" not in children or b"traf" not in children or not data[box.end + 4 : box.end + 8].isalnum():
        return None
    track = _children(data, children[b"traf"])
    if b"tfhd" not in track:
        return None
    (sequence_number,) = struct.unpack_from(">4xI", data, children[b"mfhd"].content)
    flags, base_offset = struct.unpack_from(">I4xQ", data, track[b"tfhd"].content)
    is_in_place = not flags & _HAS_BASE_OFFSET or box.start <= base_offset <= box.end + _LONG_HEADER.size
    return _Fragment(box.start, sequence_number, b"tfdt" in track and is_in_place)


def _children(data: mmap.mmap, parent: _Box) -> dict[bytes, _Box]:
    """The boxes in a box, by kind. Empty unless they fill it exactly."""
    boxes = list(_boxes(data, parent.content, parent.end))
    return {box.kind: box for box in boxes} if boxes and boxes[-1].end == parent.end else {}


def _boxes(data: mmap.mmap, position: int, end: int) -> Iterator[_Box]:
    while box := _box_at(data, position, end):
        yield box
        position = box.end


def _box_at(data: mmap.mmap, start: int, end: int) -> _Box | None:
    if start + _HEADER.size > end:
        return None
    size, kind = _HEADER.unpack_from(data, start)
    content = start + _HEADER.size
    if size == 0 and kind == b"mdat":
        size = end - start
    if size == 1 and start + _LONG_HEADER.size <= end:
        *_, size = _LONG_HEADER.unpack_from(data, start)
        content = start + _LONG_HEADER.size
    return _Box(kind, start, content, start + size) if content <= start + size <= end else None
