"""Building a feature bank from the chunks that many tasks make."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.selection import Selection, best_features, likelihood_ratios
from chainsdask.core.method import TaskRunner
from chainsdask.core.storable import Record, in_memory, replaced, stacked
from chainsdask.index.search import Index
from chainsdask.index.shards import VectorChunk, exact_index, index_chunks

# Many of a feature's nearest neighbours are from its own frame group, and are struck out.
_SELECTION_NEIGHBOURS = 64


class BankView(NamedTuple):
    """One view's features. `FeatureBank` says what each field means."""

    vectors: np.ndarray
    positions: np.ndarray
    on_object: np.ndarray
    voters: np.ndarray
    targets: np.ndarray
    log_extents: np.ndarray
    group: int
    example: int


@dataclasses.dataclass(frozen=True, eq=False)
class BankChunk(VectorChunk):
    """One task's views, end to end."""

    positions: np.ndarray
    on_object: np.ndarray
    voters: np.ndarray
    targets: np.ndarray
    log_extents: np.ndarray
    groups: np.ndarray
    examples: np.ndarray
    counts: np.ndarray
    """(views,) how many features each has."""

    @classmethod
    def of(cls, views: Sequence[BankView]) -> "BankChunk":
        return cls(
            vectors=np.concatenate([view.vectors for view in views]),
            positions=np.concatenate([view.positions for view in views]),
            on_object=np.concatenate([view.on_object for view in views]),
            voters=np.concatenate([view.voters for view in views]),
            targets=np.array([view.targets for view in views]),
            log_extents=np.array([view.log_extents for view in views]),
            groups=np.array([view.group for view in views]),
            examples=np.array([view.example for view in views]),
            counts=np.array([len(view.vectors) for view in views]),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class _Selected(Record):
    voters: np.ndarray
    on_object: np.ndarray


def build_bank(chunks: Sequence[BankChunk], selection: Selection, runner: TaskRunner, is_twin: bool) -> FeatureBank:
    """The bank of the chunks' features. A twin is the model without the held-out frames, which validation searches.

    A bank that training does not search gets its graph later, from `with_shards`, when pynndescent has compiled.
    Selection by ratio replaces the chunks' voters, since it needs the whole index to choose them.
    """
    is_searched = is_twin or selection == "ratio"
    index = index_chunks(chunks, runner, is_urgent=is_twin) if is_searched else exact_index(chunks)
    (bank,) = runner.map("join the feature bank", _join, [(chunks, index)])
    if selection == "ratio":
        first_views = np.cumsum([0] + [len(chunk.counts) for chunk in chunks]).tolist()
        jobs = [(bank, chunk, first_view) for chunk, first_view in zip(chunks, first_views)]
        selected = runner.map("select features", _select, jobs)
        (bank,) = runner.map("join the selection", _with_selection, [(bank, selected)])
    return bank


def with_shards(bank: FeatureBank, chunks: Sequence[BankChunk], runner: TaskRunner) -> FeatureBank:
    """The bank of these chunks, with the index that it is to keep."""
    if bank.index.graph is not None:
        return bank
    return replaced(bank, index=index_chunks(chunks, runner))


def _join(chunks: Sequence[BankChunk], index: Index) -> FeatureBank:
    counts = np.concatenate([chunk.counts for chunk in chunks])
    return FeatureBank(
        index=index,
        positions=stacked(chunks, "positions"),
        on_object=stacked(chunks, "on_object"),
        voters=stacked(chunks, "voters"),
        views=np.repeat(np.arange(len(counts), dtype=np.int32), counts),
        targets=stacked(chunks, "targets"),
        log_extents=stacked(chunks, "log_extents"),
        groups=stacked(chunks, "groups"),
        examples=stacked(chunks, "examples"),
    )


def _select(bank: FeatureBank, chunk: BankChunk, first_view: int) -> _Selected:
    """The paper's selection: of each view, the features whose neighbours in other frame groups best place a target."""
    bank = in_memory(bank)
    ends = chunk.counts.cumsum()[:-1]
    views = zip(np.split(chunk.vectors, ends), np.split(chunk.positions, ends))
    chosen = []
    for view, (vectors, positions) in enumerate(views, first_view):
        rows, squared_distances = bank.index.search(vectors, _SELECTION_NEIGHBOURS)
        neighbour_views = bank.views[rows]
        squared_distances[bank.groups[neighbour_views] == bank.groups[view]] = np.inf
        shifts = positions[:, None] - bank.positions[rows]
        votes = bank.targets[neighbour_views] + shifts[:, :, None]
        ratios = likelihood_ratios(votes, squared_distances, bank.targets[view], InferenceParams.descriptor_width)
        chosen.append(best_features(ratios))
    voters = np.concatenate(chosen)
    return _Selected(voters, on_object=np.any(voters, axis=1))


def _with_selection(bank: FeatureBank, selected: Sequence[_Selected]) -> FeatureBank:
    return dataclasses.replace(bank, voters=stacked(selected, "voters"), on_object=stacked(selected, "on_object"))
