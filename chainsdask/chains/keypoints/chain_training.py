"""Training the chains of a model of parts, and choosing their settings on held-out frame groups."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from chainsdask.chains.bank_building import BankChunk, with_shards
from chainsdask.chains.extractors import create_extractors
from chainsdask.chains.keypoints import effort
from chainsdask.chains.keypoints.caching import cache_token_maps, cheap_ones
from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.keypoints.feature_tuning import FeatureChoice, standing_choice, tune_features
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.held_out import hold_out
from chainsdask.chains.keypoints.learning import PartLearner
from chainsdask.chains.keypoints.limbs import whole_limbs
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.keypoints.proposer_training import fit_proposer
from chainsdask.chains.keypoints.settings import check
from chainsdask.chains.keypoints.tuning import tune_limbs, tune_params
from chainsdask.chains.keypoints.validation import Assessment, assess
from chainsdask.chains.presets import PRESETS, Preset
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.method import TaskRunner, TrainingSet
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change, fields_among
from chainsdask.core.storable import Packed
from chainsdask.index.shards import expect_rows
from chainsdask.training.crops import first_guess
from chainsdask.training.subjects import Subject, split_subjects


class TrainedChains(NamedTuple):
    """Neither model has any network but its perceptrons."""

    model: KeypointModel
    twin: KeypointModel
    """It has not seen the `held` subjects."""
    held: Sequence[Subject]
    assessment: Assessment
    """Of the twin, on those subjects."""
    plan: Mapping[str, Any]
    """For `Trained.plan`."""
    chunks: Sequence[BankChunk]

    def finished(self, model: KeypointModel, runner: TaskRunner) -> Packed:
        """Its model, with any networks that have been added, and now with its bank's shards."""
        return Packed.of(dataclasses.replace(model, bank=with_shards(model.bank, self.chunks, runner)))


def train_chains(
    subjects: Sequence[Subject], training_set: TrainingSet, runner: TaskRunner, tunes_features: bool
) -> TrainedChains:
    preset = PRESETS[training_set.preset]
    guess = _first_guess(subjects, training_set)
    fixed = _fixed_settings(training_set, preset, guess)
    extractors = create_extractors(training_set, runner)

    choice = standing_choice(training_set.earlier, guess, len(subjects))
    planned = choice.subjects if choice else len(subjects)
    budget = effort.budget_for(planned * len(training_set.parts), training_set.effort)
    budget = dataclasses.replace(budget, **fields_among(TrainingBudget, fixed))
    expect_rows(budget.rows, runner)
    tolerance = fixed.get("tolerance", (choice.guess if choice else guess).tolerance)
    if choice:
        runner.say("these are mostly the frames of the model that was here, so its choices and features are kept")
    else:
        config = guess.changed(fields_among(KeypointFeatureConfig, fixed))
        if preset.tunes_features and tunes_features:
            config = tune_features(config, cheap_ones(extractors), subjects, preset, budget, tolerance, fixed, runner)
        choice = FeatureChoice(guess, config, planned)

    shapes = [example.shape for example in training_set.examples]
    proposer = None
    if preset.proposes_regions and fixed["scout"] and not choice.config.referenced:
        cheap = KeypointFeaturizer(choice.config, cheap_ones(extractors))
        proposer = _train_proposer(subjects, cheap, shapes[0], preset, runner)
    window_radius = proposer.radius if proposer else None
    featurizer = KeypointFeaturizer(choice.config, extractors)
    cached = cache_token_maps(subjects, shapes, featurizer, window_radius, choice.extractor_plan, runner)
    plan = msgspec.to_builtins(dataclasses.replace(choice, extractor_plan=cached.plan))

    learner = PartLearner(cached.featurizer, preset, budget, runner)
    return _fit_and_tune(cached.subjects, planned, learner, proposer, tolerance, fixed, plan)


def _first_guess(subjects: Sequence[Subject], training_set: TrainingSet) -> KeypointFeatureConfig:
    guess = KeypointFeatureConfig(**vars(first_guess(subjects, training_set)))
    if guess.referenced:
        return guess
    # With no reference, a feature has no position to go by. Held-out frames of the same videos do not show how much
    # a wider patch then helps in other videos, so it is always there.
    return dataclasses.replace(guess, context=1)


def _fixed_settings(training_set: TrainingSet, preset: Preset, guess: KeypointFeatureConfig) -> Change:
    """Those that validation may not change: the preset's, the user's and the method's, with the last winning."""
    fixed = dict(preset.part_settings)
    if guess.rotation <= 90:
        fixed.update(preset.upright_settings)
    fixed.update(check(training_set))
    if training_set.method == "star":
        fixed.update(gain=0.0, limb_weight=0.0)
    return fixed


def _train_proposer(
    subjects: Sequence[Subject],
    featurizer: KeypointFeaturizer,
    shape: tuple[int, int],
    preset: Preset,
    runner: TaskRunner,
) -> RegionProposer | None:
    fitted, held = split_subjects(subjects)
    job = fitted, evenly(held, preset.most_held_out), featurizer, shape
    (fit,) = runner.map("fit the region proposer", fit_proposer, [job])
    return fit.proposer


def _fit_and_tune(
    subjects: Sequence[Subject],
    planned: int,
    learner: PartLearner,
    proposer: RegionProposer | None,
    tolerance: float,
    fixed: Change,
    plan: Mapping[str, Any],
) -> TrainedChains:
    """A model of all the subjects, tuned and calibrated with a twin that has not seen some."""
    runner = learner.runner
    fitted, held = split_subjects(subjects)
    held = evenly(held, learner.preset.most_held_out)
    full, twin = learner.learn([subjects, fitted], planned)
    held_out = hold_out(held, learner.featurizer, twin, tolerance, runner)
    params, wants_limbs = tune_params(held_out, learner.preset, fixed, runner)

    limbs = twin_limbs = None
    if wants_limbs and any(len(whole_limbs(subject.points, full.springs.parents)) for subject in fitted):
        full_limbs, twin_limbs = learner.learn_limbs([subjects, fitted], twin)
        params, held_out = tune_limbs(held, held_out, params, twin_limbs, fixed, runner)
        if params.limb_weight:
            limbs = full_limbs

    (assessment,) = runner.map("calibrate scores", assess, [(held_out, params)])
    model = KeypointModel(
        featurizer=learner.featurizer,
        proposer=proposer,
        encoder=full.encoder,
        bank=full.bank,
        params=params,
        springs=full.springs,
        limbs=limbs,
        scorer=assessment.scorer,
        tolerance=tolerance,
        refiner=None,
        finder=None,
    )
    twin_model = dataclasses.replace(
        model, encoder=twin.encoder, bank=twin.bank, springs=twin.springs, limbs=twin_limbs if limbs else None
    )
    return TrainedChains(model, twin_model, held, assessment, plan, full.chunks)


def chosen_settings(model: KeypointModel, parts: Sequence[str]) -> dict[str, Any]:
    """As the settings that would fix the same choices."""
    config = model.featurizer.config
    chosen = config.described(parts)
    chosen.update(context=config.context, selection=config.selection, **vars(model.params))
    if not config.referenced:
        del chosen["source_width"], chosen["leak"]
        chosen["scout"] = model.proposer is not None
    chosen["refine"] = model.refiner is not None
    chosen["tolerance"] = model.tolerance
    return chosen
