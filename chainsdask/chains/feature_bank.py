"""A model's memory: the training features that the index holds, and the views that they came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.chains.kernels import Kernels
from chainsdask.chains.selection import best_features, likelihood_ratios
from chainsdask.core.method import Bundle, TaskRunner, stacked_of, under, within
from chainsdask.index.search import Index
from chainsdask.index.shards import build_index

# Many of a feature's nearest neighbours are from its own run of frames, and are struck out.
_SELECTION_NEIGHBOURS = 64


def piece_of(views: Sequence[dict[str, Any]]) -> Bundle:
    """One task's share of a memory.

    Each view gives its features' `vectors`, `positions`, `on_object` and `voters`, and of itself the (targets, 2 or
    more) `targets`, its `run`, and the number of its `example`.
    """
    of_features = {
        key: np.concatenate([view[key] for view in views]) for key in ("vectors", "positions", "on_object", "voters")
    }
    of_views = {key: np.array([view[key] for view in views]) for key in ("targets", "run", "example")}
    return of_features | of_views | {"counts": np.array([len(view["vectors"]) for view in views])}


def build_memory(pieces: Sequence[Bundle], runner: TaskRunner, by_ratio: bool) -> Bundle:
    """The index over the pieces, and what is known of each row. `by_ratio` replaces their voters with the paper's."""
    index = build_index(pieces, runner)
    (memory,) = runner.map("join the index", _joined, [(pieces, index)])
    if by_ratio:
        starts = np.cumsum([0] + [len(piece["counts"]) for piece in pieces]).tolist()
        jobs = [(memory, piece, start) for piece, start in zip(pieces, starts)]
        chosen = runner.map("select features", _select, jobs)
        (memory,) = runner.map("join the selection", _reselected, [(memory, chosen)])
    return memory


def _joined(pieces: Sequence[Bundle], index: Bundle) -> Bundle:
    counts = stacked_of(pieces, "counts").whole()
    arrays = {key: stacked_of(pieces, key) for key in ("positions", "on_object", "voters", "targets", "run", "example")}
    return arrays | under("index", index) | {"views": np.repeat(np.arange(len(counts), dtype=np.int32), counts)}


def _select(stored: Bundle, piece: Bundle, first_view: int) -> Bundle:
    memory, index = dict(stored), Index(within(stored, "index"))
    voters, ends = [], piece["counts"].cumsum()[:-1]
    features = zip(np.split(piece["vectors"], ends), np.split(piece["positions"], ends))
    for view, (vectors, positions) in enumerate(features, first_view):
        rows, squared = index.search(vectors, _SELECTION_NEIGHBOURS)
        views = memory["views"][rows]
        squared[memory["run"][views] == memory["run"][view]] = np.inf
        votes = memory["targets"][..., :2][views] + (positions[:, None] - memory["positions"][rows])[:, :, None]
        ratios = likelihood_ratios(votes, squared, memory["targets"][view, :, :2], Kernels.descriptor_width)
        voters.append(best_features(ratios))
    chosen = np.concatenate(voters)
    return {"voters": chosen, "on_object": chosen.any(1)}


def _reselected(memory: Bundle, chosen: Sequence[Bundle]) -> Bundle:
    return dict(memory) | {key: stacked_of(chosen, key) for key in ("voters", "on_object")}
