"""A linked video's close encounters and gaps, in the bundle RUN/sequences/<key>/linked/encounters/."""

import dataclasses
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from chainsdask.core.storable import Record, flatten, in_memory, restore
from chainsdask.linking.encounters import DOUBTFUL_BELOW, Encounter, LinkSummary
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.sources import Source

__all__ = ["Encounter", "EncounterLog", "encounters_bundle", "read_encounters", "stored_encounters"]


@dataclasses.dataclass(frozen=True, eq=False)
class StoredEncounters(Record):
    """The arrays are (encounters,), in order of their first frames."""

    firsts: np.ndarray
    lasts: np.ndarray
    is_gap: np.ndarray
    certainties: np.ndarray
    offsets: np.ndarray
    """(encounters + 1,) where each one's instances start."""
    instances: np.ndarray
    summary: LinkSummary

    @property
    def doubtful(self) -> int:
        return int(np.sum(self.certainties < DOUBTFUL_BELOW))


def encounters_bundle(folder: Path, source: Source) -> StoredBundle:
    return StoredBundle(folder / "sequences" / source.key / "linked" / "encounters")


class EncounterLog:
    """Gathers a video's encounters, in a few dozen bytes each."""

    def __init__(self) -> None:
        self._firsts = array("l")
        self._lasts = array("l")
        self._is_gap = array("b")
        self._certainties = array("d")
        self._sizes = array("i")
        self._instances = array("i")

    def add(self, encounter: Encounter) -> None:
        self._firsts.append(encounter.first)
        self._lasts.append(encounter.last)
        self._is_gap.append(encounter.kind == "gap")
        self._certainties.append(encounter.certainty)
        self._sizes.append(len(encounter.instances))
        self._instances.extend(encounter.instances)

    def write(self, folder: Path, source: Source, summary: LinkSummary) -> None:
        order = np.lexsort((self._lasts, self._firsts))
        instance_order = np.argsort(np.repeat(np.argsort(order), self._sizes), kind="stable")
        stored = StoredEncounters(
            firsts=np.array(self._firsts)[order],
            lasts=np.array(self._lasts)[order],
            is_gap=np.array(self._is_gap, bool)[order],
            certainties=np.array(self._certainties)[order],
            offsets=np.append(0, np.cumsum(np.array(self._sizes)[order])),
            instances=np.array(self._instances)[instance_order],
            summary=summary,
        )
        path = encounters_bundle(folder, source).path
        write_group(path.parent)
        write_bundle(path, flatten(stored))


def stored_encounters(folder: Path, source: Source) -> StoredEncounters | None:
    """None unless they are whole."""
    bundle = encounters_bundle(folder, source)
    return restore(StoredEncounters, bundle) if bundle.is_whole() else None


def read_encounters(folder: Path, source: Source, first: int = 0, last: float = np.inf) -> Iterator[Encounter]:
    """Those of a source of the run in `folder` that touch frames `first` to `last`, in order of their first frames.

    A source that is not linked has none. Instances are the linker's, before any correction.
    """
    bundle = encounters_bundle(folder, source)
    if not bundle.path.is_dir():
        return
    stored = in_memory(restore(StoredEncounters, bundle.verify()))
    for i in np.flatnonzero((stored.lasts >= first) & (stored.firsts <= last)):
        yield Encounter(
            first=int(stored.firsts[i]),
            last=int(stored.lasts[i]),
            instances=tuple(stored.instances[stored.offsets[i] : stored.offsets[i + 1]].tolist()),
            kind="gap" if stored.is_gap[i] else "encounter",
            certainty=float(stored.certainties[i]),
        )
