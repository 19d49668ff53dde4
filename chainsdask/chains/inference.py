"""Sums over chains: C S of the paper's equation 3, with C = I + A + ... + A^(M - 1).

As in the paper, the sums run over walks, which may revisit a feature. They are in float64, where a tenth power of any
weight that matters is in range.
"""

from typing import Literal

import numpy as np
from scipy import sparse

Inference = Literal["marginal", "map", "mixed", "entrywise"]
R = 10
_COLUMNS_AT_ONCE = 256


def chain_weights(links: sparse.sparray, source: np.ndarray, length: int, inference: Inference) -> np.ndarray:
    """The weight with which chains of up to `length` features end at each feature.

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
    powered, starts, total = powered.tocsr(), np.flatnonzero(source), np.zeros(len(source))
    for first in range(0, len(starts), _COLUMNS_AT_ONCE):
        some = starts[first : first + _COLUMNS_AT_ONCE]
        columns = np.zeros((len(source), len(some)))
        columns[some, np.arange(len(some))] = 1
        total += _walks(powered, columns, length) ** (1 / R) @ source[some]
    return total


def _walks(links: sparse.sparray, start: np.ndarray, length: int) -> np.ndarray:
    total = start
    for _ in range(length - 1):
        total = start + (links @ total).reshape(start.shape)
    return total


def best_chain(links: sparse.sparray, source: np.ndarray, length: int, end: int) -> list[int]:
    """The features of the heaviest chain that ends at feature `end`, from its start."""
    edges = links.tocoo()
    ending_at = [source]
    for _ in range(length - 1):
        best = np.zeros(len(source))
        np.maximum.at(best, edges.row, edges.data * ending_at[-1][edges.col])
        ending_at.append(best)
    chain = [end]
    for earlier in reversed(ending_at[: int(np.argmax([weights[end] for weights in ending_at]))]):
        into = np.flatnonzero(edges.row == chain[0])
        chain.insert(0, int(edges.col[into[np.argmax(edges.data[into] * earlier[edges.col[into]])]]))
    return chain
