"""MOTChallenge text: frame, identity, left, top, width, height, and more, with frames and pixels counted from 1.

The frames are the images of img1, beside the file or one folder up, or else those of the only video there. With
neither, a frame's source is empty, and `track` and `evaluate` take it for the one sequence that they were given.
"""

import configparser
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Box, Frame
from chainsdask.io.labels.sequences import add_empty_frames, length_of, only_video_in
from chainsdask.io.labels.sizes import Size, fit_to_images, stated_size
from chainsdask.io.labels.text import LARGEST_NUMBER, read_lines, read_numbers, read_table, read_text, separator_of
from chainsdask.io.paths import images_in

_NAME = "person"


class _Entry(NamedTuple):
    """One line. `number` counts from 0, and `kind`, the class, from 1."""

    line: int
    number: int
    identity: int | None
    box: Box
    is_ignored: bool
    kind: int | None


class _SequenceInfo(NamedTuple):
    length: int = 0
    size: Size | None = None


def claims(path: Path) -> bool:
    return bool(separator_of(path, _is_data))


def _is_data(cells: list[str]) -> bool:
    return _leading_numbers(cells) == 6


def _is_meant_as_data(cells: list[str]) -> bool:
    """A first line with a slip in it is an error, and not a title to pass over."""
    return _leading_numbers(cells) >= 5


def _leading_numbers(cells: list[str]) -> int:
    """How many of the first six cells are numbers."""
    return sum(bool(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell)) for cell in cells[:6])


def read(path: Path) -> Labels:
    rows = read_table(path, _is_meant_as_data)
    entries = [_entry(path, row.line, values) for row, values in zip(rows, read_numbers(path, rows))]
    folder = Path(os.path.abspath(path)).parent
    homes = [folder, folder.parent]
    images = next((images_in(home / "img1") for home in homes if (home / "img1").is_dir()), [])
    stills = [Frame(os.path.realpath(image)) for image in images]
    video = "" if stills else only_video_in(folder)

    def frame_at(number: int) -> Frame:
        return stills[number] if stills else Frame(video, number)

    names = _class_names(folder)
    labels = Labels()
    for entry in entries:
        if stills and entry.number >= len(stills):
            raise UsageError(f"{path}, line {entry.line}: frame {entry.number + 1}, but img1 has {len(stills)} images")
        labels.frames.setdefault(frame_at(entry.number), []).append(_instance(path, entry, names))
    used = {instance.name for instance in labels.instances()}
    labels.classes = [name for name in dict.fromkeys([*names, _NAME]) if name in used]
    if not names and (others := sum(_is_distractor(entry) and not entry.is_ignored for entry in entries)):
        labels.notes.append(
            f"{path}: {others} boxes of classes other than 1 are ignored, as in MOTChallenge. "
            "To use them, name the classes in a labels.txt beside it, one a line"
        )

    info = _sequence_info(homes, labels.notes)
    labelled = {entry.number for entry in entries}
    if len(labelled) > 1:
        length = len(stills) or info.length or length_of(video) or max(labelled) + 1
        add_empty_frames(labels, range(length), frame_at, labelled, path)
    fit_to_images(labels, dict.fromkeys(labels.frames, info.size), path)
    return labels


def _entry(path: Path, line: int, values: list[float]) -> _Entry:
    while values and math.isnan(values[-1]):
        values = values[:-1]
    expected = f"{path}, line {line}: expected frame (from 1), identity, left, top, width, height"
    if len(values) < 6 or math.isnan(sum(values[:6])):
        raise UsageError(expected)
    frame, identity, left, top, width, height, *extras = values
    if frame < 1 or frame % 1 or identity % 1:
        raise UsageError(expected)
    # Ground truth goes on with a flag, a class and a visibility. Other files have a score and a place in the world.
    kind = None
    if len(extras) == 3:
        _flag, class_number, _visibility = extras
        kind = int(class_number) if class_number >= 1 else None
    return _Entry(
        line=line,
        number=int(frame) - 1,
        identity=int(identity) if identity >= 0 else None,
        box=(left - 1, top - 1, width, height),
        is_ignored=extras[:1] == [0],
        kind=kind,
    )


def _is_distractor(entry: _Entry) -> bool:
    """In MOTChallenge, every class but the first is something that a tracker may find or miss without blame."""
    return entry.kind is not None and entry.kind > 1


def _instance(path: Path, entry: _Entry, names: list[str]) -> Instance:
    if not names or entry.kind is None:
        return Instance(_NAME, entry.box, identity=entry.identity, difficult=entry.is_ignored or _is_distractor(entry))
    if entry.kind > len(names):
        raise UsageError(f"{path}, line {entry.line}: class {entry.kind}, but labels.txt names only {len(names)}")
    return Instance(names[entry.kind - 1], entry.box, identity=entry.identity, difficult=entry.is_ignored)


def _class_names(folder: Path) -> list[str]:
    """From the list that CVAT writes. A list of MOTChallenge's own classes changes nothing."""
    listing = folder / "labels.txt"
    names = read_lines(listing) if listing.is_file() and not claims(listing) else []
    return [] if {"pedestrian", "distractor"} <= {name.lower() for name in names} else names


def _sequence_info(homes: list[Path], notes: list[str]) -> _SequenceInfo:
    path = next((home / "seqinfo.ini" for home in homes if (home / "seqinfo.ini").is_file()), None)
    if path is None:
        return _SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_text(path))
        length = parser.getint("Sequence", "seqLength", fallback=0)
        width = parser.getfloat("Sequence", "imWidth", fallback=0)
        height = parser.getfloat("Sequence", "imHeight", fallback=0)
    except (configparser.Error, ValueError, UsageError):
        notes.append(f"{path}: it cannot be read, so the sequence's length and size are not taken from it")
        return _SequenceInfo()
    return _SequenceInfo(length if 0 < length < LARGEST_NUMBER else 0, stated_size(width, height))
