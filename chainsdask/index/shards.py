"""Building an index in shards.

k-means divides the vectors into cells, and nearby cells make up a shard. Each shard's graph is built by pynndescent, on
the shard's own vectors and on a halo of those just across its border. Edges into the halo name the other shard's slots,
so the shards, laid end to end, are one graph. A query enters at its nearest cells and crosses a border only if its
neighbours do, which keeps its cost independent of the number of shards.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from chainsdask.core.jit import slow_to_compile
from chainsdask.core.method import TaskRunner
from chainsdask.core.storable import Record, stacked
from chainsdask.index.exact import nearest
from chainsdask.index.graph import search_graph
from chainsdask.index.search import Index, SearchGraph
from chainsdask.index.vectors import DIMENSIONS, STEPS

MOST_EXACT_ROWS = 50_000
"""Exact search takes time in proportion to the rows, but has no graph to build and misses nothing."""
MOST_SHARD_ROWS = 50_000
"""Larger shards have fewer borders, and take more of a worker's memory."""
# More cells start a walk nearer to its query, and every query is compared with each of them.
_USUAL_CELLS = 512
_FEWEST_CELLS_PER_SHARD = 8
_FEWEST_ROWS_PER_CELL = 100
# The cells need only be compact, so k-means gets few samples and few rounds.
_SAMPLES_PER_CELL = 40
_KMEANS_ROUNDS = 5
# A vector is in the halo of the shards of its nearest cells. A wider halo loses fewer edges, and is slower to build.
_HALO_CELLS = 6
_MOST_HALO_ROWS = 75_000
_GRAPH_NEIGHBOURS = 16
# Up to so many, comparing every pair in a shard takes only seconds.
_MOST_URGENT_ROWS = 80_000


@dataclass(frozen=True, eq=False)
class VectorChunk(Record):
    """One task's share of the vectors of an index."""

    vectors: np.ndarray
    """(n, 64) signed bytes."""


@dataclass(frozen=True, eq=False)
class _Cells(Record):
    centres: np.ndarray
    """(cells, 64), in the order of their shards."""
    shards: np.ndarray
    """(cells,)"""


@dataclass(frozen=True, eq=False)
class _Routed(Record):
    """A chunk's vectors, each filed under every shard that needs it, so that a shard reads only its own: m entries."""

    vectors: np.ndarray
    """(m, 64)"""
    rows: np.ndarray
    """(m,) in the chunk."""
    cells: np.ndarray
    """(m,) the vector's nearest."""
    places_in_cell: np.ndarray
    """(m,) among the chunk's vectors of that cell."""
    halo_ranks: np.ndarray
    """(m,) 0 in the vector's home shard. In a halo, how many cells are nearer to it than any of that shard."""
    shard_starts: np.ndarray
    """(shards + 1,) where each shard's entries start."""
    cell_counts: np.ndarray
    """(cells,)"""


@dataclass(frozen=True, eq=False)
class _Numbering(Record):
    first_rows: np.ndarray
    """(chunks,)"""
    first_slots: np.ndarray
    """(chunks, cells) where each chunk's share of each cell is stored."""


@dataclass(frozen=True, eq=False)
class _Shard(Record):
    vectors: np.ndarray
    graph: SearchGraph


def expect_rows(rows: int, runner: TaskRunner) -> None:
    """Say that an index of about so many will be built."""
    if rows > MOST_EXACT_ROWS:
        runner.compile_meanwhile(_build_shard)


def exact_index(chunks: Sequence[VectorChunk]) -> Index:
    return Index(stacked(chunks, "vectors"), STEPS, graph=None)


