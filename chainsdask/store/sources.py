"""A run's list of its inputs, and where they are after their project has moved."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from chainsdask.io.stamps import MISSING, is_unchanged, size_in, stamp_of


class Source(NamedTuple):
    """An input of a run."""

    path: str
    key: str = ""
    """Names its stored results. Another file, request or code gives another key, so stale results are never found."""
    batches: Sequence[str] = ()
    frames: int = 1
    """How many of its frames the run covers."""
    fault: str = ""
    """What is wrong with it as a whole."""
    still: bool = True
    stamp: str = ""
    """As `io.stamps` gave it when the source was read. Empty if unknown."""
    checksum: str = ""
    request: str = ""
    """A digest of the frames that were asked for, and of the boxes given for them."""

    @property
    def recording(self) -> str:
        """The video, or a still image's folder."""
        return os.path.dirname(self.path) if self.still else self.path

    def caption(self, number: int) -> str:
        name = os.path.basename(self.path)
        return name if self.still else f"{name}, frame {number}"


class Listing(msgspec.Struct, frozen=True):
    sources: list[Source] = []
    finished: bool = False
    code: str = ""
    """The digest of the code that made the results."""
    home: str = ""
    """Where the run was when these paths were true."""
    unfamiliar: dict[str, float] = {}
    """Once it has finished: the recordings in which the model is unsure, with their mean scores."""


def moved_with(path: str, home: str, folder: Path) -> str:
    """Where `path` is if it has moved along with the model or run that was at `home`, and is now in `folder`."""
    return os.path.normpath(os.path.join(os.path.realpath(folder), os.path.relpath(path, home))) if home else path


def relocated(path: str, home: str, folder: Path) -> str:
    """The moved path if a file is there, and else the path as it was."""
    moved = moved_with(path, home, folder)
    return moved if os.path.exists(moved) else path


def relocated_sources(listing: Listing, folder: Path) -> list[Source]:
    """The sources of the run in `folder`, at their present paths."""
    if listing.home in ("", os.path.realpath(folder)):
        return listing.sources
    moved_folders: set[str] = set()
    sources = []
    for source in listing.sources:
        moved, parent = moved_with(source.path, listing.home, folder), os.path.dirname(source.path)
        # One source speaks for its folder, which saves reading a copied project through.
        if parent in moved_folders or _has_moved(source, moved):
            moved_folders.add(parent)
            source = source._replace(path=os.path.realpath(moved))
        sources.append(source)
    return sorted(sources, key=lambda source: source.path)


def _has_moved(source: Source, moved: str) -> bool:
    """A run may also move alone, to beside another file of the same name."""
    stamp = stamp_of(moved)
    if stamp == MISSING:
        return False
    if not source.stamp:
        return not os.path.exists(source.path)
    if os.path.exists(source.path):
        return is_unchanged(moved, source.stamp, source.checksum)
    return size_in(stamp) == size_in(source.stamp)
