"""COCO JSON, with boxes or keypoints. An image entry may name a video, and give its 0-based `frame`."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame, with_parts
from chainsdask.io.labels.text import read_text


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    frame: Annotated[int, msgspec.Meta(ge=0)] = 0


class _Category(msgspec.Struct):
    id: int | str
    name: str
    keypoints: list[str] | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[float] | None = None
    keypoints: list[float | None] | None = None
    area: float | None = None
    iscrowd: bool | None = False
    difficult: bool | None = False
    ignore: bool | None = False
    track_id: int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


def claims(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".json"


def identifiers(path: Path) -> tuple[dict[Frame, int | str], dict[str, int | str]]:
    """The file's id for each frame and for each category's name."""
    file, locate = _parsed(path), Locator(path)
    images = {Frame(locate(image.file_name), image.frame): image.id for image in file.images}
    return images, {category.name: category.id for category in file.categories or []}


def _parsed(path: Path) -> _File:
    try:
        return msgspec.json.decode(read_text(path), type=_File, strict=False)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: not COCO JSON: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: not COCO JSON: it is nested too deeply") from None


def read(path: Path) -> Labels:
    file = _parsed(path)
    categories = {str(category.id): category for category in file.categories or []}
    for category in categories.values():
        if len(set(category.keypoints or [])) < len(category.keypoints or []):
            raise UsageError(f"{path}: category {category.name!r} has two keypoints of one name")
    parts = list(dict.fromkeys(part for category in categories.values() for part in category.keypoints or []))
    instances: dict[str, list[Instance]] = {str(image.id): [] for image in file.images}
    if len(instances) < len(file.images):
        raise UsageError(f"{path}: two images have the same id")
    for number, note in enumerate(file.annotations or []):
        place = f"{path}, annotation {number}"
        if str(note.image_id) not in instances:
            raise UsageError(f"{place}: no image has the id {note.image_id}")
        if categories and note.category_id is not None and str(note.category_id) not in categories:
            raise UsageError(f"{place}: no category has the id {note.category_id}")
        category = categories.get(str(note.category_id)) or next(iter(categories.values()), _Category(0, "object"))
        instances[str(note.image_id)].append(
            with_parts(_instance(note, category, place), category.keypoints or [], parts)
        )
    found = [one for group in instances.values() for one in group]
    labels = Labels(
        parts=parts if any(one.points is not None for one in found) else [],
        classes=list(
            dict.fromkeys([*(category.name for category in categories.values()), *(one.name for one in found)])
        ),
    )
    locate = Locator(path)
    for image in file.images:
        add_frame(labels, Frame(locate(image.file_name), image.frame), instances[str(image.id)], str(path))
    return labels


def _instance(note: _Annotation, category: _Category, place: str) -> Instance:
    points, box = None, None
    if note.keypoints:
        names = category.keypoints or []
        if len(note.keypoints) != 3 * len(names):
            raise UsageError(f"{place}: {len(note.keypoints)} keypoint values, where {len(names)} parts need 3 each")
        triples = np.array(note.keypoints, float).reshape(-1, 3)
        points = np.where((triples[:, 2:] > 0) & np.isfinite(triples).all(1, keepdims=True), triples[:, :2], np.nan)
    if note.bbox:
        if len(note.bbox) != 4 or not np.isfinite(note.bbox).all():
            raise UsageError(f"{place}: a bbox is 4 numbers, not {note.bbox[:8]}")
        box = (note.bbox[0], note.bbox[1], note.bbox[2], note.bbox[3])
    difficult = bool(note.difficult or note.ignore)
    return Instance(category.name, box, points, note.area, note.track_id, bool(note.iscrowd), difficult)
