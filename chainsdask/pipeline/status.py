"""How far a model or a run has got, as seen from any shell."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.privacy import write_private
from chainsdask.store.bundles import refresh
from chainsdask.store.folders import write_json
from chainsdask.store.lock import holder_of

STATUS = "status.json"
_DASHBOARD_LINK = ".dashboard"
"""A file of its own, since the link holds a token and anyone may read status.json."""

State = Literal["running", "finished", "failed", "interrupted", "stopped"]


@dataclasses.dataclass(frozen=True)
class StageStatus:
    name: str
    unit: str
    total: int
    done: int
    resumed: int
    seconds: float
    rate: float
    seconds_left: float | None
    text: str


@dataclasses.dataclass(frozen=True)
class InputStatus:
    """The frames of one video."""

    source: str
    done: int
    total: int


class Failure(NamedTuple):
    source: str
    frame: int | None
    reason: str


@dataclasses.dataclass(frozen=True)
class Status:
    """What status.json holds. Times are in seconds since 1970."""

    command: str
    state: State
    error: str
    started: float
    updated: float
    stages: list[StageStatus]
    inputs: list[InputStatus]
    failed: int
    failures: list[Failure]
    """The first few."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    """What is holding the work up at this moment."""


def status(run: StrPath) -> dict[str, Any]:
    """The status as JSON values, with the lock's holder and the dashboard's link."""
    folder = Path(run)
    found = read_status(folder)
    fields = json.loads(json.dumps(dataclasses.asdict(found)))  # Lists for tuples, as `--json` prints them.
    fields["dashboard"] = _read_dashboard_link(folder) if found.state == "running" else ""
    if holder := holder_of(folder):
        fields |= {"host": holder.host, "pid": holder.pid}
    return fields


def read_status(folder: Path) -> Status:
    saved = _read_saved(folder)
    if saved.state != "running" or holder_of(folder):
        return saved
    saved = _read_saved(folder)  # It may have finished between the two readings.
    return dataclasses.replace(saved, state="stopped", warnings=[]) if saved.state == "running" else saved


def write_status(folder: Path, current: Status) -> None:
    write_json(folder / STATUS, msgspec.to_builtins(current, enc_hook=lambda number: number.item()))


def write_dashboard_link(folder: Path, link: str) -> None:
    write_private(folder / _DASHBOARD_LINK, link)


def remove_dashboard_link(folder: Path) -> None:
    (folder / _DASHBOARD_LINK).unlink(missing_ok=True)


def _read_saved(folder: Path) -> Status:
    refresh(folder / STATUS)
    try:
        return msgspec.convert(json.loads((folder / STATUS).read_bytes()), Status)
    except (OSError, ValueError, msgspec.ValidationError):
        raise UsageError(f"{folder}: not a run or a model that a command has worked on") from None


def _read_dashboard_link(folder: Path) -> str:
    with contextlib.suppress(OSError):  # There is none yet, or it is someone else's.
        return (folder / _DASHBOARD_LINK).read_text()
    return ""
