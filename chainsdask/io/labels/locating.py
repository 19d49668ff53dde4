"""Where a label file's images are today."""

import os
from pathlib import Path, PurePosixPath

_IMAGE_FOLDERS = ("images", "JPEGImages")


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
