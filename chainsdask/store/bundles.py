"""Bundles: the unit of storage for models, features and results.

A bundle is a Zarr v3 group. Each array is one uncompressed chunk, so that the workers of a node can map it and share
its pages. The group's attributes hold the JSON values and each array's checksum: Zarr reads a missing chunk as zeros,
so only a checksum proves that an array is whole. A bundle is written under another name and then renamed.
"""

import contextlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chainsdask.core.errors import DamagedError
from chainsdask.core.storable import Fields, Stacked

UNFINISHED = ".unfinished-"
_SMALLEST_MAPPED = 1 << 20


def refresh(path: Path) -> None:
    """Make this host see what other hosts have made at `path`, or directly inside it.

    NFS remembers for up to a minute that a name was not found. Listing the name's folder makes it ask the server again.
    """
    path = path.absolute()
    if not path.parent.exists():
        refresh(path.parent)
    for folder in (path.parent, path):
        # One entry is enough, and costs the same in a folder of any size.
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            next(entries, None)


class StoredBundle(Mapping[str, Any]):
    """A bundle on disk. It travels to a worker as its path, and reads each value when asked for it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredBundle, (self.path,)

    @cached_property
    def _mark(self) -> dict[str, Any]:
        try:
            mark = json.loads((self.path / "zarr.json").read_bytes())["attributes"]
            if mark["crc32"] == _checksum([mark["values"], mark["arrays"]]):
                return mark
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise DamagedError(f"{self.path}: its zarr.json is missing or damaged")

    @property
    def digest(self) -> str:
        """Equal for bundles of equal content."""
        return uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(self._mark, sort_keys=True)).hex

    def __iter__(self) -> Iterator[str]:
        return iter([*self._mark["values"], *self._mark["arrays"]])

    def __len__(self) -> int:
        return len(self._mark["values"]) + len(self._mark["arrays"])

    def __contains__(self, key: object) -> bool:
        return key in self._mark["values"] or key in self._mark["arrays"]

    def __getitem__(self, key: str) -> Any:
        if key in self._mark["values"]:
            return self._mark["values"][key]
        entry = self._mark["arrays"][key]
        dtype, shape = np.dtype(entry["dtype"]), tuple(entry["shape"])
        chunk = _chunk(self.path / key, len(shape))
        try:
            if dtype.kind not in "biuf":
                raise ValueError(f"{dtype} is not a type of number")
            if chunk.stat().st_size < _SMALLEST_MAPPED:
                return np.fromfile(chunk, dtype).reshape(shape)
            # Copy-on-write, since numba would compile every kernel again for read-only arrays.
            return np.asarray(np.memmap(chunk, dtype, "c", shape=shape))
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(f"{chunk}: missing or damaged ({error})") from None

    def verify(self) -> "StoredBundle":
        """Raise DamagedError unless every array is as it was written."""
        for key, entry in self._mark["arrays"].items():
            chunk, checksum = _chunk(self.path / key, len(entry["shape"])), 0
            try:
                with chunk.open("rb") as file:
                    while block := file.read(_SMALLEST_MAPPED):
                        checksum = zlib.crc32(block, checksum)
            except FileNotFoundError:
                raise DamagedError(f"{chunk}: missing") from None
            if checksum != entry["crc32"]:
                raise DamagedError(f"{chunk}: damaged (its checksum has changed)")
        return self

    def is_whole(self) -> bool:
        try:
            self.verify()
        except DamagedError:
            return False
        return True


def write_bundle(path: Path, bundle: Fields) -> StoredBundle:
    """Store `bundle` at `path`, which must be named for its content: a whole bundle already there is kept."""
    import zarr  # Slow to import, and readers do without it.

    draft = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")
    try:
        values, arrays = {}, {}
        for key, value in bundle.items():
            if isinstance(value, np.ndarray | Stacked):
                arrays[key] = _write_array(draft / key, [value] if isinstance(value, np.ndarray) else value)
            else:
                values[key] = json.loads(json.dumps(value, default=np.generic.item))
        zarr.create_group(draft, attributes={"values": values, "arrays": arrays, "crc32": _checksum([values, arrays])})
        if path.exists() and not StoredBundle(path).is_whole():
            shutil.rmtree(path, ignore_errors=True)
        try:
            draft.rename(path)
        except OSError:
            # A task can run twice at once, when its first worker is only presumed dead.
            if not StoredBundle(path).is_whole():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return StoredBundle(path)


def _write_array(folder: Path, pieces: list[np.ndarray] | Stacked) -> dict[str, Any]:
    import zarr

    first = next(iter(pieces))
    dtype, rows, checksum = first.dtype.newbyteorder("<"), 0, 0
    folder.mkdir(parents=True)
    with _chunk(folder, first.ndim).open("wb") as file:
        for piece in pieces:
            raw = np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data
            file.write(raw)
            rows, checksum = rows + len(piece), zlib.crc32(raw, checksum)
    shape = (rows, *first.shape[1:])
    zarr.create_array(
        folder,
        shape=shape,
        chunks=tuple(max(length, 1) for length in shape),
        dtype=dtype,
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return {"dtype": dtype.str, "shape": list(shape), "crc32": checksum}


def _chunk(folder: Path, dimensions: int) -> Path:
    return folder / ("c" + ".0" * dimensions)


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())
