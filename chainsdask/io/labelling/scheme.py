"""What a project labels, and its config.yaml, which says so."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io import projects
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.saving import locked, replace_files, version_of
from chainsdask.io.labels.deeplabcut import ProjectColumns
from chainsdask.io.labels.deeplabcut.config import CLASSES_KEY, CONFIG, PAIRS_KEY
from chainsdask.io.labels.deeplabcut.tables import SCENE
from chainsdask.io.labels.text import read_text
from chainsdask.io.tables import as_text

MOST_NAMES = 200
_LONGEST_NAME = 60


class Scheme(msgspec.Struct, frozen=True):
    """Either `parts`, or the `classes` of boxes. With one animal, there are no `individuals`."""

    parts: list[str] = []
    individuals: list[str] = []
    landmarks: list[str] = []
    """The points that belong to no animal, which DeepLabCut calls unique body parts."""
    skeleton: list[tuple[str, str]] = []
    pairs: list[tuple[str, str]] = []
    classes: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not self.parts and not self.classes

    @property
    def slots(self) -> list[tuple[str, str]]:
        """The individual and the part of each point of a frame."""
        of_animals = [(individual, part) for individual in self.individuals or [""] for part in self.parts]
        return [*of_animals, *((SCENE, landmark) for landmark in self.landmarks)]

    def allows(self, mark: Mark) -> bool:
        if not mark.is_sound:
            return False
        if self.classes:
            return mark.name in self.classes if mark.is_box else mark == Mark("")
        return not mark.is_box and mark.slot in self.slots

    def is_complete(self, marks: Sequence[Mark]) -> bool:
        return bool(marks) and {mark.slot for mark in marks}.issuperset(self.slots)


def listed_names(given: Sequence[str] | str | None) -> list[str]:
    """From a list, or from text with commas between them."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return list(given or [])


def check_scheme(scheme: Scheme, earlier: Scheme, has_labels: bool) -> None:
    """Refuse a scheme that could not be trained on, or that has no place for labels made under the `earlier` one."""
    if scheme.is_empty:
        raise UsageError("name at least one part, or one kind of object")
    if scheme.parts and scheme.classes:
        raise UsageError("a project has either parts or boxes; use another folder for the other")
    for kind, names, old_names in (
        ("part", scheme.parts, earlier.parts),
        ("individual", scheme.individuals, earlier.individuals),
        ("kind of object", scheme.classes, earlier.classes),
    ):
        _check_names(kind, names, old_names)
        if has_labels and (dropped := [name for name in old_names if name not in names]):
            raise UsageError(f"the project has labels, so the {kind} {dropped[0]!r} cannot be removed or renamed")
    if has_labels and not earlier.is_empty and bool(scheme.individuals) != bool(earlier.individuals):
        raise UsageError("the project has labels of one animal, so it cannot change to several; use another folder")
    if SCENE in scheme.individuals:
        raise UsageError(f"DeepLabCut keeps the name {SCENE!r} for itself, so call that individual something else")
    for start, end in [*scheme.skeleton, *scheme.pairs]:
        if start == end or not {start, end} <= {*scheme.parts, *scheme.landmarks}:
            raise UsageError(f"{start} and {end}: a line or a pair needs two different parts of the project")
    for part, count in Counter(part for pair in scheme.pairs for part in pair).items():
        if count > 1:
            raise UsageError(f"{part} is in two left and right pairs, and a part can have only one partner")


def _check_names(kind: str, names: Sequence[str], old_names: Sequence[str]) -> None:
    if len(names) > MOST_NAMES:
        raise UsageError(f"{len(names)} names are past the limit of {MOST_NAMES} for a {kind}")
    uses = Counter(name.casefold() for name in names)
    for name in set(names) - set(old_names):
        if uses[name.casefold()] > 1:
            raise UsageError(f"the {kind} {name!r} is named twice")
        if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or name != name.strip():
            raise UsageError(f"{name[:_LONGEST_NAME]!r}: a name has 1 to {_LONGEST_NAME} characters, on one line")
        if as_text(name) != name:
            raise UsageError(f"{name!r}: a spreadsheet would take that for a formula, so start it with a letter")


def write_scheme(project: Path, scorer: str, scheme: Scheme) -> None:
    columns = ProjectColumns(scorer, scheme.individuals, scheme.parts, scheme.landmarks)
    with editing_config(project, scorer) as config:
        for key, value in projects.config_entries(columns, scheme.skeleton).items():
            if config.get(key) != value:
                config[key] = value
        for key, names in ((PAIRS_KEY, [list(pair) for pair in scheme.pairs]), (CLASSES_KEY, scheme.classes)):
            if names or key in config:
                config[key] = names


@contextmanager
def editing_config(project: Path, scorer: str) -> Iterator[dict[str, Any]]:
    """The project's config, or a new one, to change. It is saved with its comments and its other entries."""
    from ruamel.yaml import YAML, YAMLError

    path = project / CONFIG
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1 << 16  # A long path stays on one line.
    with locked(project):
        read_at = {path: version_of(path)}
        try:
            config = (yaml.load(read_text(path)) if path.exists() else None) or projects.new_config(project, scorer)
        except YAMLError as error:
            raise UsageError(f"{path}: not readable as YAML: {' '.join(str(error).split())}") from None
        if not isinstance(config, dict):
            raise UsageError(f"{path}: not a DeepLabCut config, so it is left alone")
        config["scorer"] = config.get("scorer") or scorer
        yield config
        text = io.BytesIO()
        yaml.dump(config, text)
        replace_files({path: text.getvalue()}, read_at)
