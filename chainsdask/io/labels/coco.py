"""COCO JSON, with boxes or keypoints. An image entry may name a video, and give its 0-based `frame`."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Box, Frame
from chainsdask.io.labels.documents import Number, converted, json_format, read_json
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame, distinct, note_repeat, with_parts
from chainsdask.io.labels.refusals import only_predictions
from chainsdask.io.labels.sizes import box_around, fit_to_images, stated_size
from chainsdask.io.labels.text import LARGEST_NUMBER

_Flag = bool | float | None


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    frame: Annotated[int, msgspec.Meta(ge=0)] = 0
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str
    supercategory: Any = None
    keypoints: list[str | int] | None = None
    skeleton: Any = None

    @property
    def parts(self) -> list[str]:
        return [str(name) for name in self.keypoints or []]


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[float | None] | None = None
    segmentation: Any = None
    keypoints: list[float | None] | None = None
    area: float | None = None
    iscrowd: _Flag = None
    difficult: _Flag = None
    ignore: _Flag = None
    track_id: float | str | None = None
    attributes: Any = None

    @property
    def track(self) -> str | None:
        """CVAT keeps the id among the attributes."""
        track = self.track_id
        if track is None and isinstance(self.attributes, dict):
            track = self.attributes.get("track_id")
        return None if track in (None, "") or str(track) == "nan" else str(track).removesuffix(".0")


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


def claims(path: Path) -> bool:
    return json_format(path) == "COCO"


def identifiers(path: Path) -> tuple[dict[Frame, int | str], dict[str, int | str]]:
    """The file's id for each frame and for each category's name."""
    file = _parsed(path)
    locate = Locator(path)
    images = {Frame(locate(image.file_name), image.frame): image.id for image in file.images}
    return images, {category.name: category.id for category in _categories(file, path).values()}


def keypoint_category(path: Path, parts: Sequence[str]) -> tuple[int | str, list[str]] | None:
    """The id and the keypoints' names of the category that has most of these parts, or None if none has any."""
    file = _parsed(path)
    uses = Counter(str(annotation.category_id) for annotation in file.annotations or [])
    matching = [category for category in _categories(file, path).values() if set(category.parts) & set(parts)]
    if not matching:
        return None
    best = max(matching, key=lambda category: (len(set(category.parts) & set(parts)), uses[str(category.id)]))
    return best.id, best.parts


def read(path: Path) -> Labels:
    file = _parsed(path)
    annotations = file.annotations or []
    categories = _categories(file, path)
    labels = Labels()
    images = _images(file, path, labels)
    places = [f"{path}, annotation {number}" for number in range(len(annotations))]
    category_of = [_category(annotation, categories, place) for annotation, place in zip(annotations, places)]
    posed = {category.id for annotation, category in zip(annotations, category_of) if _has_pose(annotation, category)}
    with_poses = [category for category in categories.values() if category.id in posed]
    labels.parts = distinct(part for category in with_poses for part in category.parts)
    labels.skeleton = [edge for category in with_poses for edge in _edges(category)]
    labels.classes = distinct(category.name for category in [*categories.values(), *category_of])
    identities = _identities(annotations, labels)

    instances: dict[str, list[Instance]] = {key: [] for key in images}
    for annotation, category, place in zip(annotations, category_of, places):
        if str(annotation.image_id) not in instances:
            raise UsageError(f"{place}: no image has the id {annotation.image_id}")
        instance = _instance(annotation, category, identities.get(annotation.track), place)
        instances[str(annotation.image_id)].append(with_parts(instance, category.parts, labels.parts))
    if any(one.keypoints and len(one.keypoints) == 2 * len(kind.parts) for one, kind in zip(annotations, category_of)):
        labels.notes.append(
            f"{path}: keypoints have no visibility flag, so those at (0, 0) or (-1, -1) count as hidden"
        )

    locate = Locator(path)
    sizes = {}
    for key, image in images.items():
        frame = Frame(locate(image.file_name), image.frame)
        add_frame(labels, frame, instances[key], str(path))
        sizes[frame] = stated_size(image.width, image.height)
    labels.notes += locate.notes
    fit_to_images(labels, sizes, path)
    return labels


def _parsed(path: Path) -> _File:
    content = read_json(path, "COCO")
    if isinstance(content, list):
        raise only_predictions(path, "a list of COCO results")
    return converted(content, _File, path, "COCO")


def _images(file: _File, path: Path, labels: Labels) -> dict[str, _Image]:
    images: dict[str, _Image] = {}
    for image in file.images:
        first = images.setdefault(str(image.id), image)
        if (first.file_name, first.frame) != (image.file_name, image.frame):
            raise UsageError(
                f"{path}: two images have the same id, {image.id}: {first.file_name} and {image.file_name}"
            )
        if first is not image:
            note_repeat(labels, f"{path}: the entry for {image.file_name}")
    return images


