"""Which files are images and videos, and where a label file's images are today."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from natsort import natsorted

StrPath = str | os.PathLike[str]

_STACKS = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".jp2", ".gif", *_STACKS)
_VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".h264")


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def is_image(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(IMAGE_SUFFIXES)


def is_stack(path: StrPath) -> bool:
    """Whether an image of this name may have several pages."""
    return os.fspath(path).lower().endswith(_STACKS)


def is_video(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(_VIDEOS)


def images_in(folder: Path) -> list[Path]:
    """The images directly in a folder, in natural order, without hidden ones such as macOS's `._` companions."""
    names = sorted(name for name in os.listdir(folder) if is_image(name) and not name.startswith("."))
    return [folder / name for name in natsorted(names)]


def media_under(folder: Path) -> Iterator[Path]:
    """The images and videos in a folder and below it, without hidden ones or those in models and runs."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [] if "zarr.json" in names else [name for name in folders if not name.startswith(".")]
        if "zarr.json" not in names:
            visible = (name for name in names if not name.startswith("."))
            yield from (Path(parent, name) for name in visible if is_image(name) or is_video(name))
