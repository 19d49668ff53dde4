"""Which files are images and videos, by their names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from natsort import natsorted

from chainsdask.io.walking import Walk

StrPath = str | os.PathLike[str]

_TIFFS = (".tif", ".tiff", ".btf", ".tf8")
_ANIMATED = (".png", ".apng", ".gif", ".webp")
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".jp2", ".gif"),
    *(*_TIFFS, ".apng", ".jpe", ".jfif"),
)
_VIDEOS = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mj2", ".ismv"),
    *(".mkv", ".webm", ".avi", ".divx", ".flv", ".wmv", ".asf", ".ogv", ".nut", ".mxf", ".ivf", ".rm", ".rmvb"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".tod", ".mpg", ".mpeg", ".mpe", ".vob", ".vro", ".mod"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".h263", ".m1v", ".m2v", ".mjpeg", ".mjpg"),
    *(".dv", ".dif", ".y4m", ".cine", ".dav", ".seq"),
)


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def is_image(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(IMAGE_SUFFIXES)


def is_tiff(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(_TIFFS)


def is_stack(path: StrPath) -> bool:
    """Whether a file of this name, though no video, may be a sequence: a TIFF, an animation or a SLEAP package."""
    return os.fspath(path).lower().endswith((*_TIFFS, *_ANIMATED, ".slp"))


def is_video(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(_VIDEOS)


def is_media(path: StrPath) -> bool:
    return is_image(path) or is_video(path)


def images_in(folder: Path) -> list[Path]:
    """The images directly in a folder, in natural order, without hidden ones such as macOS's `._` companions."""
    names = sorted(name for name in os.listdir(folder) if is_image(name) and not name.startswith("."))
    return [folder / name for name in natsorted(names)]


def media_under(folder: Path) -> Iterator[Path]:
    """The images and videos in a folder and below it, without hidden ones or those in models and runs."""
    return (Path(path) for path in Walk().files_under(os.fspath(folder)) if is_media(path))
