"""Names for the files that are written for each source."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from chainsdask.io.paths import is_image, is_stack, is_video

# File systems allow 255 bytes, and this leaves room for endings such as -000123-overlay.jpg.
_MOST_BYTES = 232
_MOT_FRAMES = "img1"


def distinct_names(paths: Iterable[str]) -> dict[str, str]:
    """A name for each file or folder: its own, without a suffix.

    Where two would clash, in any letter case, each gains its folder's name and a hash.
    """
    stems = {path: _stem(Path(path)) for path in paths}
    uses = Counter(stem.casefold() for stem in stems.values())
    names = {}
    for path, stem in stems.items():
        if uses[stem.casefold()] == 1 and len(stem.encode()) <= _MOST_BYTES:
            names[path] = stem
            continue
        folder = re.sub(r"[^\w-]", "_", Path(path).parent.name)[:20]
        ending = "_" + hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
        opening = f"{folder}_{stem}".encode()[: _MOST_BYTES - len(ending)]
        names[path] = opening.decode(errors="ignore") + ending
    return names


def _stem(path: Path) -> str:
    if path.name == _MOT_FRAMES:  # MOTChallenge names a sequence by the folder above its frames.
        name = path.parent.name
    elif is_image(path) or is_video(path) or is_stack(path):
        name = path.stem
    else:
        name = path.name
    return re.sub(r"[^\w.,+() -]", "_", name).lstrip(".") or "_"
