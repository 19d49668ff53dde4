"""Which files are images and videos, and where a label file's images are today."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from natsort import natsorted

from chainsdask.errors import UsageError

StrPath = str | os.PathLike[str]

_STACKS = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".jp2", ".gif", *_STACKS)
_VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".h264")
_IMAGE_FOLDERS = ("images", "JPEGImages")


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


class Locator:
    """Finds the images that one label file names, also after its project has moved or left Windows."""

    def __init__(self, label_file: Path) -> None:
        folder = label_file.absolute().parent
        self._roots = [folder, *folder.parents[:2]]
        # COCO keeps annotations/instances_train2017.json beside train2017/.
        names = [*_IMAGE_FOLDERS, label_file.stem.rpartition("_")[2]]
        self._homes = [folder, *(root / name for root in self._roots[:2] for name in names)]
        self._claimed: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        """The resolved path of `name`. An image that is nowhere keeps the path as written."""
        written = PurePosixPath(name.replace("\\", "/").replace("\0", ""))
        for candidate in (self._roots[0] / name, self._roots[0] / written):
            if os.path.exists(candidate):
                return os.path.realpath(candidate)
        steps = [step for step in written.parts if step != "/"]
        tails = [Path(*steps[start:]) for start in range(max(len(steps) - 8, 0), len(steps))]
        for tail in tails:
            for root in self._homes if tail is tails[-1] else self._roots:
                if os.path.isfile(root / tail):
                    found = os.path.realpath(root / tail)
                    # Two stale paths that end alike are not the same image.
                    if self._claimed.setdefault(found, str(written)) == str(written):
                        return found
        return os.path.realpath(self._roots[0] / written)


def check_not_among(out: Path, inputs: Iterable[StrPath]) -> None:
    if out.is_file() and os.path.realpath(out) in map(os.path.realpath, inputs):
        raise UsageError(f"{out}: this is one of the inputs, and would be lost; choose another --out")


def distinct_names(paths: Iterable[str]) -> dict[str, str]:
    """A file name for each path: its stem, and where that would clash, in any letter case, its folder and a hash."""
    stems = {path: re.sub(r"[^\w.,+() -]", "_", Path(path).stem)[:60].lstrip(".") or "_" for path in paths}
    uses = Counter(stem.casefold() for stem in stems.values())
    for path, stem in stems.items():
        if uses[stem.casefold()] > 1:
            folder = re.sub(r"[^\w-]", "_", Path(path).parent.name)[:20]
            stems[path] = f"{folder}_{stem[:40]}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
    return stems
