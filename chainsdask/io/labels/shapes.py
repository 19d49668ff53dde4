"""Instances from the loose shapes that people draw in general labelling tools: LabelMe, Label Studio and CVAT."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Box, Frame
from chainsdask.io.labels.merging import distinct
from chainsdask.io.labels.sizes import box_around

_ANIMAL = "animal"


@dataclasses.dataclass(frozen=True)
class Shape:
    """A point or a box, in pixels. With neither, it is a kind of shape that is not read, such as a line."""

    name: str
    point: tuple[float, float] | None = None
    box: Box | None = None
    group: str | None = None
    """Shapes of one group, in one frame, are of one object."""
    identity: int | None = None
    owner: str = ""
    """For a point, the class of its object, where the tool says."""


def turned_box(box: Box, degrees: float, pivot: tuple[float, float]) -> Box:
    """The upright box around one that is turned clockwise about `pivot`."""
    if not degrees:
        return box
    left, top, width, height = box
    corners = np.array([[left, top], [left + width, top], [left, top + height], [left + width, top + height]])
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    return box_around((corners - pivot) @ [[cosine, sine], [-sine, cosine]] + pivot)


def labels_from(drawn: Mapping[Frame, Sequence[Shape]], path: Path, declared: Sequence[str] = ()) -> Labels:
    """`declared` names come first among the parts and the classes, in their order, if they are used."""
    shapes = [shape for in_frame in drawn.values() for shape in in_frame]
    labels = Labels(parts=_in_order(distinct(shape.name for shape in shapes if shape.point), declared))
    for frame, in_frame in drawn.items():
        if labels.parts:
            instances = _poses(list(dict.fromkeys(in_frame)), labels.parts, f"{path}: {frame}")
        else:
            instances = [Instance(shape.name, shape.box, identity=shape.identity) for shape in in_frame if shape.box]
        if in_frame and not instances:
            labels.unlabelled.append(frame)
        else:
            labels.frames[frame] = instances
    labels.classes = _in_order(distinct(instance.name for instance in labels.instances()), declared)
    if unread := [shape.name for shape in shapes if not shape.point and not shape.box]:
        labels.notes.append(
            f"{path}: {len(unread)} shapes, such as {unread[0]!r}, are not points or boxes, and are left out"
        )
    return labels


def _in_order(names: Sequence[str], declared: Sequence[str]) -> list[str]:
    return distinct([*(name for name in declared if name in names), *names])


def _poses(shapes: Sequence[Shape], parts: Sequence[str], place: str) -> list[Instance]:
    groups: dict[str | None, list[Shape]] = {}
    for shape in shapes:
        if shape.point or shape.box:
            groups.setdefault(shape.group, []).append(shape)
    loose = groups.pop(None, [])
    objects = [*groups.values(), *_grouped_by_place(loose, len(parts))]
    return [_pose(members, parts, place) for members in objects]


def _grouped_by_place(shapes: Sequence[Shape], parts: int) -> list[list[Shape]]:
    """Shapes that nobody grouped: by the box that each point is in, or else all the points as one object."""
    points = [shape for shape in shapes if shape.point]
    boxes = [shape for shape in shapes if shape.box]
    holders = [[box for box in boxes if _holds(box, point)] for point in points]
    used = {box.name for held_by in holders for box in held_by}
    if all(len(held_by) == 1 for held_by in holders) and len(used) <= 1:
        return [[box, *(point for point, held_by in zip(points, holders) if held_by == [box])] for box in boxes]
    if parts == 1:  # One mark on each of many animals.
        return [[shape] for shape in shapes]
    # A tail or a paw is often a little outside its animal's box.
    if len(boxes) == 1 and sum(map(len, holders)) > len(points) / 2:
        return [[*boxes, *points]]
    return [points, *([box] for box in boxes)]


def _holds(box: Shape, point: Shape) -> bool:
    assert box.box and point.point
    left, top, width, height = box.box
    x, y = point.point
    return left <= x <= left + width and top <= y <= top + height


def _pose(members: Sequence[Shape], parts: Sequence[str], place: str) -> Instance:
    for name, count in Counter(shape.name for shape in members if shape.point).most_common(1):
        if count > 1:
            raise UsageError(
                f"{place} has {count} points called {name!r}, and nothing says which animal each is of. "
                "Put each animal's points in a group of their own, or inside a box of their own"
            )
    named = {shape.name: shape.point for shape in members if shape.point}
    points = np.array([named.get(part, (np.nan, np.nan)) for part in parts], float) if named else None
    boxed = next((shape for shape in members if shape.box), None)
    name = boxed.name if boxed else next((shape.owner for shape in members if shape.owner), _ANIMAL)
    identity = next((shape.identity for shape in members if shape.identity is not None), None)
    return Instance(name, boxed.box if boxed else None, points, identity=identity)
