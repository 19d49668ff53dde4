"""What a user may name as input, as a list of sources."""

import dataclasses
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.labels import mot, plain, read_labels, voc
from chainsdask.io.labels.text import read_text
from chainsdask.io.paths import StrPath, is_image, is_video, media_under

_LISTS = (".txt", ".lst", ".list")


@dataclasses.dataclass(frozen=True)
class Inputs:
    sources: dict[str, list[int] | None]
    """Each source's resolved path, in order, with the frames that a label file names, or None for all of them."""
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    """Folders and links that could not be looked into, each with the reason."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """Lines for the user, which count and name the files that were skipped."""


def find_sources(inputs: Iterable[StrPath]) -> Inputs:
    sources: dict[str, set[int] | None] = {}
    for name in inputs:
        found = list(_expand(os.fspath(name)))
        if not found:
            raise UsageError(f"{name}: it holds no image and no video")
        for path, number in found:
            known = sources.setdefault(os.path.realpath(path), set())
            if number is None:
                sources[os.path.realpath(path)] = None
            elif known is not None:
                known.add(number)
    if not sources:
        raise UsageError("no input was given")
    return Inputs({path: None if numbers is None else sorted(numbers) for path, numbers in sorted(sources.items())})


def _expand(name: str) -> Iterator[tuple[StrPath, int | None]]:
    path = Path(name)
    if not os.path.lexists(path):
        matches = glob.glob(os.path.expanduser(name), recursive=True)
        if not matches:
            raise UsageError(f"{name}: no such file or folder")
        for match in matches:
            if is_image(match) or is_video(match) or os.path.isdir(match):
                yield from _expand(match)
    elif path.is_dir() and (any(media_under(path)) or not voc.claims(path)):
        yield from ((found, None) for found in media_under(path))
    elif is_image(path) or is_video(path):
        yield path, None
    elif path.suffix.lower() in _LISTS and not (mot.claims(path) or plain.claims(path)):
        for line in read_text(path).split("\n"):
            if (entry := line.strip().strip('"')) and not entry.startswith("#"):
                places = [place for place in (path.parent / entry, Path(entry)) if os.path.lexists(place)]
                listed = (places or [path.parent / entry])[0]
                yield from ((found, None) for found in (media_under(listed) if listed.is_dir() else [listed]))
    else:
        labels = read_labels([path])
        yield from (frame for frame in [*labels.frames, *labels.unlabelled] if frame.source)


def parse_frames(text: str | slice | None) -> slice:
    """ "A:B:STEP", as in a Python slice: B is left out, and each part is optional. "A" alone is that frame."""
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
