"""What `detect` makes of --link, --no-link and --individuals."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.io.frames import index_of, may_be_sequence
from chainsdask.io.paths import is_video
from chainsdask.pipeline.running import stored_linking
from chainsdask.store.headers import ModelHeader

MOST_INDIVIDUALS = 200
PROBED_STACKS = 64
"""How many of the files that could be stacks a check opens. More would hold up a command on a folder of TIFFs."""


@dataclasses.dataclass(frozen=True)
class Individuals:
    count: int
    names: list[str]
    """Empty if only their number was given."""


def parse_individuals(given: int | str | Sequence[str] | None) -> Individuals | None:
    if given is None:
        return None
    words = str(given).split(",") if isinstance(given, str | int | float) else map(str, given)
    names = [word.strip() for word in words]
    shown = f"--individuals {','.join(names)[:80]}"
    if len(names) == 1 and names[0].lstrip("+-").replace(".", "", 1).isdecimal():
        is_whole = names[0].isdecimal() and len(names[0]) < 10
        individuals = Individuals(int(names[0]) if is_whole else 0, [])
    elif not all(name and name.isprintable() for name in names):
        raise UsageError(f"{shown}: expected their number, as in 2, or their names, as in female,male")
    elif len(set(names)) < len(names):
        raise UsageError(f"{shown}: each needs a name of its own")
    else:
        individuals = Individuals(len(names), names)
    if not 1 <= individuals.count <= MOST_INDIVIDUALS:
        raise UsageError(f"{shown}: give a whole number of them from 1 to {MOST_INDIVIDUALS}, or as many names")
    return individuals


def names_of(individuals: Individuals | None, model: ModelHeader) -> list[str]:
    """Those that were given, or else the labels', unless the labels have another number of individuals."""
    if individuals is None:
        return model.individuals if model.several else []
    is_as_labelled = individuals.count == len(model.individuals) > 1
    return individuals.names or (model.individuals if is_as_labelled else [])


def links_by_default(model: ModelHeader, individuals: Individuals | None, sources: Iterable[str], run: Path) -> bool:
    """A run that has results of videos keeps its choice."""
    stored = stored_linking(run)
    if stored is not None and individuals is None:
        return stored
    return (model.finds == "parts" or individuals is not None) and _has_sequence(list(sources))


def _has_sequence(sources: Sequence[str]) -> bool:
    """Only the first few files that could be stacks are opened. If there are more, one of them may well be."""
    if any(map(is_video, sources)):
        return True
    possible = list(itertools.islice(filter(may_be_sequence, sources), PROBED_STACKS + 1))
    return len(possible) > PROBED_STACKS or any(map(_is_stack, possible))


def _is_stack(path: str) -> bool:
    try:
        return index_of(path).count > 1
    except UnreadableError:
        return False