def index_chunks(
    chunks: Sequence[VectorChunk],
    runner: TaskRunner,
    shard_rows: int = MOST_SHARD_ROWS,
    exact_rows: int = MOST_EXACT_ROWS,
    is_urgent: bool = False,
) -> Index:
    """An index whose rows are the chunks' vectors, end to end. Store it, or give it to `in_memory`, to search it.

    One that `is_urgent` does not wait for pynndescent to compile, if it is small enough to do without.
    """
    total = sum(len(chunk.vectors) for chunk in chunks)
    if total <= min(exact_rows, shard_rows):
        return exact_index(chunks)
    (cells,) = runner.map("divide the index", _divide, [(chunks, math.ceil(total / shard_rows))])
    routed = runner.map("route features", _route, [(chunk, cells) for chunk in chunks])
    (numbering,) = runner.map("number the rows", _number, [(routed,)])
    jobs = [(routed, numbering, cells, shard) for shard in np.unique(cells.shards).tolist()]
    if is_urgent and total <= _MOST_URGENT_ROWS:
        shards = runner.map("build shards", _build_shard_exactly, jobs)
    else:
        shards = runner.map("build pynndescent shards", _build_shard, jobs)
    graphs = [shard.graph for shard in shards]
    graph = SearchGraph(
        edges=stacked(graphs, "edges"),
        rows=stacked(graphs, "rows"),
        entries=stacked(graphs, "entries"),
        shard_sizes=stacked(graphs, "shard_sizes"),
    )
    return Index(stacked(shards, "vectors"), STEPS, graph)


