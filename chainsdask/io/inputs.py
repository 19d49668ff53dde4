"""What a user may name as input, as a list of sources."""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.labels import mot, plain, read_labels, voc
from chainsdask.io.labels.text import read_text
from chainsdask.io.ledger import drawings_in
from chainsdask.io.paths import StrPath, is_media, media_under
from chainsdask.io.walking import Walk

_LISTS = (".txt", ".lst", ".list")
_LABELS = (".json", ".csv", ".tsv", ".xml", ".yaml", ".yml", ".slp", ".h5", ".hdf5")
_CLUTTER = ("thumbs.db", "desktop.ini")
# Release 0.1.0 kept no ledger, so its pictures are known only by their names.
_OVERLAY_ENDING = "-overlay.jpg"
_MOST_NAMES = 3
_MOST_KINDS = 6


@dataclasses.dataclass(frozen=True)
class Inputs:
    sources: dict[str, list[int] | None]
    """Each source's resolved path, in order, with the frames that a label file names, or None for all of them."""
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    """Folders and links that could not be looked into, each with the reason."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """Lines for the user, which count and name the files that were skipped."""


def find_sources(inputs: Iterable[StrPath]) -> Inputs:
    """The sources that files, folders, globs, lists and label files stand for."""
    search = _Search()
    frames: dict[str, set[int] | None] = {}
    for name in inputs:
        failures_before = len(search.walk.failures)
        found = list(search.expand(os.fspath(name)))
        if not found and len(search.walk.failures) == failures_before:
            raise UsageError("; ".join([f"{name}: it holds no image and no video", *search.notes(frames)]))
        for path, number in found:
            source = os.path.realpath(path)
            numbers = frames.setdefault(source, set())
            if number is None:
                frames[source] = None
            elif numbers is not None:
                numbers.add(number)
    failures = dict(sorted(search.walk.failures.items()))
    if not frames:
        raise UsageError(next((f"{path}: {reason}" for path, reason in failures.items()), "no input was given"))
    sources = {path: None if numbers is None else sorted(numbers) for path, numbers in sorted(frames.items())}
    return Inputs(sources, failures, search.notes(sources))


class _Search:
    """Expands inputs, and remembers what it passed over."""

    def __init__(self) -> None:
        self.walk = Walk()
        self._others: set[str] = set()
        self._drawings: set[str] = set()
        self._drawings_in = functools.cache(lambda folder: drawings_in(Path(folder)))

    def expand(self, name: str) -> Iterator[tuple[StrPath, int | None]]:
        """Each file, with the number of a frame, or with None for all of them."""
        path = Path(name)
        is_list = path.suffix.lower() in _LISTS
        if not os.path.lexists(path):
            yield from ((found, None) for found in self._matching(name))
        elif path.is_dir() and (any(media_under(path)) or not voc.claims(path)):
            yield from ((found, None) for found in self._under(name))
        elif is_media(path):
            yield path, None
        elif self.walk.is_broken_link(name):
            return
        elif is_list and not (mot.claims(path) or plain.claims(path)):
            yield from ((found, None) for found in self._listed(path))
        elif is_list or path.is_dir() or path.suffix.lower() in _LABELS or plain.claims(path):
            labels = read_labels([path])
            yield from (frame for frame in [*labels.frames, *labels.unlabelled] if frame.source)
        else:
            raise UsageError(
                f"{name}: its name is not that of an image, a video, a list or a label file. If it is a video, convert "
                "it: ffmpeg -i NAME -c copy NAME.mkv"
            )

    def notes(self, taken: Iterable[str]) -> list[str]:
        """`taken` are the resolved paths of the sources, some of which may have been passed over elsewhere."""
        notes = []
        if self._others:
            notes.append(
                f"skipped {_files(len(self._others))} of other kinds than images and videos: {_by_kind(self._others)}"
            )
        resolved = set(taken) if self._drawings else set()
        if drawings := [path for path in self._drawings if os.path.realpath(path) not in resolved]:
            notes.append(f"skipped {_files(len(drawings))} that chainsdask drew: {_some_names(drawings)}")
        return notes

    def _matching(self, pattern: str) -> Iterator[str]:
        failures_before = len(self.walk.failures)
        matches = list(self.walk.matches(os.path.expanduser(pattern)))
        if not matches and len(self.walk.failures) == failures_before:
            raise UsageError(f"{pattern}: no such file or folder")
        searched: set[str] = set()
        for match in matches:
            if not os.path.isdir(match):
                yield from self._recordings([match])
            elif searched.isdisjoint(map(str, Path(match).parents)):  # `**/*` matches the folders in folders too.
                searched.add(str(Path(match)))
                yield from self._under(match)

    def _listed(self, path: Path) -> Iterator[StrPath]:
        for line in read_text(path).split("\n"):
            entry = line.strip().strip('"')
            if not entry or entry.startswith("#"):
                continue
            places = (place for place in (path.parent / entry, Path(entry)) if os.path.lexists(place))
            listed = next(places, path.parent / entry)
            yield from self._under(str(listed)) if os.path.isdir(listed) else [listed]

    def _under(self, folder: str) -> Iterator[str]:
        return self._recordings(self.walk.files_under(folder))

    def _recordings(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            folder, name = os.path.split(path)
            if not is_media(name):
                if name.lower() not in _CLUTTER:
                    self._others.add(os.path.abspath(path))
            elif name.endswith(_OVERLAY_ENDING) or name in self._drawings_in(folder):
                self._drawings.add(os.path.abspath(path))
            else:
                yield path


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def _by_kind(paths: Iterable[str]) -> str:
    """Such as "12 .csv (a.csv, b.csv, c.csv, ...); 1 .raw (d.raw)"."""
    by_suffix = collections.defaultdict(list)
    for path in sorted(paths):
        by_suffix[os.path.splitext(path)[1].lower() or "with no suffix"].append(path)
    kinds = sorted(by_suffix.items(), key=lambda kind: -len(kind[1]))
    named = [f"{len(some):,} {suffix} ({_some_names(some)})" for suffix, some in kinds[:_MOST_KINDS]]
    if rest := kinds[_MOST_KINDS:]:
        named.append(f"and {_some_names([suffix for suffix, _ in rest], _MOST_KINDS)}")
    return "; ".join(named)


def _some_names(paths: Sequence[str], most: int = _MOST_NAMES) -> str:
    names = [os.path.basename(path) for path in sorted(paths)[:most]]
    return ", ".join([*names, "..."] if len(paths) > most else names)


def parse_frames(text: str | slice | None) -> slice:
    """A:B:STEP, as in a Python slice: B is left out, and each part is optional. A alone is that frame."""
    if not isinstance(text, str):
        return text or slice(None)
    parts = text.split(":")
    if len(parts) > 3 or not all(part.isdecimal() or not part for part in parts) or not text:
        raise UsageError(f"--frames {text}: expected A:B:STEP, in whole numbers from 0, such as 0:1000:10")
    numbers = [int(part) if part else None for part in parts]
    chosen = slice(*numbers) if len(numbers) > 1 else slice(int(text), int(text) + 1)
    if chosen.step == 0 or (chosen.stop is not None and chosen.stop <= (chosen.start or 0)):
        raise UsageError(f"--frames {text}: that is no frames; B must be above A, and STEP above 0")
    return chosen
