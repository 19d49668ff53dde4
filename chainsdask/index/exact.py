"""Exact nearest neighbours, by matrix products."""

import numpy as np

from chainsdask.core.jit import kernel

# A block of products this size stays in the CPU's cache. Smaller blocks make BLAS less efficient.
_ROWS_AT_ONCE, _QUERIES_AT_ONCE = 512, 512


def nearest(rows: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest of (m, d) rows to each of (n, d) queries, nearest first, and their squared distances: both (n, k).

    |q - r|^2 = |q|^2 + |r|^2 - 2 q . r, and the first term does not change the order. With fewer than k rows, the last
    distances are infinite.
    """
    found = np.zeros((len(queries), k), np.int32)
    squared = np.full((len(queries), k), np.inf, np.float32)
    points = queries.astype(np.float32)
    doubled = -2 * points
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE].astype(np.float32)
        lengths = np.einsum("ij,ij->i", block, block)
        for first in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(first, first + _QUERIES_AT_ONCE)
            _keep_least(doubled[some] @ block.T, lengths, start, found[some], squared[some])
    return found, squared + np.einsum("ij,ij->i", points, points)[:, None]


@kernel
def _keep_least(products: np.ndarray, lengths: np.ndarray, start: int, found: np.ndarray, least: np.ndarray) -> None:
    """Merge a block, whose first row is `start`, into each query's sorted list of the least |r|^2 - 2 q . r."""
    last = found.shape[1] - 1
    for i in range(len(products)):
        row = products[i]
        bound = least[i, last]
        closer = 0
        # Most blocks hold nothing closer, and counting vectorises where inserting does not.
        for j in range(len(row)):
            row[j] += lengths[j]
            closer += row[j] < bound
        if not closer:
            continue
        for j in range(len(row)):
            if row[j] < bound:
                slot = last
                while slot > 0 and least[i, slot - 1] > row[j]:
                    least[i, slot], found[i, slot] = least[i, slot - 1], found[i, slot - 1]
                    slot -= 1
                least[i, slot], found[i, slot] = row[j], start + j
                bound = least[i, last]
