"""A model on disk.

MODEL/zarr.json       what the model is, what was chosen, and how it validated
MODEL/arrays-<id>/    a bundle: all that it detects with
MODEL/features/       bundles that training again can reuse; nothing else needs them
MODEL/work/           bundles of unfinished training, from which it resumes
"""

import dataclasses
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.core.storable import Packed, Record, restore
from chainsdask.store import format1
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import read_header, sweep, typed, write_header
from chainsdask.store.headers import ModelHeader

FEATURES, WORK = "features", "work"


@dataclasses.dataclass(frozen=True, eq=False)
class ModelArrays(Record):
    detector: Packed
    finder: Packed | None
    """What finds the references of a model that needs none given."""
    likeness: Packed | None
    """The usual pose, and how the labelled individuals look. None in a model of format 1."""


class StoredModel(NamedTuple):
    header: ModelHeader
    arrays: ModelArrays
    digest: str
    """Equal for models that detect alike."""


def trained_header(folder: Path) -> ModelHeader | None:
    """None if no training into the folder has finished."""
    attributes = read_header(folder, "model")
    return typed(format1.model_header(attributes), ModelHeader, folder) if "arrays" in attributes else None


def read_model(folder: Path) -> StoredModel:
    """All its arrays are read or mapped at once, so it stays usable if the folder is then trained into again."""
    attributes = read_header(folder, "model")
    if "arrays" not in attributes:
        raise UsageError(f"{folder}: its training has not finished; give the same train command again to resume it")
    header = typed(format1.model_header(attributes), ModelHeader, folder)
    bundle = StoredBundle(folder / Path(header.arrays).name).verify()
    arrays = restore(ModelArrays, format1.model_arrays(bundle, attributes))
    if arrays.likeness:
        arrays = dataclasses.replace(arrays, likeness=Packed(dict(arrays.likeness.fields)))
    return StoredModel(header, arrays, bundle.digest)


def publish(folder: Path, arrays: StoredBundle, header: ModelHeader, features: Collection[Path] | None) -> None:
    """Make `arrays` the model's. An earlier model stays whole until the header is replaced, in one step.

    Stored `features` other than these are removed. With None, all stay.
    """
    name = f"arrays-{arrays.digest[:16]}"
    if not StoredBundle(folder / name).is_whole():
        shutil.rmtree(folder / name, ignore_errors=True)
        arrays.path.rename(folder / name)
    header = msgspec.structs.replace(header, arrays=name, home=os.path.realpath(folder))
    write_header(folder, "model", msgspec.structs.asdict(header))
    stale = {folder / WORK, *folder.glob("arrays-*")} - {folder / name}
    if features is not None:
        stale |= set(folder.glob(f"{FEATURES}/*/")) - set(features)
    for path in stale:
        shutil.rmtree(path, ignore_errors=True)
    sweep(folder)
