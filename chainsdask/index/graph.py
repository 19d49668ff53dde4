"""Neighbour graphs: thinning pynndescent's for search, and walking them.

pynndescent can search too, but only from a pickled object that takes seconds to import and is not thread-safe. The walk
here runs on the stored arrays as they are mapped, and a query's answer does not depend on the others in its batch.
"""

import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.index.vectors import DIMENSIONS

DEGREE = 16
"""The most edges of a vector: one cache line. More find true neighbours more surely, and make steps slower."""
# An edge is dropped when a kept neighbour is this much closer to its far end, in squared distance. Higher keeps more
# edges that lead the same way.
_DETOUR = 1.25
# A small table of the rows already met stays in cache, where a flag for each row would not. A clash only costs time.
_SEEN_SLOTS = 1 << 12


@kernel
def _squared(these: np.ndarray, i: np.int32, those: np.ndarray, j: np.int32) -> np.int32:
    """|these[i] - those[j]|^2. The casts keep the vector lanes narrow."""
    total = np.int32(0)
    for k in range(DIMENSIONS):
        step = np.int32(np.int16(these[np.uint64(i), k]) - np.int16(those[np.uint64(j), k]))
        total = np.int32(total + np.int32(step * step))
    return total


def search_graph(vectors: np.ndarray, neighbours: np.ndarray, count: int) -> np.ndarray:
    """Edges, (count, DEGREE) and padded with -1, for the first `count` vectors of a k-nearest-neighbour graph.

    Each vector's neighbours, and the vectors whose neighbour it is, are thinned to ones that lead different ways.
    """
    tails = np.repeat(np.arange(len(vectors), dtype=np.int32), neighbours.shape[1])
    heads = neighbours.ravel().astype(np.int32)
    real = (heads >= 0) & (heads != tails)
    both_ways_tails = np.concatenate([tails[real], heads[real]])
    both_ways_heads = np.concatenate([heads[real], tails[real]])
    starts = np.concatenate([[0], np.bincount(both_ways_tails, minlength=count).cumsum()])
    edges = np.full((count, DEGREE), -1, np.int32)
    _thin(vectors, starts, both_ways_heads[np.argsort(both_ways_tails, kind="stable")], edges)
    return edges


@kernel
def _thin(vectors: np.ndarray, starts: np.ndarray, heads: np.ndarray, edges: np.ndarray) -> None:
    """Fill vector i's edges from `heads[starts[i]:starts[i + 1]]`, nearest first."""
    for i in range(len(edges)):
        options = heads[starts[i] : starts[i + 1]]
        lengths = np.empty(len(options), np.int32)
        for n in range(len(options)):
            lengths[n] = _squared(vectors, np.int32(i), vectors, options[n])
        kept = 0
        for n in np.argsort(lengths):
            shadowed = False
            for other in edges[i, :kept]:
                if _DETOUR * _squared(vectors, other, vectors, options[n]) <= lengths[n]:
                    shadowed = True
                    break
            if not shadowed:
                edges[i, kept] = options[n]
                kept += 1
                if kept == DEGREE:
                    break


@kernel
def walk(
    vectors: np.ndarray,
    edges: np.ndarray,
    queries: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Beam search from each query's `starts`. Fills (n, beam) `found` and `squared`, which arrives infinite.

    The beam is the nearest rows met so far, in order. Each step opens the nearest that is not yet opened, by meeting
    the rows that its edges lead to. The search ends when the whole beam is opened.
    """
    last = found.shape[1] - 1
    opened = np.empty(last + 1, np.bool_)
    seen = np.empty(_SEEN_SLOTS, np.int32)
    fresh = np.empty(DEGREE, np.int32)
    lengths = np.empty(DEGREE, np.float32)
    # Queries that start together go one after another, so that they find each other's rows in cache.
    for q in np.argsort(starts[:, 0]):
        best = found[q]
        least = squared[q]
        rows = starts[q]
        seen[:] = -1
        opened[:] = True
        place = 0
        while True:
            count = 0
            for row in rows:
                if row < 0:
                    break
                slot = np.uint32(row & (_SEEN_SLOTS - 1))
                fresh[count] = row
                count += seen[slot] != row  # Not a branch, which could not be predicted.
                seen[slot] = row
            # In a loop of their own, the rows' cache misses overlap.
            for n in range(count):
                lengths[n] = _squared(queries, np.int32(q), vectors, fresh[n])
            for n in range(count):
                if lengths[n] >= least[last]:
                    continue
                rank = 0
                for m in range(last + 1):
                    rank += least[m] < lengths[n]
                # A row that the table has forgotten may be in the beam already, among those that tie with it.
                while rank <= last and least[rank] == lengths[n] and best[rank] != fresh[n]:
                    rank += 1
                if rank > last or least[rank] == lengths[n]:
                    continue
                for m in range(last, rank, -1):
                    here, above = np.uint32(m), np.uint32(m - 1)
                    best[here], least[here], opened[here] = best[above], least[above], opened[above]
                best[rank], least[rank], opened[rank] = fresh[n], lengths[n], False
                place = min(place, rank)
            while place <= last and opened[place]:
                place += 1
            if place > last:
                break
            opened[place] = True
            rows = edges[best[place]]
