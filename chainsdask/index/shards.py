"""Building an index in shards.

k-means divides the vectors into cells, and nearby cells make up a shard. Each shard's graph is built by pynndescent, on
the shard's own vectors and on a halo of those just across its border. Edges into the halo name the other shard's rows,
so the shards, laid end to end, are one graph. A query enters at its nearest cells and crosses a border only if its
neighbours do, which keeps its cost independent of the number of shards.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.core.jit import slow_to_compile
from chainsdask.core.method import Bundle, TaskRunner, stacked_of
from chainsdask.index.exact import nearest
from chainsdask.index.graph import search_graph

MOST_EXACT_ROWS = 50_000
MOST_SHARD_ROWS = 50_000
_MOST_CELLS = 512
_SAMPLES_A_CELL = 40
_HALO_CELLS, _MOST_HALO_ROWS = 6, 75_000
_GRAPH_NEIGHBOURS = 16


def build_index(
    pieces: Sequence[Bundle], runner: TaskRunner, shard_rows: int = MOST_SHARD_ROWS, exact_rows: int = MOST_EXACT_ROWS
) -> dict[str, Any]:
    """The arrays of an `Index` over the `vectors` of all `pieces`, whose rows are numbered end to end."""
    total = sum(len(piece["vectors"]) for piece in pieces)
    if total <= min(exact_rows, shard_rows):
        return {"vectors": stacked_of(pieces, "vectors")}
    (layout,) = runner.map("divide the index", _divide, [(pieces, -(-total // shard_rows))])
    routes = runner.map("route features", _route, [(piece, layout) for piece in pieces])
    (numbering,) = runner.map("number the rows", _number, [(routes,)])
    jobs = [(routes, numbering, layout, shard) for shard in np.unique(layout["shard"]).tolist()]
    shards = runner.map("build pynndescent shards", _build_shard, jobs)
    return {key: stacked_of(shards, key) for key in ("vectors", "edges", "origin", "entries", "shard_rows")}


def _neighbour_graph(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 10 * _GRAPH_NEIGHBOURS:
        return nearest(vectors, vectors, _GRAPH_NEIGHBOURS)[0]
    from pynndescent import NNDescent

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It warns of the few neighbours that it marks as not found.
        index = NNDescent(
            vectors.astype(np.float32), n_neighbors=_GRAPH_NEIGHBOURS, n_trees=4, n_iters=4, random_state=0, n_jobs=1
        )
        return index.neighbor_graph[0]


def _divide(pieces: Sequence[Bundle], shards: int) -> Bundle:
    """Cell centres, in shard order, and the shard of each."""
    rng, total = np.random.default_rng(0), sum(len(piece["vectors"]) for piece in pieces)
    cells = min(max(_MOST_CELLS, 8 * shards), max(total // 100, shards))
    share = cells * _SAMPLES_A_CELL / total
    sample = np.concatenate([rows[rng.random(len(rows)) < share] for rows in stacked_of(pieces, "vectors")]).astype(
        np.float32
    )
    centres = sample[rng.choice(len(sample), cells, replace=False)]
    for _ in range(5):
        owner = nearest(centres, sample, 1)[0][:, 0]
        counts = np.bincount(owner, minlength=cells)
        sums = np.column_stack([np.bincount(owner, column, cells) for column in sample.T])
        centres = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], centres)
    groups = _bisect(centres, counts, np.arange(cells), shards)
    return {
        "centres": centres[np.concatenate(groups)].astype(np.float32),
        "shard": np.repeat(np.arange(len(groups)), [len(group) for group in groups]),
    }


def _bisect(centres: np.ndarray, counts: np.ndarray, cells: np.ndarray, shards: int) -> list[np.ndarray]:
    """Cut across the cells' widest direction, again and again, into groups that hold equally many vectors."""
    if shards == 1 or len(cells) == 1:
        return [cells]
    spread = centres[cells] - centres[cells].mean(0)
    cells = cells[np.argsort(spread @ np.linalg.svd(spread, full_matrices=False)[2][0])]
    cut = np.searchsorted(counts[cells].cumsum(), counts[cells].sum() * (shards // 2) / shards)
    low, high = np.split(cells, [np.clip(cut, 1, len(cells) - 1)])
    return _bisect(centres, counts, low, shards // 2) + _bisect(centres, counts, high, shards - shards // 2)


def _route(piece: Bundle, layout: Bundle) -> Bundle:
    """The piece's vectors, filed under the shards of their nearest cells, so that a shard reads only its own.

    Each has a ticket: its row in the piece, its cell, its rank in that cell, and how far down its list the shard is.
    """
    cells = nearest(layout["centres"], piece["vectors"], _HALO_CELLS)[0]
    counts, shards = np.bincount(cells[:, 0], minlength=len(layout["centres"])), layout["shard"][cells]
    ranks = np.argsort(np.argsort(cells[:, 0], kind="stable")) - (counts.cumsum() - counts)[cells[:, 0]]
    _, firsts = np.unique(shards * len(cells) + np.arange(len(cells))[:, None], return_index=True)
    rows, choices = np.divmod(firsts, _HALO_CELLS)
    return {
        "vectors": piece["vectors"][rows],
        "tickets": np.column_stack([rows, cells[rows, 0], ranks[rows], choices]).astype(np.int32),
        "starts": np.searchsorted(shards[rows, choices], np.arange(layout["shard"].max() + 2)),
        "counts": counts,
    }


def _number(routes: Sequence[Bundle]) -> Bundle:
    """Where each piece starts, and where its share of each cell is stored. Stored by cell, a walk stays in cache."""
    counts = np.array([route["counts"] for route in routes])
    stored = (counts.T.cumsum() - counts.T.ravel()).reshape(counts.T.shape).T
    return {"origins": counts.sum(1).cumsum() - counts.sum(1), "stored": stored}


@slow_to_compile("pynndescent, which takes a minute or two")
def _build_shard(routes: Sequence[Bundle], numbering: Bundle, layout: Bundle, shard: int) -> Bundle:
    gathered = []
    for route, first, stored in zip(routes, numbering["origins"], numbering["stored"]):
        own = slice(*route["starts"][shard : shard + 2])
        row, cell, rank, choice = route["tickets"][own].T
        gathered.append((route["vectors"][own].copy(), stored[cell] + rank, first + row, choice.copy()))
    vectors, rows, origin, choices = map(np.concatenate, zip(*gathered))
    count = int((choices == 0).sum())
    order = np.lexsort((rows, choices))[: count + _MOST_HALO_ROWS]
    vectors, rows = vectors[order], rows[order].astype(np.int32)
    edges = search_graph(vectors, _neighbour_graph(vectors), count)
    centres = layout["centres"][layout["shard"] == shard]
    return {
        "vectors": vectors[:count],
        "edges": np.where(edges < 0, edges, rows[edges]),
        "origin": origin[order[:count]].astype(np.int32),
        "entries": np.unique(rows[nearest(vectors[:count], centres, 1)[0]] if count else rows[:0]),
        "shard_rows": np.array([count]),
    }
