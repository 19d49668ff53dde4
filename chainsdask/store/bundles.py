"""Bundles: the unit of storage for models, features and results.

A bundle is a Zarr v3 group. Each array is one uncompressed chunk, so that the workers of a node can map it and share
its pages. The group's attributes hold the JSON values and each array's checksum: Zarr reads a missing chunk as zeros,
so only a checksum proves that an array is whole. A bundle is written under another name and then renamed.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from chainsdask.core.errors import DamagedError
from chainsdask.core.storable import Fields, Stacked

UNFINISHED = ".unfinished-"
_SMALLEST_MAPPED = 1 << 20
"""Bytes. A smaller array is read: each mapping holds a file open, and there is little to share."""
_CHECKSUM_BLOCK = 1 << 20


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


def make_folder(folder: Path) -> None:
    """Make a folder and those above it, any of which another host may be making too."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    try:
        folder.mkdir()
    except FileExistsError:
        refresh(folder)
        if not folder.is_dir():
            raise


@dataclasses.dataclass(frozen=True)
class _ArrayEntry:
    dtype: str
    shape: tuple[int, ...]
    crc32: int


@dataclasses.dataclass(frozen=True)
class _Manifest:
    """The group's attributes."""

    values: dict[str, Any]
    arrays: dict[str, _ArrayEntry]

    def attributes(self) -> dict[str, Any]:
        arrays = msgspec.to_builtins(self.arrays)
        checksum = zlib.crc32(json.dumps([self.values, arrays], sort_keys=True).encode())
        return {"values": self.values, "arrays": arrays, "crc32": checksum}


class StoredBundle(Mapping[str, Any]):
    """A bundle on disk. It travels to a worker as its path, and reads each value when asked for it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredBundle, (self.path,)

    @cached_property
    def _manifest(self) -> _Manifest:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            with self._open(self.path / "zarr.json") as file:
                attributes = json.load(file)["attributes"]
            manifest = msgspec.convert(attributes, _Manifest)
            if manifest.attributes()["crc32"] == attributes["crc32"]:
                return manifest
        raise DamagedError(f"{self.path}: its zarr.json is missing or damaged")

    @property
    def digest(self) -> str:
        """Equal for bundles of equal content."""
        return uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(self._manifest.attributes(), sort_keys=True)).hex

    def __iter__(self) -> Iterator[str]:
        return iter([*self._manifest.values, *self._manifest.arrays])

    def __len__(self) -> int:
        return len(self._manifest.values) + len(self._manifest.arrays)

    def __contains__(self, key: object) -> bool:
        return key in self._manifest.values or key in self._manifest.arrays

    def __getitem__(self, key: str) -> Any:
        if key in self._manifest.values:
            return self._manifest.values[key]
        entry = self._manifest.arrays[key]
        dtype = np.dtype(entry.dtype)
        chunk = _chunk(self.path / key, len(entry.shape))
        try:
            if dtype.kind not in "biuf":
                raise ValueError(f"{dtype} is not a type of number")
            with self._open(chunk) as file:
                if os.fstat(file.fileno()).st_size < _SMALLEST_MAPPED:
                    return np.fromfile(file, dtype).reshape(entry.shape)
                # Copy-on-write, since numba would compile every kernel again for read-only arrays.
                return np.asarray(np.memmap(file, dtype, "c", shape=entry.shape))
        except (FileNotFoundError, ValueError) as error:
            raise DamagedError(f"{chunk}: missing or damaged ({error})") from None

    def verify(self) -> "StoredBundle":
        """Raise DamagedError unless every array is as it was written."""
        for key, entry in self._manifest.arrays.items():
            chunk = _chunk(self.path / key, len(entry.shape))
            checksum = 0
            try:
                with self._open(chunk) as file:
                    while block := file.read(_CHECKSUM_BLOCK):
                        checksum = zlib.crc32(block, checksum)
            except FileNotFoundError:
                raise DamagedError(f"{chunk}: missing") from None
            if checksum != entry.crc32:
                raise DamagedError(f"{chunk}: damaged (its checksum has changed)")
        return self

    def is_whole(self) -> bool:
        try:
            self.verify()
        except DamagedError:
            return False
        return True

    def _open(self, path: Path) -> BinaryIO:
        """One of the bundle's files, even if this host looked for it before another host wrote or replaced it."""
        try:
            return path.open("rb")
        except OSError:
            refresh(self.path)
            if path.parent != self.path:
                refresh(path)
            return path.open("rb")


def write_bundle(path: Path, bundle: Fields) -> StoredBundle:
    """Store `bundle` at `path`, which must be named for its content: a whole bundle already there is kept."""
    make_folder(path.parent)
    draft = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")
    try:
        _write_group(draft, bundle)
        refresh(path)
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


def _write_group(folder: Path, bundle: Fields) -> None:
    import zarr  # Slow to import, and readers do without it.

    manifest = _Manifest(values={}, arrays={})
    for key, value in bundle.items():
        if isinstance(value, np.ndarray):
            manifest.arrays[key] = _write_array(folder / key, [value])
        elif isinstance(value, Stacked):
            manifest.arrays[key] = _write_array(folder / key, value)
        else:
            # As it will be read, so that the checksum is the same then.
            manifest.values[key] = json.loads(json.dumps(value, default=np.generic.item))
    zarr.create_group(folder, attributes=manifest.attributes())


def _write_array(folder: Path, parts: Iterable[np.ndarray]) -> _ArrayEntry:
    """Store the parts end to end, along their first axis."""
    import zarr

    first = next(iter(parts))
    dtype = first.dtype.newbyteorder("<")
    rows = 0
    checksum = 0
    folder.mkdir(parents=True)
    with _chunk(folder, first.ndim).open("wb") as file:
        for part in parts:
            raw = np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data
            file.write(raw)
            rows += len(part)
            checksum = zlib.crc32(raw, checksum)
    shape = (rows, *first.shape[1:])
    zarr.create_array(
        folder,
        shape=shape,
        chunks=tuple(max(length, 1) for length in shape),
        dtype=dtype,
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return _ArrayEntry(dtype.str, shape, checksum)


def _chunk(folder: Path, dimensions: int) -> Path:
    return folder / ("c" + ".0" * dimensions)
