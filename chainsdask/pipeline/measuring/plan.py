"""What to measure in each recording, and the columns that this makes."""

import dataclasses
import enum
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.animal_sheets import SheetRow
from chainsdask.io.arenas import Arena
from chainsdask.measures.smoothing import NOWHERE, Smoothing
from chainsdask.measures.subjects import Column, Individual, Pair, Ruler
from chainsdask.measures.tallies import Clock
from chainsdask.store.sources import Source

# Up to this many individuals have a row in every frame and bin, and their pairs a table of frames. Pairs grow with the
# square of the number, and a crowd's identities are often brief.
FEW = 8
WARNING = "warning"


class Table(enum.Enum):
    SUMMARY = "summary.csv"
    PAIRS = "pairs.csv"
    BINS = "bins.csv"
    PAIR_BINS = "pair-bins.csv"

    @property
    def is_of_pairs(self) -> bool:
        return self in (Table.PAIRS, Table.PAIR_BINS)

    @property
    def is_in_bins(self) -> bool:
        return self in (Table.BINS, Table.PAIR_BINS)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Lengths are in each recording's own unit. Where one is None, it follows from how far off the detector may be."""

    smoothing: Smoothing
    part: str | None
    min_move: float | None
    still_speed: float | None
    near: float | None
    bin_seconds: float | None
    distances: dict[str, tuple[str, ...]]
    angles: dict[str, tuple[str, ...]]


class Recording(NamedTuple):
    source: Source
    arena: Arena | None
    sheet_rows: Sequence[SheetRow] = ()
    warnings: Sequence[str] = ()
    """What is known to be amiss before it is read."""

    @property
    def unit(self) -> str:
        return unit_of(self.arena)


def unit_of(arena: Arena | None) -> str:
    return "cm" if arena and arena.has_scale else "px"


@dataclasses.dataclass(frozen=True)
class Plan:
    """What the tasks of all the recordings share."""

    folder: Path
    finds: str
    names: Sequence[str]
    """Of parts or classes."""
    individuals: Sequence[str]
    is_linked: bool
    settings: Settings
    arena_file: Path | None
    sheet_columns: Sequence[str] = ()
    headings: Mapping[Table, Sequence[str]] = dataclasses.field(default_factory=dict)

    @property
    def centre_parts(self) -> list[int]:
        if self.settings.part is not None:
            return [self.names.index(self.settings.part)]
        return list(range(len(self.names))) if self.finds == "parts" else [0]

    def name_of(self, instance: int) -> str:
        return self.individuals[instance] if instance < len(self.individuals) else str(instance)

    def blank_ruler(self, arena: Arena | None) -> Ruler:
        """With all that decides the columns, and nothing that needs the recording to be read."""

        def numbered(named: Mapping[str, Sequence[str]]) -> dict[str, tuple[int, ...]]:
            return {name: tuple(map(self.names.index, parts)) for name, parts in named.items()}

        return Ruler(
            unit=unit_of(arena),
            centre_parts=self.centre_parts,
            shape=np.full(len(self.centre_parts), NOWHERE),
            min_move=0,
            still_speed=0,
            near=self.settings.near,
            zones=dict.fromkeys(arena.zones if arena else (), np.array([0, 1, 1j])),
            distances=numbered(self.settings.distances),
            angles=numbered(self.settings.angles),
        )


def frame_columns(ruler: Ruler, parts: int) -> tuple[list[Column], list[Column]]:
    """Those of an individual and of a pair, for one frame in which nothing is seen."""
    clock = Clock(np.zeros(1), np.zeros(1), np.zeros(1, int))
    nothing = np.full((1, parts), NOWHERE)
    places, columns = Individual(ruler, range(1)).advance(clock, nothing, np.zeros((1, parts), bool), slice(None))
    return columns, Pair(ruler, range(1)).advance(clock, places, places)


def with_headings(plan: Plan, recordings: Sequence[Recording], sheet_headings: Sequence[str]) -> Plan:
    """Each table gets the columns of every arena in use. A length's unit is in its name, so no column has two."""
    arenas = {id(recording.arena): recording.arena for recording in recordings}.values()
    of_individuals: dict[str, None] = {}
    of_pairs: dict[str, None] = {}
    for arena in sorted(arenas, key=unit_of):
        ruler = plan.blank_ruler(arena)
        figures = Individual(ruler, range(1)).figures(np.ones(1), in_bins=False)
        _require_distinct([*(column.name for column in figures), "start_s"], plan)
        _require_distinct([column.name for column in frame_columns(ruler, len(plan.names))[0]], plan)
        of_individuals |= dict.fromkeys(column.name for column in figures)
        of_pairs |= dict.fromkeys(column.name for column in Pair(ruler, range(1)).figures(np.ones(1), in_bins=False))
    described = ["class"] if plan.finds == "objects" else []
    if plan.arena_file:
        described.append("arena")
    taken = {"source", "individual", "other", "start_s", "seconds", WARNING, *described, *of_individuals, *of_pairs}
    sheet_columns = [f"sheet_{heading}" if heading.lower() in taken else heading for heading in sheet_headings]
    headings = {}
    for table in Table:
        if table.is_in_bins and not plan.settings.bin_seconds:
            continue
        who = ["source", "individual", *sheet_columns]
        if table.is_of_pairs:
            who = ["source", "individual", "other", *sheet_columns, *(f"other_{name}" for name in sheet_columns)]
        when = ["start_s", "seconds"] if table.is_in_bins else ["seconds"]
        headings[table] = [*who, *when, *of_pairs] if table.is_of_pairs else [*who, *described, *when, *of_individuals]
    headings[Table.SUMMARY].append(WARNING)
    return dataclasses.replace(plan, sheet_columns=sheet_columns, headings=headings)


def _require_distinct(names: Sequence[str], plan: Plan) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            zones = f"the zone in {plan.arena_file}, or " if plan.arena_file else ""
            raise UsageError(f"two columns would be called {name}; rename {zones}the --distance or --angle behind it")