def _divide(chunks: Sequence[VectorChunk], shard_count: int) -> _Cells:
    rng = np.random.default_rng(0)
    total = sum(len(chunk.vectors) for chunk in chunks)
    wanted = max(_USUAL_CELLS, _FEWEST_CELLS_PER_SHARD * shard_count)
    cell_count = min(wanted, max(total // _FEWEST_ROWS_PER_CELL, shard_count))
    share = cell_count * _SAMPLES_PER_CELL / total
    sample = np.concatenate([chunk.vectors[rng.random(len(chunk.vectors)) < share] for chunk in chunks]).astype(float)
    starts = sample[rng.choice(len(sample), cell_count, replace=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It warns of empty cells, which do no harm.
        centres, labels = kmeans2(sample, starts, _KMEANS_ROUNDS, minit="matrix")
    groups = _bisect(centres, np.bincount(labels, minlength=cell_count), np.arange(cell_count), shard_count)
    shards = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return _Cells(centres[np.concatenate(groups)].astype(np.float32), shards)


def _bisect(centres: np.ndarray, counts: np.ndarray, cells: np.ndarray, shard_count: int) -> list[np.ndarray]:
    """Cut across the cells' widest direction, again and again, into groups that hold equally many vectors."""
    if shard_count == 1 or len(cells) == 1:
        return [cells]
    spread = centres[cells] - centres[cells].mean(0)
    widest = np.linalg.svd(spread, full_matrices=False).Vh[0]
    cells = cells[np.argsort(spread @ widest)]
    low_count = shard_count // 2
    cut = np.searchsorted(counts[cells].cumsum(), counts[cells].sum() * low_count / shard_count)
    low, high = np.split(cells, [np.clip(cut, 1, len(cells) - 1)])
    return _bisect(centres, counts, low, low_count) + _bisect(centres, counts, high, shard_count - low_count)


def _route(chunk: VectorChunk, cells: _Cells) -> _Routed:
    vectors = chunk.vectors
    near_cells, _ = nearest(cells.centres, vectors, _HALO_CELLS)
    home_cells = near_cells[:, 0]
    cell_counts = np.bincount(home_cells, minlength=len(cells.shards))
    places_by_cell = np.argsort(np.argsort(home_cells, kind="stable"))
    places_in_cell = places_by_cell - _starts(cell_counts)[home_cells]
    # One entry for each shard and row, in that order, from the shard's nearest cell.
    near_shards = cells.shards[near_cells]
    _, entries = np.unique(near_shards * len(vectors) + np.arange(len(vectors))[:, None], return_index=True)
    rows, halo_ranks = np.divmod(entries, _HALO_CELLS)
    return _Routed(
        vectors=vectors[rows],
        rows=rows.astype(np.int32),
        cells=home_cells[rows],
        places_in_cell=places_in_cell[rows].astype(np.int32),
        halo_ranks=halo_ranks.astype(np.int32),
        shard_starts=np.searchsorted(near_shards[rows, halo_ranks], np.arange(cells.shards.max() + 2)),
        cell_counts=cell_counts,
    )


def _number(routed: Sequence[_Routed]) -> _Numbering:
    """Slots go cell by cell, so that a walk stays in cache."""
    counts = np.array([chunk.cell_counts for chunk in routed])
    by_cell = counts.T
    return _Numbering(_starts(counts.sum(1)), _starts(by_cell.ravel()).reshape(by_cell.shape).T)


def _starts(counts: np.ndarray) -> np.ndarray:
    return counts.cumsum() - counts


def _warm_up() -> None:
    _neighbours_by_descent(np.random.default_rng(0).integers(-40, 40, (1000, DIMENSIONS), np.int8))


@slow_to_compile("pynndescent, which takes a minute or two", _warm_up)
def _build_shard(routed: Sequence[_Routed], numbering: _Numbering, cells: _Cells, shard: int) -> _Shard:
    return _shard(routed, numbering, cells, shard, _neighbours_by_descent)


def _build_shard_exactly(routed: Sequence[_Routed], numbering: _Numbering, cells: _Cells, shard: int) -> _Shard:
    return _shard(routed, numbering, cells, shard, _exact_neighbours)


def _shard(
    routed: Sequence[_Routed],
    numbering: _Numbering,
    cells: _Cells,
    shard: int,
    neighbours_of: Callable[[np.ndarray], np.ndarray],
) -> _Shard:
    entries = []
    for chunk, first_row, first_slots in zip(routed, numbering.first_rows, numbering.first_slots):
        of_shard = slice(*chunk.shard_starts[shard : shard + 2])
        slots = first_slots[chunk.cells[of_shard]] + chunk.places_in_cell[of_shard]
        rows = first_row + chunk.rows[of_shard]
        # Copies, so that the rest of each chunk is let go.
        entries.append((chunk.vectors[of_shard].copy(), slots, rows, chunk.halo_ranks[of_shard].copy()))
    vectors, slots, rows, halo_ranks = map(np.concatenate, zip(*entries))

    size = int((halo_ranks == 0).sum())
    order = np.lexsort((slots, halo_ranks))[: size + _MOST_HALO_ROWS]
    vectors = vectors[order]
    slots = slots[order].astype(np.int32)
    edges = search_graph(vectors, neighbours_of(vectors), size)
    entry_slots = slots[:0]
    if size:
        nearest_to_centres, _ = nearest(vectors[:size], cells.centres[cells.shards == shard], 1)
        entry_slots = np.unique(slots[nearest_to_centres])
    graph = SearchGraph(
        edges=np.where(edges < 0, edges, slots[edges]),
        rows=rows[order[:size]].astype(np.int32),
        entries=entry_slots,
        shard_sizes=np.array([size]),
    )
    return _Shard(vectors[:size], graph)


def _exact_neighbours(vectors: np.ndarray) -> np.ndarray:
    """(n, k) each vector's nearest."""
    neighbours, _ = nearest(vectors, vectors, _GRAPH_NEIGHBOURS)
    return neighbours


def _neighbours_by_descent(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 10 * _GRAPH_NEIGHBOURS:
        return _exact_neighbours(vectors)
    from pynndescent import NNDescent

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It warns of the few neighbours that it marks as not found.
        index = NNDescent(
            vectors.astype(np.float32), n_neighbors=_GRAPH_NEIGHBOURS, n_trees=4, n_iters=4, random_state=0, n_jobs=1
        )
        neighbours, _ = index.neighbor_graph
        return neighbours
