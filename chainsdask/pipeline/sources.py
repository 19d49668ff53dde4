"""Knowing a run's inputs again, so that results are reused only for the very files that gave them."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from chainsdask.core.errors import UsageError
from chainsdask.core.version import code_digest
from chainsdask.io.stamps import MISSING, content_checksum, is_unchanged, size_in, stamp_of
from chainsdask.pipeline.session import Session
from chainsdask.store.keys import key_of
from chainsdask.store.sources import Source

CHANGED = "it was changed or replaced while it was being read; give the same command again"
_FILES_A_TASK, _BYTES_A_TASK = 2048, 1 << 30


def identified(
    inputs: Mapping[str, Sequence[int] | None],
    boxes_key: Callable[[str], str] | None,
    earlier: Sequence[Source],
    session: Session,
) -> list[Source]:
    """A source for each input. One that is as an `earlier` one was has that one's key, and the others have none."""
    known = {source.path: source for source in earlier}
    stamps = {path: stamp_of(path) for path in inputs}
    unread = [path for path, stamp in stamps.items() if path not in known or known[path].stamp != stamp]
    jobs = [(some,) for some in _in_tasks(unread, stamps)]
    checksums = dict(zip(unread, itertools.chain.from_iterable(session.map("check inputs", _checksums, jobs))))
    sources = []
    for path, numbers in inputs.items():
        before = known.get(path, Source(path))
        checksum = checksums.get(path, before.checksum)
        request = key_of(numbers, boxes_key(path) if boxes_key else None)
        is_same_file = before.stamp == stamps[path] or (checksum != "" and checksum == before.checksum)
        key = before.key if is_same_file and request == before.request else ""
        sources.append(Source(path, key, stamp=stamps[path], checksum=checksum, request=request))
    return sources


def with_new_key(source: Source) -> Source:
    return source._replace(key=key_of(source.path, source.stamp, source.checksum, source.request, code_digest()))


def _in_tasks(paths: Sequence[str], stamps: Mapping[str, str]) -> Iterator[list[str]]:
    some: list[str] = []
    size = 0
    for path in paths:
        if len(some) >= _FILES_A_TASK or size >= _BYTES_A_TASK:
            yield some
            some, size = [], 0
        some.append(path)
        size += size_in(stamps[path])
    if some:
        yield some


def _checksums(paths: Sequence[str]) -> list[str]:
    return [content_checksum(path) for path in paths]


def changed_during_run(source: Source) -> bool:
    return stamp_of(source.path) != source.stamp


def changed_since_run(source: Source) -> bool:
    """Whether another file stands in the source's place. A missing one is found out when it is read."""
    if not source.stamp or stamp_of(source.path) == MISSING:
        return False
    return not is_unchanged(source.path, source.stamp, source.checksum)


def require_unchanged(sources: Sequence[Source], say: Callable[[str], None]) -> None:
    """For a command that puts the run's results together with these sources as they are today."""
    for source in sources:
        if changed_since_run(source):
            raise UsageError(
                f"{source.path}: it has changed since the run, so the results are not of this file; "
                "give the command that made the run again"
            )
    if unknown := [source for source in sources if not source.stamp and os.path.exists(source.path)]:
        say(f"note: the run is too old to tell whether its inputs, such as {unknown[0].path}, have changed since")
