"""A linked video's close encounters and gaps, in the bundle RUN/sequences/<key>/linked/encounters/."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from chainsdask.core.storable import Record, flatten, in_memory, restore
from chainsdask.linking.encounters import Encounter
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.sources import Source

__all__ = ["Encounter", "encounters_bundle", "read_encounters", "write_encounters"]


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


def encounters_bundle(folder: Path, source: Source) -> StoredBundle:
    return StoredBundle(folder / "sequences" / source.key / "linked" / "encounters")


def write_encounters(folder: Path, source: Source, encounters: Iterable[Encounter]) -> None:
    ordered = sorted(encounters)
    stored = StoredEncounters(
        firsts=np.array([one.first for one in ordered], np.int64),
        lasts=np.array([one.last for one in ordered], np.int64),
        is_gap=np.array([one.kind == "gap" for one in ordered], bool),
        certainties=np.array([one.certainty for one in ordered], float),
        offsets=np.cumsum([0, *(len(one.instances) for one in ordered)]),
        instances=np.array([instance for one in ordered for instance in one.instances], np.int32),
    )
    path = encounters_bundle(folder, source).path
    write_group(path.parent)
    write_bundle(path, flatten(stored))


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
