"""Where a YOLO data set keeps its images, their text files, and the names of its classes and keypoints."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.locating import Locator, names_in
from chainsdask.io.labels.text import read_lines, read_text
from chainsdask.io.paths import is_image, media_under

_DATA_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_CLASS_LISTS = ("classes.txt", "_darknet.labels")


class DataFile(msgspec.Struct):
    """What Ultralytics' data.yaml says."""

    names: list[str | int] | dict[int, str | int] | None = None
    nc: int | None = None
    train: str | list[str] = "."
    path: str | None = None
    kpt_shape: tuple[Annotated[int, msgspec.Meta(ge=0, le=1000)], Literal[2, 3]] = (0, 2)
    kpt_names: dict[int | str, list[str | int]] | list[str | int] | None = None
    flip_idx: list[int] | None = None

    @property
    def classes(self) -> dict[int, str]:
        numbered = self.names.items() if isinstance(self.names, dict) else enumerate(self.names or [])
        return {number: str(name) for number, name in numbered}

    @property
    def parts(self) -> list[str]:
        names = next(iter(self.kpt_names.values()), []) if isinstance(self.kpt_names, dict) else self.kpt_names
        count, _ = self.kpt_shape
        return [str(name) for name in names or range(count)]


def read_data_file(path: Path) -> DataFile:
    try:
        data = msgspec.convert(yaml.safe_load(read_text(path)), DataFile)
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"{path}: neither a YOLO data file nor a DeepLabCut project's config: {cause}") from None
    if data.names is None and data.nc is None:
        raise UsageError(f"{path}: neither a YOLO data file, which has names, nor a DeepLabCut project's config")
    if len(set(data.parts)) < len(data.parts):
        raise UsageError(f"{path}: two keypoints have one name")
    return data


def data_file_of(folder: Path) -> Path | None:
    files = (home / name for home in _homes(folder) for name in _DATA_FILES)
    return next(filter(Path.is_file, files), None)


def listed_classes(folder: Path) -> dict[int, str]:
    """From a list of one name a line, as Darknet, CVAT, labelImg and Label Studio write."""
    for home in _homes(folder):
        for name in names_in(home):
            if name in _CLASS_LISTS or name.endswith(".names"):
                return dict(enumerate(read_lines(home / name)))
    return {}


def _homes(folder: Path) -> list[Path]:
    return [folder, folder / "labels", *Path(os.path.abspath(folder)).parents[:2]]


def training_images(path: Path, data: DataFile, notes: list[str]) -> list[Path]:
    """With their links not resolved, since a linked image's labels are where the link is."""
    images = []
    for entry in [data.train] if isinstance(data.train, str) else data.train:
        found = _find_entry(path, data.path or "", entry, notes)
        if found.is_dir():
            images += images_under(found)
        else:
            locate = Locator(found)
            images += [locate.find(name) or Path(locate(name)) for name in read_lines(found)]
            notes += locate.notes
    return images


def _find_entry(path: Path, root: str, entry: str, notes: list[str]) -> Path:
    """The folder or the list of images that an entry of `train` names."""
    entry = entry.replace("\\", "/")
    written = os.path.join(root.replace("\\", "/"), entry)
    if os.path.exists(path.parent / written):
        return path.parent / written
    # Exports write ../train/images for a folder that is beside the file.
    beside = path.parent / entry.removeprefix("../")
    if os.path.exists(beside):
        return beside
    locate = Locator(path)
    found = locate.find(written, os.path.exists)
    if found is None:
        raise UsageError(f"{path}: its training images, {entry}, are not found")
    notes += locate.notes
    return found


def images_under(folder: Path) -> list[Path]:
    """For a folder of labels, the images that they are of."""
    folder = Path(os.path.abspath(folder))
    for place in dict.fromkeys([_swapped(folder, "labels", "images"), folder]):
        if place.is_dir() and (images := sorted(filter(is_image, media_under(place)))):
            return images
    return []


def text_file_of(image: Path) -> Path | None:
    """Beside the image or under labels in place of images. Only if neither is there are links resolved."""
    return _text_file_at(image) or _text_file_at(Path(os.path.realpath(image)))


def _text_file_at(image: Path) -> Path | None:
    beside = image.parent / f"{image.stem}.txt"
    places = [beside, _swapped(beside, "images", "labels"), _swapped(beside, "JPEGImages", "labels")]
    return next(filter(os.path.isfile, places), None)


def _swapped(path: Path, old: str, new: str) -> Path:
    """With the last step that is called `old` renamed."""
    steps = list(path.parts)
    if old in steps:
        steps[len(steps) - 1 - steps[::-1].index(old)] = new
    return Path(*steps)
