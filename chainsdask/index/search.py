"""Searching an index."""

import numpy as np

from chainsdask.core.method import Bundle
from chainsdask.index.exact import nearest
from chainsdask.index.graph import walk
from chainsdask.index.vectors import STEPS

_STARTS = 4


class Index:
    """The arrays from `shards.build_index`, ready to search. One without a graph is searched exactly."""

    def __init__(self, arrays: Bundle) -> None:
        self._arrays = dict(arrays)
        self._vectors = self._arrays["vectors"]
        if "entries" in arrays:
            self._entry_vectors = self._vectors[self._arrays["entries"]].astype(np.float32)

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The (n, k) nearest rows of int8 queries, nearest first, and their squared distances (infinite if absent)."""
        if "entries" not in self._arrays:
            found, squared = nearest(self._vectors, queries, k)
            return found, squared / np.float32(STEPS**2)
        starts = self._arrays["entries"][nearest(self._entry_vectors, queries, _STARTS)[0]]
        found, squared = np.zeros((len(queries), k), np.int32), np.full((len(queries), k), np.inf, np.float32)
        walk(self._vectors, self._arrays["edges"], queries, starts, found, squared)
        return self._arrays["origin"][found], squared / np.float32(STEPS**2)
