"""The one rule for every file that a command writes for the user.

A command may replace only what chainsdask wrote and nobody has edited since. With `overwrite` it may also replace a
file that the user named outright, but never an input or a label file. Files are written as drafts, and take their
places together once all are whole.
"""

import contextlib
import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import UsageError
from chainsdask.io import ledger
from chainsdask.io.drafts import draft_folder
from chainsdask.io.labels import is_label_file
from chainsdask.io.paths import StrPath


class _Draft(NamedTuple):
    path: Path
    is_drawing: bool


class Outputs:
    """Use it in a `with` block, at whose successful end the drafts take their places.

    `named` is the path that the user gave. Files that are the user's from the start, such as frames to label, are not
    `remembered`, and so no later command replaces them.
    """

    def __init__(
        self,
        named: StrPath | None = None,
        overwrite: bool = False,
        inputs: Iterable[StrPath] = (),
        remembered: bool = True,
    ) -> None:
        self._cleaning = contextlib.ExitStack()
        self._named = None if named is None else Path(named).absolute()
        self._overwrite = overwrite
        self._given_inputs = inputs
        self._remembered = remembered
        self._drafts: dict[Path, _Draft] = {}
        self._draft_folder = functools.cache(lambda folder: self._cleaning.enter_context(draft_folder(folder)))
        self._ledger = functools.cache(ledger.read_ledger)

    @functools.cached_property
    def _inputs(self) -> set[str]:
        return {os.path.realpath(path) for path in self._given_inputs}

    def check(self, path: Path) -> None:
        """Raise unless the absolute `path` may be written."""
        if not os.path.lexists(path):
            blocker = next(parent for parent in path.parents if os.path.lexists(parent))
            if not blocker.is_dir():
                raise UsageError(f"{blocker}: this is a file, and --out needs a folder there")
            return
        if not path.is_file():
            raise UsageError(f"{path}: this is not a plain file, so it is left alone; choose another --out")
        if os.path.realpath(path) in self._inputs or path.name == "zarr.json":
            raise UsageError(f"{path}: this is one of the inputs, and would be lost; choose another --out")
        if self.is_ours(path):
            return
        if path.name in self._ledger(path.parent):
            cause = "it has been changed since chainsdask wrote it"
        else:
            cause = "chainsdask has no record of writing it"
        if is_label_file(path):
            raise UsageError(f"{path}: {cause}, and it holds labels, so it is never replaced; choose another --out")
        if path != self._named:
            raise UsageError(f"{path}: {cause}, so it is left alone; move it away, or choose another --out")
        if not self._overwrite:
            raise UsageError(f"{path}: {cause}, so it is left alone; choose another --out, or add --overwrite")

    def is_ours(self, path: Path) -> bool:
        """Whether the file holds just what chainsdask once wrote there."""
        size = path.stat().st_size
        checksums = {entry.checksum for entry in self._ledger(path.parent).get(path.name, []) if entry.size == size}
        return bool(checksums) and ledger.checksum_of(path) in checksums

    def draft(self, path: Path, is_drawing: bool = False) -> Path:
        """Where to write the content of `path`. Workers may write there too."""
        self.check(path)
        self._drafts[path] = _Draft(self._draft_folder(path.parent) / path.name, is_drawing)
        return self._drafts[path].path

    def scratch(self, folder: Path) -> Path:
        """A folder for working files, which goes when the drafts do."""
        return self._draft_folder(folder)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleaning:
            if kind is None:
                self._publish()

    def _publish(self) -> None:
        entries: dict[Path, list[ledger.Entry]] = {}
        for path, draft in self._drafts.items():
            self.check(path)  # Someone may have saved a file there in the meantime.
            if self._remembered:
                entries.setdefault(path.parent, []).append(ledger.entry_for(draft.path, draft.is_drawing))
        for folder, some in entries.items():
            ledger.add_to_ledger(folder, some)
        for path, draft in self._drafts.items():
            draft.path.replace(path)
