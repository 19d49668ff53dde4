"""YOLO text labels, with boxes or poses: a data.yaml (its `train` images are read), or a folder.

Each image's labels are in a .txt of its name, beside it or under `labels` in place of `images`. An image without one
shows no object.
"""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import yaml

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.images import image_size
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.text import Row, read_numbers, read_text
from chainsdask.io.paths import is_image, media_under

_YAML = (".yaml", ".yml")


class _Config(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]
    train: str | list[str] = "."
    path: str | None = None
    kpt_shape: tuple[Annotated[int, msgspec.Meta(ge=0, le=1000)], Literal[2, 3]] = (0, 2)
    kpt_names: dict[int, list[str]] = msgspec.field(default_factory=dict)


def claims(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in _YAML
    return any(_text_of(image).is_file() for image in _images_under(path))


def read(path: Path) -> Labels:
    homes = [path, path / "labels", *path.absolute().parents[:2]] if path.is_dir() else []
    listing = path if path.is_file() else next((h / "data.yaml" for h in homes if (h / "data.yaml").is_file()), None)
    config = _config(listing) if listing else _Config([])
    names = config.names
    if not names and (file := next((h / "classes.txt" for h in homes if (h / "classes.txt").is_file()), None)):
        names = [line.strip() for line in read_text(file).split("\n") if line.strip()]
    classes = {key: str(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    count, depth = config.kpt_shape
    parts = [str(name) for name in next(iter(config.kpt_names.values()), range(count))]
    labels = Labels(parts=parts, classes=list(classes.values()))
    for image in _listed_images(path, config) if path.is_file() else _images_under(path):
        try:
            instances = _instances(image, classes, len(parts), depth) if _text_of(image).is_file() else []
        except UnreadableError as error:
            labels.notes.append(f"{image}: {error}, so it is left out")
        else:
            labels.frames[Frame(os.path.realpath(image))] = instances
    labels.classes = labels.classes or sorted({one.name for group in labels.frames.values() for one in group})
    return labels


def _config(path: Path) -> _Config:
    try:
        return msgspec.convert(yaml.safe_load(read_text(path)), _Config)
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: neither a YOLO data file nor a labelled DeepLabCut project's config: {error}"
        ) from None


def _listed_images(path: Path, config: _Config) -> list[Path]:
    images = []
    for entry in [config.train] if isinstance(config.train, str) else config.train:
        # Exports write ../train/images for a folder that is beside the file.
        places = [path.parent / (config.path or "") / entry, path.parent / entry.removeprefix("../")]
        found = next((place for place in places if os.path.exists(place)), None)
        if found is None:
            raise UsageError(f"{path}: its training images, {entry}, are not found")
        if found.is_dir():
            images += _images_under(found)
        else:
            images += map(Path, map(Locator(found), filter(None, map(str.strip, read_text(found).split("\n")))))
    return images


def _images_under(folder: Path) -> list[Path]:
    beside = _swapped(folder.absolute(), "labels", "images")
    found = (path for path in media_under(beside if beside.is_dir() else folder.absolute()) if is_image(path))
    return sorted(found) or sorted(path for path in media_under(folder.absolute()) if is_image(path))


def _swapped(path: Path, old: str, new: str) -> Path:
    steps = list(path.parts)
    if old in steps:
        steps[len(steps) - 1 - steps[::-1].index(old)] = new
    return Path(*steps)


def _text_of(image: Path) -> Path:
    beside = image.with_suffix(".txt")
    return beside if beside.is_file() else _swapped(beside, "images", "labels")


def _instances(image: Path, classes: dict[int, str], parts: int, depth: int) -> list[Instance]:
    path, size = _text_of(image), np.array(image_size(str(image)))
    rows = [Row(line, text.split()) for line, text in enumerate(read_text(path).split("\n"), 1) if text.strip()]
    instances = []
    for row, numbers in zip(rows, read_numbers(path, rows)):
        values = np.array(numbers)
        if len(values) != 5 + parts * depth or not (np.abs(values[1:5]) <= 2).all() or values[0] % 1 != 0:
            expected = "a class and a box in shares of the image" + (f", then {parts} keypoints" if parts else "")
            raise UsageError(f"{path}, line {row.line}: expected {expected}")
        if classes and values[0] not in classes:
            raise UsageError(f"{path}, line {row.line}: class {values[0]:g} has no name")
        (left, top), (width, height) = (values[1:3] - values[3:5] / 2) * size, values[3:5] * size
        marks = values[5:].reshape(parts, depth)
        seen = (marks[:, 2:] > 0).all(1, keepdims=True) & marks[:, :2].any(1, keepdims=True)
        points = np.where(seen, marks[:, :2] * size, np.nan) if parts else None
        instances.append(Instance(classes.get(int(values[0]), f"{values[0]:g}"), (left, top, width, height), points))
    return instances
