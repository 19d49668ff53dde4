"""Missed and extra individuals, identity switches and IDF1, for poses and boxes alike.

Switches and MOTA follow CLEAR MOT (Bernardin and Stiefelhagen, 2008), and IDF1 follows Ristani et al. (2016). Only
labelled frames take part, so they may be far apart: a switch is then a change from one labelled frame to the next.
"""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


class Candidates(NamedTuple):
    """Which of a frame's m detections may be which of its n labelled individuals."""

    costs: np.ndarray
    """(n, m), from 0 to 1, and infinite where the two are too far apart to be the same."""
    identities: Sequence[Hashable | None]
    """(n,) as labelled. None where the labels do not say."""
    instances: Sequence[int]
    """(m,)"""
    is_excused: np.ndarray
    """(m,) whether each is on something that was labelled only roughly, such as a crowd, and so is never extra."""


@dataclasses.dataclass(frozen=True)
class IdentityCounts:
    """Sums over frames, which can be added over recordings."""

    individuals: int = 0
    missed: int = 0
    extra: int = 0
    identified: int = 0
    """The individuals that have a labelled identity, in a linked video. The fields below are of those alone."""
    identified_errors: int = 0
    """Those missed, with the extra detections of the same videos."""
    claims: int = 0
    """The detections that are, or should be, one of them."""
    right: int = 0
    """Those found by the one instance that stands for their identity through the video."""
    switches: int = 0

    def __add__(self, other: "IdentityCounts") -> "IdentityCounts":
        return IdentityCounts(*map(sum, zip(dataclasses.astuple(self), dataclasses.astuple(other))))

    def figures(self) -> dict[str, Any]:
        found = {"individuals": self.individuals, "missed": self.missed, "extra": self.extra}
        if not self.identified:
            return found
        return found | {
            "identity_switches": self.switches,
            "idf1": 2 * self.right / (self.identified + self.claims),
            "mota": 1 - (self.identified_errors + self.switches) / self.identified,
        }


def best_pairs(costs: np.ndarray) -> list[tuple[int, int]]:
    """As many (row, column) pairs as the finite (n, m) costs, from 0 to 1, allow; and of those ways, the cheapest."""
    is_allowed = np.isfinite(costs)
    rows, columns = linear_sum_assignment(np.where(is_allowed, costs, min(costs.shape) + 1))
    return [(row, column) for row, column in zip(rows.tolist(), columns.tolist()) if is_allowed[row, column]]


def count_identities(
    frames: Iterable[Candidates], is_linked: bool, given: Mapping[Hashable, int] | None = None
) -> IdentityCounts:
    """Over one recording's labelled frames, in order. `given` is each identity's instance before the first of them.

    Unless the recording `is_linked`, its instances are only ranks, and the labelled identities are not used.
    """
    last_instances = dict(given or {})
    together: Counter[tuple[Hashable, int]] = Counter()
    total = IdentityCounts()
    for frame in frames:
        identities = frame.identities if is_linked else [None] * len(frame.identities)
        pairs = _continued_pairs(frame, [last_instances.get(identity) for identity in identities])
        claimed = {column for _, column in pairs}
        extra = sum(not is_excused and column not in claimed for column, is_excused in enumerate(frame.is_excused))
        named = [(identities[row], frame.instances[column]) for row, column in pairs if identities[row] is not None]
        identified = sum(identity is not None for identity in identities)
        total += IdentityCounts(
            individuals=len(identities),
            missed=len(identities) - len(pairs),
            extra=extra,
            identified=identified,
            identified_errors=identified - len(named) + extra,
            claims=len(named) + extra,
            switches=sum(last_instances.get(identity, instance) != instance for identity, instance in named),
        )
        last_instances.update(named)
        # A detection that is left out of the claims cannot be right either.
        left_out = {column for row, column in pairs if identities[row] is None}
        left_out |= set(np.flatnonzero(frame.is_excused).tolist()) - claimed
        together.update(
            {
                (identities[row], frame.instances[column])
                for row, column in np.argwhere(np.isfinite(frame.costs)).tolist()
                if identities[row] is not None and column not in left_out
            }
        )
    if not total.identified:
        return IdentityCounts(total.individuals, total.missed, total.extra)
    return dataclasses.replace(total, right=_most_kept(together))


def _continued_pairs(frame: Candidates, last_instances: Sequence[int | None]) -> list[tuple[int, int]]:
    """(individual, detection) pairs. An individual keeps its last instance while that is near enough."""
    costs = frame.costs.copy()
    columns = {instance: column for column, instance in enumerate(frame.instances)}
    kept = []
    for row, instance in enumerate(last_instances):
        if instance in columns and np.isfinite(costs[row, columns[instance]]):
            kept.append((row, columns[instance]))
            costs[row] = np.inf
            costs[:, columns[instance]] = np.inf
    return kept + best_pairs(costs)


def _most_kept(together: Mapping[tuple[Hashable, int], int]) -> int:
    """The most frames that one instance for each identity can account for, from those that each two share."""
    rows = {identity: row for row, identity in enumerate({identity for identity, _ in together})}
    columns = {instance: column for column, instance in enumerate({instance for _, instance in together})}
    shared = np.zeros((len(rows), len(columns)), int)
    for (identity, instance), frames in together.items():
        shared[rows[identity], columns[instance]] = frames
    return int(shared[linear_sum_assignment(shared, maximize=True)].sum())
