"""The arena file, as the page draws it: one recording's arena at a time, with the others left as they are."""

import dataclasses
from pathlib import Path
from typing import Any

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io.arenas import Arena, arena_for, arenas_from, arenas_text, as_table, read_arenas
from chainsdask.io.labelling.saving import backup_of, locked, replace_files, version_of
from chainsdask.io.labels.text import read_text
from chainsdask.web.reviewing.recordings import Recording


class ArenaView(msgspec.Struct, frozen=True):
    file: str
    table: dict[str, Any]
    """The recording's arena under the file's keys, or a new one for every recording that has none."""
    own_sources: str
    """What `sources` is in an arena for this recording alone."""
    version: str


def arena_view(file: Path, recording: Recording) -> ArenaView:
    version = str(version_of(file))
    arena = arena_for(_arenas_in(file), recording.sources[0].path) or Arena("*")
    return ArenaView(str(file), as_table(arena), recording.name if recording.video else f"{recording.name}*", version)


def save_arena(file: Path, recording: Recording, table: dict[str, Any], version: str) -> ArenaView:
    """With other `sources` than the recording's arena has, `table` becomes a new arena in front of that one."""
    (arena,) = arenas_from({"arena": [table]})
    file.parent.mkdir(parents=True, exist_ok=True)
    with locked(file.parent):
        read_at = version_of(file)
        if str(read_at) != version:
            raise UsageError(
                f"{file}: it was changed in another tab or program. It is shown afresh, so draw that again"
            )
        arenas = _arenas_in(file)
        # Its comments would be lost.
        files = backup_of(file) if arenas and read_text(file) != arenas_text(arenas) else {}
        old = arena_for(arenas, recording.sources[0].path)
        if old is None:
            arenas.append(arena)
        elif old.sources == arena.sources:
            arenas[arenas.index(old)] = arena
        else:
            arenas.insert(arenas.index(old), dataclasses.replace(arena, name=None))
        replace_files(files | {file: arenas_text(arenas).encode()}, {file: read_at})
    return arena_view(file, recording)


def _arenas_in(file: Path) -> list[Arena]:
    return read_arenas(file) if file.exists() else []
