"""Held-out subjects, which are searched only once, and then tried under many parameters."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.keypoints.estimate import Estimate, Evidence, estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import KeypointFeaturizer, SubjectFeatures
from chainsdask.chains.keypoints.learning import LearnedParts
from chainsdask.chains.keypoints.limbs import LimbClassifier
from chainsdask.chains.keypoints.springs import Springs
from chainsdask.chains.params import InferenceParams
from chainsdask.core.method import TaskRunner
from chainsdask.core.sequences import batches
from chainsdask.core.storable import Record, in_memory
from chainsdask.index.search import Neighbours
from chainsdask.training.subjects import Subject

_SUBJECTS_PER_TASK = 16
# Stands for the place of a candidate that there is not, so that its error is huge, where a hidden part's is NaN.
_NOWHERE = 1e9


@dataclasses.dataclass(frozen=True, eq=False)
class _Search(Record):
    """The `Evidence` of s subjects, end to end, and what is true of each."""

    positions: np.ndarray
    rows: np.ndarray
    squared_distances: np.ndarray
    logits: np.ndarray
    counts: np.ndarray
    """(s,) how many features each has."""
    poses: np.ndarray
    """(s, parts, 2) among its features' positions."""
    labelled: np.ndarray
    """(s, parts)"""
    pixels_per_unit: np.ndarray
    """(s,)"""
    origins: np.ndarray
    """(s, 2) where position (0, 0) is in its image."""

    def evidence(self) -> Iterator[Evidence]:
        ends = self.counts.cumsum()
        for of_subject in map(slice, ends - self.counts, ends):
            neighbours = Neighbours(self.rows[of_subject], self.squared_distances[of_subject])
            yield Evidence(self.positions[of_subject], neighbours, self.logits[of_subject])


@dataclasses.dataclass(frozen=True, eq=False)
class _LimbResults(Record):
    values: np.ndarray
    """(s, ...) what the limb classifier gave for each subject."""


class _Batch(NamedTuple):
    """One task's subjects. The limbs' results hold only for the candidates that they were made from."""

    search: _Search
    limb_logits: _LimbResults | None = None
    settling_steps: _LimbResults | None = None


