"""Where a label file's images are today."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from chainsdask.io.paths import IMAGE_SUFFIXES

_MEDIA_FOLDERS = ("images", "JPEGImages", "videos")
# The most steps of a stale path that are tried. Each costs a few looks at the disk for every missing image.
_LONGEST_ENDING = 8


class Locator:
    """Finds the images that one label file names, also after its project has moved, or has left Windows or macOS."""

    def __init__(self, label_file: Path, subset: str = "") -> None:
        """`subset` is the name, such as train, of a folder that may hold this file's images."""
        self.notes: list[str] = []
        self._label_file = label_file
        self._folder = Path(os.path.abspath(label_file)).parent
        self._roots = [self._folder, *self._folder.parents[:2]]
        # COCO keeps annotations/instances_train2017.json beside train2017, and CVAT beside images/train2017.
        words = label_file.stem.split("_")
        subsets = [subset] if subset else ["_".join(words[start:]) for start in range(len(words))]
        names = [*(f"images/{name}" for name in subsets), *_MEDIA_FOLDERS, *subsets]
        homes = (root / name for root in self._roots[:2] for name in names)
        self._homes = [home for home in homes if os.path.isdir(home)]
        self._claimed: dict[str, PurePosixPath] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, name: str) -> str:
        """The resolved path of `name`. An image that is nowhere keeps the path as written."""
        return os.path.realpath(self.find(name) or self._folder / _as_posix(name))

    def image_of(self, label_file: Path, written: Sequence[str]) -> str:
        """The resolved path of the image that has this label file to itself, and that the file calls `written`.

        An image with the file's own name comes first, since tools leave the names from before a renaming.
        """
        namesakes = [label_file.stem + suffix for suffix in IMAGE_SUFFIXES]
        names = [*filter(None, written), *namesakes]
        names.sort(key=lambda name: _as_posix(name).stem != label_file.stem)
        found = next(filter(None, map(self.find, names)), None)
        return os.path.realpath(found) if found else self(next((name for name in names if name in written), names[0]))

    def find(self, name: str, exists: Callable[[Path], bool] = os.path.isfile) -> Path | None:
        """Where `name` is, with its links not resolved."""
        if os.path.exists(self._folder / name):
            return self._folder / name
        written = _as_posix(name)
        if os.path.exists(self._folder / written):
            return self._folder / written
        steps = [step for step in written.parts if step.strip("/")]
        for root, ending in self._places(steps):
            found = root.joinpath(*ending)
            if not exists(found):
                found = self._in_any_spelling(root, ending)
            # Two stale paths that end alike are not the same image.
            if exists(found) and self._claimed.setdefault(os.path.realpath(found), written) == written:
                if len(ending) < len(steps) and not self.notes:
                    self.notes.append(
                        f"{self._label_file}: its paths are out of date, so {name} is taken to be {found}, and so on"
                    )
                return found
        return None

    def _places(self, steps: Sequence[str]) -> Iterator[tuple[Path, Sequence[str]]]:
        """Ever shorter endings of a path, each with the folders that it may count from."""
        for start in range(max(len(steps) - _LONGEST_ENDING, 0), len(steps)):
            ending = steps[start:]
            # Folders above may hold any number of unrelated files of one bare name.
            roots = self._roots if len(ending) > 1 else [self._folder]
            for root in [*roots, *self._homes]:
                yield root, ending

    def _in_any_spelling(self, root: Path, steps: Sequence[str]) -> Path:
        """Windows and macOS ignore case, and macOS stores an accent apart from its letter."""
        place = root
        for position, step in enumerate(steps):
            alike = self._listing(place).get(_folded(step), [])
            if len(alike) != 1:
                return place.joinpath(*steps[position:])
            place /= alike[0]
        return place

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for name in names_in(folder):
                self._listings[folder].setdefault(_folded(name), []).append(name)
        return self._listings[folder]


def names_in(folder: Path) -> list[str]:
    """Sorted, without hidden ones. Empty for a folder that cannot be listed."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def _as_posix(name: str) -> PurePosixPath:
    """Without the characters that no file's name can have."""
    return PurePosixPath(re.sub("[\0\ud800-\udc7f\udd00-\udfff]", "", name).replace("\\", "/"))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
