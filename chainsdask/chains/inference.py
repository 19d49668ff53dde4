"""Sums over chains: C S of the paper's equation 3, with C = I + A + ... + A^(M - 1).

As in the paper, the sums run over walks, which may revisit a feature. They are in float64, where a tenth power of any
weight that matters is in range.
"""

from typing import Literal

import numpy as np
from scipy import sparse

Inference = Literal["marginal", "map", "mixed", "entrywise"]
R = 10
"""The paper's r. The r-th root of a sum of r-th powers is nearly its largest term."""
# Starts that entrywise inference follows together. More take more memory, and fewer sparse products.
_COLUMNS_AT_ONCE = 256


def chain_weights(links: sparse.sparray, source: np.ndarray, length: int, inference: Inference) -> np.ndarray:
    """(n,) the weight with which chains of up to `length` features end at each feature.

    `links` is the (n, n) A and `source` the (n,) S. A subscript r means that every entry is raised to that power.

    marginal    C S: all chains add up.
    mixed, map  (C_r S_r)^(1/r): nearly the best chain to each feature, as the paper's prose has it. They differ in how
                the features' votes are then combined.
    entrywise   (C_r)^(1/r) S: nearly the best chain from each start, as the paper's formula has it.
    """
    if inference == "marginal":
        return _walks(links, source, length)
    powered = links.copy()
    powered.data **= R
    if inference != "entrywise":
        return _walks(powered, source**R, length) ** (1 / R)
    powered = powered.tocsr()
    starts = np.flatnonzero(source)
    total = np.zeros(len(source))
    for first in range(0, len(starts), _COLUMNS_AT_ONCE):
        some = starts[first : first + _COLUMNS_AT_ONCE]
        columns = np.zeros((len(source), len(some)))
        columns[some, np.arange(len(some))] = 1
        total += _walks(powered, columns, length) ** (1 / R) @ source[some]
    return total


def _walks(links: sparse.sparray, start: np.ndarray, length: int) -> np.ndarray:
    """C start, by Horner's rule: start + A (start + A (...)). `start` is (n,) or (n, columns)."""
    total = start
    for _ in range(length - 1):
        total = start + (links @ total).reshape(start.shape)
    return total


def best_chain(links: sparse.sparray, source: np.ndarray, length: int, end: int) -> list[int]:
    """The features of the heaviest chain that ends at feature `end`, from its start."""
    edges = links.tocoo()
    # Viterbi: item m holds, for each feature, the weight of the heaviest chain of m links that ends there.
    heaviest = [source]
    for _ in range(length - 1):
        best = np.zeros(len(source))
        np.maximum.at(best, edges.row, edges.data * heaviest[-1][edges.col])
        heaviest.append(best)
    link_count = int(np.argmax([weights[end] for weights in heaviest]))
    chain = [end]
    for earlier in reversed(heaviest[:link_count]):
        incoming = edges.row == chain[0]
        previous = edges.col[incoming]
        chain.insert(0, int(previous[np.argmax(edges.data[incoming] * earlier[previous])]))
    return chain
