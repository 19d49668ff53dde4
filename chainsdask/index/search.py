"""An index of vectors, and searching it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.index.exact import nearest
from chainsdask.index.graph import walk

# A walk starts from this many entries. More find neighbours across a cell's border more surely, and take longer.
_STARTS = 4


class Neighbours(NamedTuple):
    """The k nearest rows of each of n queries, nearest first."""

    rows: np.ndarray
    """(n, k)"""
    squared_distances: np.ndarray
    """(n, k), infinite where there is no such neighbour."""


@dataclass(frozen=True, eq=False)
class SearchGraph(Record):
    """Over vectors that are stored shard by shard, and cell by cell. A vector's place in that order is its slot."""

    edges: np.ndarray
    """(slots, degree) the slots that each leads to, padded with -1."""
    rows: np.ndarray
    """(slots,) the row that each vector had when it was given."""
    entries: np.ndarray
    """The slots nearest to the cells' centres."""
    shard_sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class Index(Record):
    vectors: np.ndarray
    """(n, 64) signed bytes."""
    steps: int
    """Quantisation steps to a unit of length."""
    graph: SearchGraph | None
    """None for a small index, which is searched exactly."""

    @cached_property
    def _entry_vectors(self) -> np.ndarray:
        assert self.graph is not None
        return self.vectors[self.graph.entries].astype(np.float32)

    def search(self, queries: np.ndarray, k: int) -> Neighbours:
        """For (n, 64) queries that are quantised as the vectors are. Distances are in units of length."""
        if self.graph is None:
            rows, squared = nearest(self.vectors, queries, k)
        else:
            nearest_entries, _ = nearest(self._entry_vectors, queries, _STARTS)
            slots = np.zeros((len(queries), k), np.int32)
            squared = np.full((len(queries), k), np.inf, np.float32)
            walk(self.vectors, self.graph.edges, queries, self.graph.entries[nearest_entries], slots, squared)
            rows = self.graph.rows[slots]
        return Neighbours(rows, squared / np.float32(self.steps**2))
