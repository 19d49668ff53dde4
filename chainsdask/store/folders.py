"""The outer folder of a model or a run: a Zarr group that says what it is, and that this package made it."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from chainsdask.core.errors import DamagedError, UsageError
from chainsdask.core.version import __version__
from chainsdask.store.bundles import UNFINISHED

FORMAT = 2
_Header = TypeVar("_Header")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, default=_plain), encoding="utf-8")


def _plain(value: Any) -> Any:
    """What JSON can hold of a header, or of one of NumPy's numbers."""
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value.item()


def write_group(folder: Path, attributes: dict[str, Any] | None = None) -> None:
    write_json(folder / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}})


def write_header(folder: Path, kind: str, attributes: dict[str, Any]) -> None:
    write_group(folder, attributes | {"chainsdask": kind, "format": FORMAT, "written_by": __version__})


def read_header(folder: Path, kind: str) -> dict[str, Any]:
    """The attributes of a "model" or a "run"."""
    try:
        header = json.loads((folder / "zarr.json").read_bytes())["attributes"]
        found = header["chainsdask"]
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
        cause = f"not a chainsdask {kind}" if folder.exists() else f"no such {kind}"
        raise UsageError(f"{folder}: {cause}") from None
    except ValueError:
        raise DamagedError(f"{folder / 'zarr.json'}: damaged") from None
    if found != kind:
        raise UsageError(f"{folder}: this is a {found}, not a {kind}")
    if header["format"] > FORMAT:
        raise UsageError(f"{folder}: written in format {header['format']} by a later chainsdask; upgrade to open it")
    return header


def typed(attributes: dict[str, Any], kind: type[_Header], folder: Path) -> _Header:
    try:
        return msgspec.convert(attributes, kind)
    except msgspec.ValidationError as error:
        raise DamagedError(f"{folder}: its zarr.json is damaged or unfinished ({error})") from None


def check_claim(folder: Path, kind: str) -> bool:
    """Whether `folder` is yet to be made a model or a run. Raises if it is anything else than absent, empty or one."""
    if folder.is_file():
        raise UsageError(f"{folder}: this is a file, and --out needs a folder")
    if not folder.exists() or all(entry.name.startswith(UNFINISHED) for entry in folder.iterdir()):
        return True
    try:
        read_header(folder, kind)
    except UsageError as error:
        raise UsageError(f"{error}, so it is left alone; choose another --out") from None
    return False


def sweep(folder: Path) -> None:
    """Remove what killed writers left directly inside `folder`."""
    for draft in folder.glob(f"{UNFINISHED}*"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)
