"""Replacing a project's files so that a crash, a full disk or another program costs no label."""

import contextlib
import csv
import datetime
import fcntl
import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from chainsdask.core.errors import ChainsdaskError

_DRAFT = ".chainsdask-saving-"

Version = tuple[int, int, int] | None


class ChangedMeanwhileError(ChainsdaskError):
    """Another program wrote a file between our reading it and our replacing it."""


def version_of(path: Path) -> Version:
    """It changes whenever the file is written or replaced. None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other servers on this folder. Where the file system has no locks, `replace_files` notices."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            for draft in folder.glob(f"{_DRAFT}*"):  # With the lock held, these are a killed server's.
                draft.unlink()
        yield
    finally:
        os.close(descriptor)


def replace_files(contents: Mapping[Path, bytes], read_at: Mapping[Path, Version]) -> None:
    """Put each file in place, in order, once all are whole on the disk and if all are still as they were `read_at`."""
    # A file that is a link stays one.
    targets = {Path(os.path.realpath(path)): content for path, content in contents.items()}
    drafts = {path: path.with_name(f"{_DRAFT}{uuid.uuid4().hex}") for path in targets}
    try:
        for path, content in targets.items():
            _write_through(drafts[path], content)
            with contextlib.suppress(OSError):  # It may be new, or on a file system with no permissions.
                drafts[path].chmod(path.stat().st_mode)
        for path, version in read_at.items():
            if version_of(path) != version:
                raise ChangedMeanwhileError(f"{path}: another program is writing it")
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for folder in {path.parent for path in targets}:
        _sync_folder(folder)


def backup_of(path: Path) -> dict[Path, bytes]:
    """A copy to save before the file is replaced, under a name that no reader takes for labels."""
    moment = datetime.datetime.now().strftime("%Y%m%d-%H%M%S-%f")
    return {path.with_name(f"backup-{moment}-{path.name}"): path.read_bytes()}


def csv_text(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def number_cell(number: float | None) -> str:
    """Text that reads back as the very same number."""
    return "" if number is None or number != number else repr(float(number))


def plain_number_cell(cell: str, number: float) -> str:
    """The cell as it is, unless a reader of plain CSV would not take it for that number."""
    with contextlib.suppress(ValueError):
        if float(cell) == number:
            return cell
    return number_cell(number)


def _write_through(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """Make the renames outlast a power cut, where the file system can."""
    descriptor = os.open(folder, os.O_RDONLY)
    with contextlib.suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)
