"""YOLO text labels, with boxes, outlines or poses: a data.yaml (its `train` images are read), or a folder.

Each image's labels are in a .txt of its name, beside it or under `labels` in place of `images`. An image without one
shows no object.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.merging import add_frame
from chainsdask.io.labels.refusals import only_predictions
from chainsdask.io.labels.sizes import Size, box_around, image_header
from chainsdask.io.labels.text import Row, read_numbers, read_text
from chainsdask.io.labels.yolo.dataset import (
    DataFile,
    data_file_of,
    images_under,
    listed_classes,
    read_data_file,
    text_file_of,
    training_images,
)

_BOX_VALUES = 4
# A box may overhang its image, but a value past this is in pixels, and not a share of the image.
_LARGEST_SHARE = 2


class _Line(NamedTuple):
    """A class's number, and the `values` after it."""

    place: str
    kind: float
    values: np.ndarray


def claims(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in (".yaml", ".yml")
    return any(map(text_file_of, images_under(path)))


def read(path: Path) -> Labels:
    data_file = path if path.is_file() else data_file_of(path)
    data = read_data_file(data_file) if data_file else DataFile()
    classes = data.classes or listed_classes(path.parent if path.is_file() else path)
    labels = Labels(parts=data.parts, pairs=_pairs(data, data_file))
    images = training_images(path, data, labels.notes) if path.is_file() else images_under(path)
    lines_of = {image: _lines(file) for image in images if (file := text_file_of(image))}
    counts = {len(line.values) for lines in lines_of.values() for line in lines}
    _check_counts(path, counts, data, is_described=data_file is not None)

    unreadable = []
    for image in images:
        lines = lines_of.get(image, [])
        try:
            instances = _instances(lines, image_header(str(image)).upright, classes, data) if lines else []
        except UnreadableError as error:
            unreadable.append(f"{image}: {error}, so it is left out")
        else:
            add_frame(labels, Frame(os.path.realpath(image)), instances, str(path))
    labels.classes = list(classes.values()) or sorted({instance.name for instance in labels.instances()})
    if not labels.parts and max(counts, default=0) > _BOX_VALUES:
        labels.notes.append(f"{path}: each outline is read as the box around it")
    labels.notes += unreadable
    return labels


def _pairs(data: DataFile, data_file: Path | None) -> list[tuple[str, str]]:
    parts = data.parts
    order = data.flip_idx or []
    if not parts or not order:
        return []
    is_reordering = sorted(order) == list(range(len(parts)))
    if not is_reordering or any(order[partner] != part for part, partner in enumerate(order)):
        raise UsageError(
            f"{data_file}: flip_idx must give each of the {len(parts)} keypoints, from 0, the one that it swaps with "
            f"in a mirror, or itself; found {order}"
        )
    return [(parts[part], parts[partner]) for part, partner in enumerate(order) if part < partner]


def _lines(path: Path) -> list[_Line]:
    rows = [Row(line, text.split()) for line, text in enumerate(read_text(path).split("\n"), 1) if text.strip()]
    numbers = read_numbers(path, rows)
    return [_Line(f"{path}, line {row.line}", kind, np.array(values)) for row, (kind, *values) in zip(rows, numbers)]


def _check_counts(path: Path, counts: set[int], data: DataFile, is_described: bool) -> None:
    """`counts` are the numbers of values that lines have after their class."""
    _, depth = data.kpt_shape
    if counts == {_BOX_VALUES + len(data.parts) * depth + 1}:
        raise only_predictions(path, "every line ends in a confidence")
    if not is_described and len(counts) == 1 and min(counts) > _BOX_VALUES:
        raise UsageError(
            f"{path}: every line has {min(counts) + 1} numbers, which could be keypoints or an outline. "
            "Give its data.yaml, with kpt_shape if they are keypoints"
        )


def _instances(lines: Iterable[_Line], size: Size, classes: dict[int, str], data: DataFile) -> list[Instance]:
    count = len(data.parts)
    _, depth = data.kpt_shape
    instances = []
    for line in lines:
        is_outline = not count and len(line.values) > _BOX_VALUES and len(line.values) % 2 == 0
        shares = line.values if is_outline else line.values[:_BOX_VALUES]
        has_right_length = is_outline or len(line.values) == _BOX_VALUES + count * depth
        if not has_right_length or not (np.abs(shares) <= _LARGEST_SHARE).all() or line.kind % 1 != 0:
            rest = f", then {count} keypoints" if count else ", or an outline"
            raise UsageError(f"{line.place}: expected a class and a box in shares of the image{rest}")
        if classes and line.kind not in classes:
            raise UsageError(f"{line.place}: class {line.kind:g} has no name")
        name = classes.get(int(line.kind), f"{line.kind:g}")
        if is_outline:
            instances.append(Instance(name, box_around(shares.reshape(-1, 2) * size)))
            continue
        centre, extent = shares.reshape(2, 2)
        left, top = ((centre - extent / 2) * size).tolist()
        width, height = (extent * size).tolist()
        points = _points(line.values[_BOX_VALUES:].reshape(count, depth), size) if count else None
        instances.append(Instance(name, (left, top, width, height), points))
    return instances


def _points(keypoints: np.ndarray, size: Size) -> np.ndarray:
    """(parts, 2) pixels, from (parts, 2) shares with or without a column of visibility. (0, 0) marks a hidden one."""
    shares, flags = np.hsplit(keypoints, [2])
    is_visible = (flags > 0).all(1) & shares.any(1) & (shares >= 0).any(1) & np.isfinite(shares).all(1)
    return np.where(is_visible[:, None], shares * size, np.nan)
