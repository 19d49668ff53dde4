"""Sharing a budget among subjects, to learn a part model's encoder, bank, springs and limbs."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from chainsdask.chains.bank_building import BankChunk
from chainsdask.chains.encoder import Encoder
from chainsdask.chains.encoder_training import EncoderConfig
from chainsdask.chains.extractors import dropout_for
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.keypoints.extraction import AugmentedSubjects
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.limb_training import extract_limbs, fit_limbs
from chainsdask.chains.keypoints.limbs import LimbClassifier
from chainsdask.chains.keypoints.springs import Springs, fit_springs
from chainsdask.chains.learning import ModelFrames, learn
from chainsdask.chains.presets import Preset
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.method import TaskRunner
from chainsdask.core.sequences import batches
from chainsdask.training.subjects import Subject

# Larger tasks have less overhead, and smaller ones share the work more evenly. Tasks of samples are the smaller, since
# one new subject makes its whole task stale.
_VIEWS_PER_TASK = 128
_SAMPLE_VIEWS_PER_TASK = 50
_MOST_SUBJECTS_PER_TASK = 32
_FEWEST_SAMPLE_VIEWS = 2
_MOST_BANK_VIEWS = 64
# A strip turns with its limb, so wilder augmentations than the encoder's still look true.
_LEAST_LIMB_ROTATION = 20.0
# Of the encoder's views and steps.
_LIMB_BUDGET_SHARE = 0.75


class LearnedParts(NamedTuple):
    encoder: Encoder
    bank: FeatureBank
    springs: Springs
    chunks: Sequence[BankChunk]


@dataclasses.dataclass(frozen=True)
class PartLearner:
    """Its methods make a model of each of some `subsets` of subjects.

    The first subset has every subject. The others are only to validate with.
    """

    featurizer: KeypointFeaturizer
    preset: Preset
    budget: TrainingBudget
    runner: TaskRunner

    def learn(self, subsets: Sequence[Sequence[Subject]], planned: int) -> list[LearnedParts]:
        """Each subject gets the views that it would among `planned`, so its samples outlast a few additions."""
        everyone = subsets[0]
        config = self.featurizer.config
        models = []
        for number, subset in enumerate(subsets):
            rows = self.budget.rows if number == 0 else self.budget.rows // 2
            sources = _sources(subset, self.featurizer, self._bank_views(everyone, rows), relight=False)
            models.append(ModelFrames(_left_out(everyone, subset), sources))
        steps = self.budget.steps if self.preset.learns_embedding else 0
        encoder_config = EncoderConfig(steps, self.budget.width, dropout_for(self.featurizer.extractors))
        sample_sources = self._sample_sources(everyone, planned)

        results = []
        parents = None  # The first model's tree is every model's, so that they can share limbs.
        for encoder, bank, chunks in learn(
            sample_sources, models, encoder_config, config.selection, self.runner, keep_samples=True
        ):
            springs = fit_springs(bank.targets, lengths_only=config.rotation > 90, parents=parents)
            parents = springs.parents
            results.append(LearnedParts(encoder, bank, springs, chunks))
        return results

    def learn_limbs(self, subsets: Sequence[Sequence[Subject]], model: LearnedParts) -> list[LimbClassifier]:
        """They are taught with the mistakes that `model` would make."""
        everyone = subsets[0]
        config = self.featurizer.config
        rotation = max(config.rotation, _LEAST_LIMB_ROTATION) if config.rotation else 0.0
        wilder = dataclasses.replace(config, rotation=rotation, size_jitter=2 * config.size_jitter)
        taught = _stable_sample(everyone, self.budget.views)
        count = max(_FEWEST_SAMPLE_VIEWS, round(self.budget.views * _LIMB_BUDGET_SHARE / len(taught)))
        sources = _sources(taught, KeypointFeaturizer(wilder, self.featurizer.extractors), count, self.preset.relights)
        parents = model.springs.parents
        jobs = [(source, model.encoder, model.bank, parents) for source in sources]
        extracted = self.runner.map("extract limbs", extract_limbs, jobs)
        samples = [result.samples for result in extracted if result.samples is not None]
        steps = round(self.budget.steps * _LIMB_BUDGET_SHARE)
        fits = [(samples, parents, steps, _left_out(everyone, subset)) for subset in subsets]
        return self.runner.map("fit the limb classifier", fit_limbs, fits)

    def _sample_sources(self, subjects: Sequence[Subject], planned: int) -> list[AugmentedSubjects]:
        """A subject's task goes by its seed alone, so that most tasks stay the same when a few subjects are added."""
        views = self.budget.views // self.preset.view_thinning
        count = max(_FEWEST_SAMPLE_VIEWS, round(views / planned)) if self.preset.augments_samples else 1
        task_count = max(views // _SAMPLE_VIEWS_PER_TASK, 1)
        tasks = defaultdict(list)
        for subject in _stable_sample(subjects, views):
            tasks[subject.seed % task_count].append(dataclasses.replace(subject, group=0, example=0))
        return [AugmentedSubjects(some, self.featurizer, count, self.preset.relights) for some in tasks.values()]

    def _bank_views(self, subjects: Sequence[Subject], rows: int) -> int:
        """How many views of each subject make a bank of about so many `rows`."""
        config = self.featurizer.config
        sides = 1 if config.mirror is None else 2
        if self.preset.degrees_per_bank_view is not None:
            return sides * math.ceil(max(config.rotation, 1) / self.preset.degrees_per_bank_view)
        views = round(rows / config.searched_features(len(subjects[0].points)) / len(subjects))
        return max(sides, min(views, _MOST_BANK_VIEWS))


def _stable_sample(subjects: Sequence[Subject], views: int) -> list[Subject]:
    """As many subjects as so many views allow. The sample changes little when a few subjects are added."""
    return sorted(subjects, key=lambda subject: subject.seed)[: views // _FEWEST_SAMPLE_VIEWS]


def _left_out(everyone: Sequence[Subject], subset: Sequence[Subject]) -> list[int]:
    return sorted({subject.seed for subject in everyone} - {subject.seed for subject in subset})


def _sources(
    subjects: Sequence[Subject], featurizer: KeypointFeaturizer, count: int, relight: bool
) -> list[AugmentedSubjects]:
    per_task = min(max(_VIEWS_PER_TASK // count, 1), _MOST_SUBJECTS_PER_TASK)
    return [AugmentedSubjects(some, featurizer, count, relight) for some in batches(subjects, per_task)]
