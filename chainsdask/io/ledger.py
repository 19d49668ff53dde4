"""The ledger of a folder: which of its files chainsdask wrote, and what they then held.

It is a hidden file with a line of JSON for each file written. A file with no line, or with other content than its last
line gives, is the user's. So a ledger that is lost or cut short errs on the side of keeping files.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

LEDGER = ".chainsdask-written"


class Entry(msgspec.Struct, frozen=True):
    name: bytes
    size: int
    checksum: str
    is_drawing: bool = False
    """Whether it is a picture or a video of results, which must not be taken for a recording."""


def checksum_of(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def entry_for(path: Path, is_drawing: bool = False) -> Entry:
    return Entry(os.fsencode(path.name), path.stat().st_size, checksum_of(path), is_drawing)


def read_ledger(folder: Path) -> dict[str, list[Entry]]:
    """The entries under each file name, oldest first."""
    entries: dict[str, list[Entry]] = {}
    with contextlib.suppress(OSError), (folder / LEDGER).open("rb") as file:
        for line in file:
            with contextlib.suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(line, type=Entry)
                entries.setdefault(os.fsdecode(entry.name), []).append(entry)
    return entries


def add_to_ledger(folder: Path, entries: Iterable[Entry]) -> None:
    with (folder / LEDGER).open("ab") as file:
        # The line break comes first, to end a line that a full disk cut short.
        file.write(b"".join(b"\n" + msgspec.json.encode(entry) for entry in entries))


def drawings_in(folder: Path) -> set[str]:
    """The names of the pictures and videos of results that chainsdask wrote there, and that are still those."""
    names = set()
    for name, entries in read_ledger(folder).items():
        sizes = {entry.size for entry in entries if entry.is_drawing}
        with contextlib.suppress(OSError):
            if sizes and (folder / name).stat().st_size in sizes:
                names.add(name)
    return names
