"""Format 1, migrated as it is read. No other module knows of it, and nothing stored is rewritten.

Each function takes what is stored, in any format, and gives it as today's format has it.
"""

import os
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UnreadableError
from chainsdask.core.storable import Fields, flatten
from chainsdask.io.frames import index_of
from chainsdask.io.stamps import stamp_of
from chainsdask.store.format1 import chains, pictorial
from chainsdask.store.keys import key_of
from chainsdask.store.sources import moved_with

Attributes = dict[str, Any]

_CODE = "release 0.1.0"
_BATCH_COLUMNS = {
    "frame_columns": ["member", "number", "width", "height"],
    "key_columns": ["instance", "label"],
    "value_columns": ["x", "y", "width", "height", "score", "tolerance"],
}
_PROBED_SOURCES = 20


def model_header(attributes: Attributes) -> Attributes:
    """Its plan was for reusing features that today's code would not find."""
    return attributes | {"plan": {}} if attributes["format"] == 1 else attributes


def model_arrays(stored: Fields, header: Attributes) -> Fields:
    if header["format"] > 1:
        return stored
    method = chains if header["method"] in ("chains", "star") else pictorial
    fields = _under("detector", method.detector(_within("detector", stored), header)) | {"likeness": None}
    if header["reference"] == "found":
        return fields | _under("finder", chains.finder(_within("finder", stored)))
    return fields | {"finder": None}


def run_header(attributes: Attributes) -> Attributes:
    if attributes["format"] > 1 or not attributes.get("model"):
        return attributes
    return attributes | {"model_path": attributes["model"]["path"]}


def batch(stored: Fields) -> Fields:
    """A tracker's state is left out, since only the code that stored it may go on from it."""
    if "frame_columns" in stored:
        return stored
    return {"origin": "", "state": None, **_BATCH_COLUMNS, **stored}


def frame_index(stored: Fields, path: str) -> Fields:
    """It is made afresh, and must number the frames as the stored one did."""
    if "pixel_aspect" in stored:
        return stored
    index = index_of(path)
    if index.count != stored["count"]:
        raise UnreadableError(
            f"the run counted {stored['count']:,} frames, and it has {index.count:,}; detect again, with a new --out"
        )
    return flatten(index)


def listing(attributes: Attributes, folder: Path) -> Attributes:
    """It did not say where the run was, or how its sources were stamped. Both can often be worked out."""
    if "code" in attributes:
        return attributes
    home = _home([source[0] for source in attributes["sources"]], folder)
    sources = [[*source, *_stamped(source[0], source[1], home, folder)] for source in attributes["sources"]]
    return attributes | {"sources": sources, "code": _CODE, "home": home}


def _home(paths: list[str], folder: Path) -> str:
    """Where the run was, if the way to a missing source is found again from one of the folders above the run."""
    here = Path(os.path.realpath(folder))
    for path in map(Path, paths[:_PROBED_SOURCES]):
        if path.exists():
            return str(here)
        for old_root in reversed(path.parents):
            for new_root in here.parents:
                if (new_root / path.relative_to(old_root)).exists():
                    return str(old_root / here.relative_to(new_root))
    return str(here)


def _stamped(path: str, key: str, home: str, folder: Path) -> tuple[str, str, str]:
    """A source's stamp, checksum and request. Its key was a hash of them, which shows whether a guess is right."""
    stamp = stamp_of(moved_with(path, home, folder))
    for numbers in (None, [0]):
        if key == key_of(path, stamp, numbers, None):
            return stamp, "", key_of(numbers, None)
    return "", "", ""


def _within(prefix: str, fields: Fields) -> Attributes:
    return {key.removeprefix(f"{prefix}."): fields[key] for key in fields if key.startswith(f"{prefix}.")}


def _under(prefix: str, fields: Fields) -> Attributes:
    return {f"{prefix}.{key}": value for key, value in fields.items()}