class _Outcome(NamedTuple):
    evidence: Evidence
    estimate: Estimate
    errors: np.ndarray
    """(parts, candidates) in tolerances."""


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Searched subjects, and the model that has not seen them."""

    batches: Sequence[_Batch]
    featurizer: KeypointFeaturizer
    bank: FeatureBank
    springs: Springs
    tolerance: float
    """In reference widths, or in pixels if there is no reference."""

    def outcomes(self, params: InferenceParams) -> Iterator[_Outcome]:
        bank = in_memory(self.bank)
        config = self.featurizer.config
        for batch in self.batches:
            search = in_memory(batch.search)
            for number, evidence in enumerate(search.evidence()):
                score_limbs = None if batch.limb_logits is None else _Known(batch.limb_logits.values[number])
                estimate = estimate_of(evidence, bank, self.springs, params, config.referenced, score_limbs)
                if params.settle and batch.settling_steps is not None:
                    estimate = estimate.moved(batch.settling_steps.values[number])
                misses = np.nan_to_num(estimate.candidates.places, nan=_NOWHERE) - search.poses[number, :, None]
                yield _Outcome(evidence, estimate, np.linalg.norm(misses, axis=-1) * config.scale / self.tolerance)


@dataclasses.dataclass(frozen=True, eq=False)
class _Known:
    """Stands in for the limb classifier, with the logits that it gave for the same candidates."""

    logits: np.ndarray

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.logits


def hold_out(
    subjects: Sequence[Subject],
    featurizer: KeypointFeaturizer,
    model: LearnedParts,
    tolerance: float,
    runner: TaskRunner,
) -> HeldOut:
    jobs = [(some, featurizer, model.encoder, model.bank) for some in batches(subjects, _SUBJECTS_PER_TASK)]
    searches = runner.map("validate", _search, jobs)
    return HeldOut([_Batch(search) for search in searches], featurizer, model.bank, model.springs, tolerance)


def _features_of(subject: Subject, featurizer: KeypointFeaturizer) -> SubjectFeatures:
    token_map = None
    if subject.token_maps is not None:
        token_map, _ = subject.token_maps.for_augmentation(0)
    return featurizer.of_image(subject.read(), subject.reference, token_map=token_map)


def _search(
    subjects: Sequence[Subject], featurizer: KeypointFeaturizer, encoder: Encoder, bank: FeatureBank
) -> _Search:
    encoder = in_memory(encoder)
    bank = in_memory(bank)
    found = []
    poses = []
    pixels_per_unit = []
    origins = []
    for subject in subjects:
        features = _features_of(subject, featurizer)
        found.append(gather_evidence(features, encoder, bank))
        poses.append(features.from_image(subject.points))
        pixels_per_unit.append(featurizer.config.sampling.unit / features.view.zoom)
        origins.append(features.to_image(np.zeros(2)))
    return _Search(
        positions=np.concatenate([evidence.positions for evidence in found]),
        rows=np.concatenate([evidence.neighbours.rows for evidence in found]),
        squared_distances=np.concatenate([evidence.neighbours.squared_distances for evidence in found]),
        logits=np.concatenate([evidence.logits for evidence in found]),
        counts=np.array([len(evidence.positions) for evidence in found]),
        poses=np.array(poses),
        labelled=np.array([subject.labelled for subject in subjects]),
        pixels_per_unit=np.array(pixels_per_unit),
        origins=np.array(origins),
    )


class _LimbJob(NamedTuple):
    subjects: Sequence[Subject]
    held: HeldOut
    """With the one batch that is these subjects'."""
    params: InferenceParams
    limbs: LimbClassifier

    def estimates(self) -> Iterator[tuple[SubjectFeatures, Estimate]]:
        for subject, outcome in zip(self.subjects, self.held.outcomes(self.params)):
            yield _features_of(subject, self.held.featurizer), outcome.estimate


def _limb_jobs(
    subjects: Sequence[Subject], held: HeldOut, params: InferenceParams, limbs: LimbClassifier
) -> list[tuple[_LimbJob]]:
    return [
        (_LimbJob(some, dataclasses.replace(held, batches=[batch]), params, limbs),)
        for some, batch in zip(batches(subjects, _SUBJECTS_PER_TASK), held.batches)
    ]


def with_limb_logits(
    subjects: Sequence[Subject], held: HeldOut, params: InferenceParams, limbs: LimbClassifier, runner: TaskRunner
) -> HeldOut:
    """`held`, which is of these subjects, with the logits of the limbs between the candidates that `params` give."""
    results = runner.map("validate the limbs", _limb_logits, _limb_jobs(subjects, held, params, limbs))
    scored = [batch._replace(limb_logits=result) for batch, result in zip(held.batches, results)]
    return dataclasses.replace(held, batches=scored)


def with_settling_steps(
    subjects: Sequence[Subject], held: HeldOut, params: InferenceParams, limbs: LimbClassifier, runner: TaskRunner
) -> HeldOut:
    """`held`, with the steps that settle the poses that `params` give."""
    results = runner.map("validate the limbs", _settling_steps, _limb_jobs(subjects, held, params, limbs))
    settled = [batch._replace(settling_steps=result) for batch, result in zip(held.batches, results)]
    return dataclasses.replace(held, batches=settled)


def _limb_logits(job: _LimbJob) -> _LimbResults:
    limbs = in_memory(job.limbs)
    tables = [limbs.logits(features, estimate.candidates.places) for features, estimate in job.estimates()]
    return _LimbResults(np.array(tables))


def _settling_steps(job: _LimbJob) -> _LimbResults:
    limbs = in_memory(job.limbs)
    steps = [limbs.settling_steps(features, estimate.pose) for features, estimate in job.estimates()]
    return _LimbResults(np.array(steps))
