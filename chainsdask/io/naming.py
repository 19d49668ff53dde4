"""Names for output files."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.paths import (
    StrPath,
)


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
