"""Looking through folders and globs. Links are followed, no folder is entered twice, and what fails is noted."""

import dataclasses
import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

_STORE_MARK = "zarr.json"
_ANY_DEPTH = "**"


@dataclasses.dataclass
class Walk:
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    """Folders and links that could not be looked into, each with the reason."""

    def files_under(self, folder: str) -> Iterator[str]:
        """The files in a folder and below it, without hidden ones or those in models and runs."""
        for _, entries in self._folders_under(folder):
            yield from (entry.path for entry in entries if not self._is_broken(entry) and not entry.is_dir())

    def matches(self, pattern: str) -> Iterator[str]:
        """The files and folders that a glob matches. `**` stands for any number of folders."""
        path = Path(pattern)
        return self._matches(path.anchor, path.parts[bool(path.anchor) :])

    def is_broken_link(self, path: str) -> bool:
        return os.path.islink(path) and not self._exists(path)

    def _matches(self, start: str, parts: Sequence[str]) -> Iterator[str]:
        if not parts:
            yield start
            return
        part, *rest = parts
        if part == _ANY_DEPTH and not rest:
            yield start or os.curdir
        elif part == _ANY_DEPTH:
            for folder, entries in self._folders_under(start or os.curdir):
                for entry in entries:
                    # It may have led to a folder, unless its name says that it was a file.
                    if not os.path.splitext(entry.name)[1]:
                        self._is_broken(entry)
                yield from self._matches(folder, rest)
        elif not glob.has_magic(part):
            path = os.path.join(start, part)
            if self._exists(path) and (not rest or os.path.isdir(path)):
                yield from self._matches(path, rest)
        else:
            for entry in self._entries(start or os.curdir):
                is_hidden = entry.name.startswith(".") and not part.startswith(".")
                is_match = not is_hidden and fnmatch.fnmatch(entry.name, part) and not self._is_broken(entry)
                if is_match and (not rest or entry.is_dir()):
                    yield from self._matches(entry.path, rest)

    def _folders_under(self, top: str) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
        """Each folder, with its visible entries."""
        entered = {os.path.realpath(top)}
        # A link back up would take in the folder's neighbours, which nobody asked for.
        entered |= {str(parent) for parent in Path(os.path.realpath(top)).parents}
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            entries = self._entries(folder)
            if any(entry.name == _STORE_MARK for entry in entries):
                continue
            visible = [entry for entry in entries if not entry.name.startswith(".")]
            yield folder, visible
            for entry in reversed(visible):
                is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
                if is_folder and (real := os.path.realpath(entry.path)) not in entered:
                    entered.add(real)
                    waiting.append(entry.path)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            self.failures[os.path.abspath(folder)] = f"the folder cannot be read ({error.strerror})"
            return []

    def _is_broken(self, entry: os.DirEntry[str]) -> bool:
        return entry.is_symlink() and not self._exists(entry.path)

    def _exists(self, path: str) -> bool:
        try:
            os.stat(path)
        except OSError as error:
            if os.path.islink(path):
                reason = f"its link to {os.readlink(path)} cannot be followed ({error.strerror})"
                self.failures[os.path.abspath(path)] = reason
            elif isinstance(error, PermissionError):
                self.failures[os.path.abspath(os.path.dirname(path))] = f"the folder cannot be read ({error.strerror})"
            return False
        return True
