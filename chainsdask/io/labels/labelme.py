"""LabelMe's JSON, which has a file for each image: one file, or a folder of them."""

import math
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.documents import Number, converted, json_format, read_json
from chainsdask.io.labels.locating import Locator, names_in
from chainsdask.io.labels.shapes import Shape, labels_from
from chainsdask.io.labels.sizes import box_around, fit_to_images, stated_size

_FORMAT = "LabelMe"
_WITH_AREA = ("rectangle", "polygon", "mask", "rotation", "oriented_rectangle")


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[Number, Number]]
    shape_type: str | None = None
    group_id: int | str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: Number | None = None
    image_height: Number | None = None


def claims(path: Path) -> bool:
    return any(_files(path))


def _files(path: Path) -> Iterator[Path]:
    files = [path / name for name in names_in(path)] if path.is_dir() else [path]
    return (file for file in files if json_format(file) == _FORMAT)


def read(path: Path) -> Labels:
    files = list(_files(path))
    locate = Locator(files[0])
    drawn: dict[Frame, list[Shape]] = {}
    sizes = {}
    for file in files:
        content = converted(read_json(file, _FORMAT), _File, file, _FORMAT)
        frame = Frame(locate.image_of(file, [content.image_path or ""]))
        shapes = [_shape(shape) for shape in content.shapes]
        if drawn.setdefault(frame, shapes) != shapes:
            raise UsageError(f"{file}: {frame} is labelled differently in another file; delete the one that is wrong")
        sizes[frame] = stated_size(content.image_width, content.image_height)
    labels = labels_from(drawn, path)
    labels.notes += locate.notes
    fit_to_images(labels, sizes, path)
    return labels


def _shape(shape: _Shape) -> Shape:
    name = shape.label.strip()
    group = None if shape.group_id is None else str(shape.group_id)
    kind = shape.shape_type or "polygon"  # Early versions had no other kind.
    if kind == "point" and len(shape.points) == 1:
        return Shape(name, point=shape.points[0], group=group)
    if kind == "circle" and len(shape.points) == 2:
        (x, y), on_edge = shape.points
        radius = math.dist((x, y), on_edge)
        return Shape(name, box=(x - radius, y - radius, 2 * radius, 2 * radius), group=group)
    if kind in _WITH_AREA and len(shape.points) > 1:
        return Shape(name, box=box_around(np.array(shape.points)), group=group)
    return Shape(name)
