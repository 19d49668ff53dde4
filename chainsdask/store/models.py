"""A model on disk.

MODEL/zarr.json       what the model is, what was chosen, and how it validated
MODEL/arrays-<id>/    a bundle: all that it detects with
MODEL/features/       bundles that training again can reuse; nothing else needs them
MODEL/work/           bundles of unfinished training, from which it resumes
"""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UsageError
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import read_header, sweep, write_header

FEATURES, WORK = "features", "work"


def read_model(folder: Path) -> tuple[dict[str, Any], StoredBundle]:
    header = read_header(folder, "model")
    if "arrays" not in header:
        raise UsageError(f"{folder}: its training has not finished; give the same train command again to resume it")
    return header, StoredBundle(folder / Path(header["arrays"]).name).verify()


def publish(
    folder: Path, arrays: StoredBundle, header: dict[str, Any], kept: Collection[Path], check: Callable[[], None]
) -> None:
    """Make `arrays` the model's. An earlier model stays whole until the header is replaced, in one step."""
    check()
    name = f"arrays-{arrays.digest[:16]}"
    if not StoredBundle(folder / name).is_whole():
        shutil.rmtree(folder / name, ignore_errors=True)
        arrays.path.rename(folder / name)
    write_header(folder, "model", header | {"arrays": name})
    for stale in {folder / WORK, *folder.glob("arrays-*"), *folder.glob(f"{FEATURES}/*/")} - {folder / name, *kept}:
        shutil.rmtree(stale, ignore_errors=True)
    sweep(folder)
