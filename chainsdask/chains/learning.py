"""The training flow that parts and whole objects share: extract samples, fit the encoder, embed, and build the bank.

It makes several models at once from the same samples: one of all the frames, to keep, and one without the held-out
frames, to validate with.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from chainsdask.chains.bank_building import BankChunk, BankView, build_bank
from chainsdask.chains.encoder import Encoder
from chainsdask.chains.encoder_training import EncoderConfig, EncoderSamples, LabelledFeatures, fit_encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.selection import Selection
from chainsdask.core.method import TaskRunner
from chainsdask.core.storable import in_memory

# The encoder that mines has this many times fewer steps: it need only tell the plainest background from the rest.
_MINER_SHORTENING = 4


class FeatureSource(Protocol):
    """One task's share of the labelled frames."""

    def labelled_features(self, miner: Encoder | None) -> Iterator[LabelledFeatures]:
        """For the encoder to learn from. Those of the background may be the ones that mislead a `miner`."""

    def bank_views(self, encoder: Encoder) -> Iterator[BankView]: ...


class ModelFrames(NamedTuple):
    """What one model learns from."""

    left_out: Sequence[int]
    """The owners of the samples that its encoder may not see."""
    bank_sources: Sequence[FeatureSource]


class Learned(NamedTuple):
    encoder: Encoder
    bank: FeatureBank
    chunks: Sequence[BankChunk]
    """For `with_shards`, which the first model's bank awaits."""


def learn(
    sample_sources: Sequence[FeatureSource],
    models: Sequence[ModelFrames],
    config: EncoderConfig,
    selection: Selection,
    runner: TaskRunner,
    *,
    keep_samples: bool = False,
    mine_negatives: bool = False,
) -> list[Learned]:
    """An encoder and a bank for each of `models`. With `keep_samples`, a later training can reuse the samples."""
    jobs = [(source, None) for source in sample_sources]
    samples = runner.map("extract features", extract_samples, jobs, keep=keep_samples)
    if mine_negatives and config.steps:
        # Every model gets these samples, so the miner may see only what they all may.
        left_out = sorted({owner for model in models for owner in model.left_out})
        brief = dataclasses.replace(config, steps=config.steps // _MINER_SHORTENING)
        (miner,) = runner.map("fit a first encoder", fit_encoder, [(samples, brief, left_out)])
        mined = runner.map("mine hard negatives", extract_samples, [(source, miner) for source in sample_sources])
        samples = samples + mined
    encoders = runner.map("fit the encoder", fit_encoder, [(samples, config, model.left_out) for model in models])
    learned: list[Learned] = []
    for model, encoder in zip(models, encoders):
        chunks = runner.map("embed features", _embed, [(source, encoder) for source in model.bank_sources])
        learned.append(Learned(encoder, build_bank(chunks, selection, runner, is_twin=bool(learned)), chunks))
    return learned


def extract_samples(source: FeatureSource, miner: Encoder | None) -> EncoderSamples:
    if miner is not None:
        miner = in_memory(miner)
    return EncoderSamples.of(list(source.labelled_features(miner)))


def _embed(source: FeatureSource, encoder: Encoder) -> BankChunk:
    return BankChunk.of(list(source.bank_views(in_memory(encoder))))
