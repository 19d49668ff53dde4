"""Label Studio's regions as shapes. Their places are in percent of the picture."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Box
from chainsdask.io.labels.label_studio.tasks import Result, Value
from chainsdask.io.labels.shapes import Shape, turned_box
from chainsdask.io.labels.sizes import Size, box_around, read_header

_MASKS_AND_LINES = ("brush", "bitmask", "vector")


def actual_size(source: str, path: Path) -> Size:
    header = read_header(source)
    if header is None:
        raise UsageError(f"{path}: its labels are in percent of {source}, which cannot be found or read")
    return header.upright


def regions_in(results: Sequence[Result]) -> Iterator[tuple[Result, str]]:
    """Each drawn region, with its label, which may be in a second result with the same id."""
    names = {result.id: result.value.name for result in results if result.id and result.value.name}
    seen = set()
    for result in results:
        has_place = result.value.x is not None or result.value.points or result.value.sequence
        is_drawn = has_place or result.type.startswith(_MASKS_AND_LINES)
        if is_drawn and (result.id is None or result.id not in seen):
            seen.add(result.id)
            yield result, result.value.name or names.get(result.id or "", "object")


def image_shapes(results: Sequence[Result], size: Size) -> list[Shape]:
    regions = list(regions_in(results))
    boxes = {region.id for region, _ in regions if _box(region.value, size)}
    # People tie a point to its animal's box by nesting it in the list of regions, or by drawing a relation.
    links: list[tuple[str | None, str | None]] = [(result.id, result.parent) for result in results if result.parent]
    for relation in (result for result in results if result.from_id and result.to_id):
        ends = (relation.from_id, relation.to_id)
        if (relation.from_id in boxes) != (relation.to_id in boxes):
            links.append(ends if relation.to_id in boxes else ends[::-1])
    groups = {parent: parent for _, parent in links} | dict(links)
    shapes = []
    for region, name in regions:
        value = region.value
        box = _box(value, size)
        point = None
        if box is None and value.x is not None and value.y is not None:
            point = (value.x * size.width / 100, value.y * size.height / 100)
        shapes.append(Shape(name, point, box, groups.get(region.id) if region.id else None))
    return shapes


def _box(value: Value, size: Size) -> Box | None:
    scale = np.array(size) / 100
    if value.points:
        return box_around(np.array(value.points) * scale)
    if value.x is None or value.y is None:
        return None
    if value.radius_x is not None and value.radius_y is not None:
        centre = np.array([value.x, value.y]) * scale
        radii = np.array([value.radius_x, value.radius_y]) * scale
        return turned_box(box_around(np.array([centre - radii, centre + radii])), value.rotation, tuple(centre))
    if value.width is None or value.height is None:
        return None
    return rectangle_box(np.array([value.x, value.y, value.width, value.height, value.rotation]), size)


def rectangle_box(values: np.ndarray, size: Size) -> Box:
    """From x, y, width and height in percent, and a rotation in degrees about the top-left corner."""
    left, top, width, height, degrees = (values * [*size, *size, 100] / 100).tolist()
    return turned_box((left, top, width, height), degrees, (left, top))