def _categories(file: _File, path: Path) -> dict[str, _Category]:
    """By id, without the unused heading that Roboflow puts above the real ones."""
    categories: dict[str, _Category] = {}
    for category in file.categories or []:
        first = categories.setdefault(str(category.id), category)
        if (first.name, first.parts) != (category.name, category.parts):
            raise UsageError(f"{path}: two different categories have the id {category.id}")
        if len(set(category.parts)) < len(category.parts):
            raise UsageError(f"{path}: category {category.name!r} has two keypoints of one name")
    if len(categories) > 1:
        (key, heading), *others = categories.items()
        is_used = any(str(annotation.category_id) == key for annotation in file.annotations or [])
        is_above = heading.supercategory == "none" and all(other.supercategory == heading.name for _, other in others)
        if is_above and not is_used:
            del categories[key]
    return categories


def _category(annotation: _Annotation, categories: dict[str, _Category], place: str) -> _Category:
    if not categories:
        return _Category(0, "object")
    if annotation.category_id is None:
        return next(iter(categories.values()))
    if str(annotation.category_id) not in categories:
        raise UsageError(f"{place}: no category has the id {annotation.category_id}")
    return categories[str(annotation.category_id)]


def _edges(category: _Category) -> list[tuple[str, str]]:
    """COCO counts keypoints from 1, but some tools count from 0 or write names. Only drawings need the edges."""
    try:
        edges = msgspec.convert(category.skeleton, list[tuple[int | str, int | str]], strict=False)
    except msgspec.ValidationError:
        return []
    first = 0 if any(0 in edge for edge in edges) else 1
    names: dict[int | str, str] = {part: part for part in category.parts}
    names.update(enumerate(category.parts, first))
    return [(names[start], names[end]) for start, end in edges if start in names and end in names]


def _identities(annotations: Sequence[_Annotation], labels: Labels) -> dict[str | None, int]:
    """Numbers stand as they are, with negative ones for none. Names go to `labels.individuals`."""
    tracks = distinct(track for annotation in annotations if (track := annotation.track) is not None)
    if all(track.removeprefix("-").isdecimal() and len(track) < 19 for track in tracks):
        return {track: int(track) for track in tracks if int(track) >= 0}
    labels.individuals = tracks
    return {track: position for position, track in enumerate(tracks)}


def _has_pose(annotation: _Annotation, category: _Category) -> bool:
    """Some tools give a row of zeros to the objects of a category that has no keypoints."""
    return bool(annotation.keypoints and (category.keypoints or any(annotation.keypoints)))


def _instance(annotation: _Annotation, category: _Category, identity: int | None, place: str) -> Instance:
    return Instance(
        name=category.name,
        box=_box(annotation, place),
        points=_points(annotation, category, place) if _has_pose(annotation, category) else None,
        area=annotation.area if annotation.area is not None and math.isfinite(annotation.area) else None,
        identity=identity,
        crowd=_is_set(annotation.iscrowd),
        difficult=_is_set(annotation.difficult) or _is_set(annotation.ignore),
    )


def _is_set(flag: _Flag) -> bool:
    return flag is not None and flag > 0


def _points(annotation: _Annotation, category: _Category, place: str) -> np.ndarray:
    values = np.array(annotation.keypoints, float)
    count = len(category.parts)
    if len(values) not in (2 * count, 3 * count):
        raise UsageError(
            f"{place}: {len(values)} keypoint values, where the {count} parts of {category.name!r} need 3 each"
        )
    points, flags = np.hsplit(values.reshape(count, -1), [2])
    is_placeholder = (points == 0).all(1) | (points == -1).all(1)
    is_visible = flags.ravel() > 0 if flags.size else ~is_placeholder
    is_visible &= np.isfinite(points).all(1)
    return np.where(is_visible[:, None], points, np.nan)


def _box(annotation: _Annotation, place: str) -> Box | None:
    values = [value for value in annotation.bbox or [] if value is not None and not math.isnan(value)]
    if not values:
        return _box_of_outlines(annotation.segmentation)
    if len(values) != 4 or len(annotation.bbox or []) != 4 or max(map(abs, values)) >= LARGEST_NUMBER:
        raise UsageError(f"{place}: a bbox is 4 numbers, not {(annotation.bbox or [])[:8]}")
    left, top, width, height = values
    return left, top, width, height


def _box_of_outlines(segmentation: Any) -> Box | None:
    try:
        outlines = msgspec.convert(segmentation, list[list[Number]])
    except msgspec.ValidationError:  # There is none, or it is a mask.
        return None
    values = [value for outline in outlines for value in outline]
    return box_around(np.reshape(values, (-1, 2))) if values and len(values) % 2 == 0 else None
