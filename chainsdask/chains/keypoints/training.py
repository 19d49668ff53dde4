"""Training a chains model of parts, and choosing its settings on held-out frame groups."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from chainsdask.chains.extractors import create_extractors, method_settings
from chainsdask.chains.keypoints.caching import cache_token_maps, cheap_ones
from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.keypoints.detector import KeypointModel
from chainsdask.chains.keypoints.effort import budget_for, refiner_budget_for
from chainsdask.chains.keypoints.feature_tuning import FeatureChoice, standing_choice, tune_features
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.held_out import hold_out
from chainsdask.chains.keypoints.learning import PartLearner
from chainsdask.chains.keypoints.limbs import whole_limbs
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.keypoints.proposer_training import fit_proposer
from chainsdask.chains.keypoints.refining import RefinerRequest, Validated, train_refiner
from chainsdask.chains.keypoints.tuning import tune_limbs, tune_params
from chainsdask.chains.keypoints.validation import Assessment, assess
from chainsdask.chains.presets import PRESETS, Preset
from chainsdask.chains.settings import ChainSettings, TrainingBudget
from chainsdask.core.catalogue import QUICK
from chainsdask.core.errors import UsageError
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change, Fraction, Positive, fields_among, given_settings
from chainsdask.core.storable import Packed
from chainsdask.evaluation.points import error_summary
from chainsdask.networks.refiner.budget import RefinerBudget
from chainsdask.networks.refiner.training import RefinerSetup
from chainsdask.training.crops import CropSettings, first_guess, fixed_crop
from chainsdask.training.subjects import Subject, split_subjects, subjects_of
from chainsdask.training.survey import survey_of

# For the refiner, a pose is at least this many units long, so that the crop around a lone part shows its surroundings.
_LEAST_POSE_UNITS = 2.0


@dataclasses.dataclass(frozen=True)
class Settings(CropSettings, ChainSettings):
    reach: Positive | None = None
    source_width: Positive | None = None
    leak: Fraction | None = None
    scout: bool = True
    """Whether a region proposer may be used."""
    stiffness: Annotated[float, msgspec.Meta(ge=0)] | None = None
    limb_weight: Annotated[float, msgspec.Meta(ge=0)] | None = None
    candidates: Annotated[int, msgspec.Meta(ge=1, le=32)] | None = None
    settle: bool | None = None
    refine: bool | None = None
    crops: Annotated[int, msgspec.Meta(ge=100)] | None = None


def check(training_set: TrainingSet) -> Change:
    """The user's settings."""
    given = given_settings(Settings, method_settings(training_set))
    if given.get("limb_weight") and not PRESETS[training_set.preset].has_limbs:
        raise UsageError(f"--preset {training_set.preset} has no limbs, so limb_weight can only be 0")
    if given.get("refine") and not PRESETS[training_set.preset].has_refiner:
        raise UsageError(f"--preset {training_set.preset} has no refiner, so refine can only be no")
    return fixed_crop(given, training_set)


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    preset = PRESETS[training_set.preset]
    subjects = subjects_of(training_set.examples, len(training_set.parts))
    guess = _first_guess(subjects, training_set)
    fixed = _fixed_settings(training_set, preset, guess)
    extractors = create_extractors(training_set, runner)

    choice = standing_choice(training_set.earlier, guess, len(subjects))
    planned = choice.subjects if choice else len(subjects)
    points = planned * len(training_set.parts)
    budget = budget_for(points, training_set.effort)
    budget = dataclasses.replace(budget, **fields_among(TrainingBudget, fixed))
    tolerance = fixed.get("tolerance", (choice.guess if choice else guess).tolerance)
    if choice:
        runner.say("these are mostly the frames of the model that was here, so its choices and features are kept")
    else:
        config = guess.changed(fields_among(KeypointFeatureConfig, fixed))
        if preset.tunes_features and training_set.effort != QUICK:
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
    model, held, assessment = _train_chains(cached.subjects, planned, learner, proposer, tolerance, fixed)
    validated = Validated(None, assessment.errors, assessment.right)
    if fixed.get("refine", preset.has_refiner and training_set.effort != QUICK):
        refiner_budget = refiner_budget_for(points, training_set.effort, budget)
        request = _refiner_request(subjects, guess, refiner_budget, fixed, training_set)
        validated = train_refiner(subjects, held, assessment, tolerance, request, runner)
        model = dataclasses.replace(model, refiner=validated.refiner)
    validation = error_summary(training_set.parts, validated.errors, validated.right)
    survey = survey_of(subjects, training_set, guess)
    return Trained(Packed.of(model), _chosen(model, training_set.parts), validation, plan=plan, survey=survey)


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


def _refiner_request(
    subjects: Sequence[Subject],
    guess: KeypointFeatureConfig,
    budget: RefinerBudget,
    fixed: Change,
    training_set: TrainingSet,
) -> RefinerRequest:
    """It goes by the labels and the user's settings. What miniature chains prefer says nothing of a network."""
    config = guess.changed(fields_among(KeypointFeatureConfig, fixed))
    unit = config.scale * float(np.median([subject.reference_width for subject in subjects]))
    setup = RefinerSetup(
        turns=config.rotation > 90,
        mirror=config.mirror,
        least_length=_LEAST_POSE_UNITS * unit,
        alone=not config.referenced and not training_set.has_several,
    )
    return RefinerRequest(setup, dataclasses.replace(budget, crops=fixed.get("crops", budget.crops)), "refine" in fixed)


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


class _Chains(NamedTuple):
    model: KeypointModel
    held: Sequence[Subject]
    assessment: Assessment
    """Of the twin, on those subjects."""


def _train_chains(
    subjects: Sequence[Subject],
    planned: int,
    learner: PartLearner,
    proposer: RegionProposer | None,
    tolerance: float,
    fixed: Change,
) -> _Chains:
    """A model of all the subjects, tuned and calibrated with a twin that has not seen some."""
    runner = learner.runner
    fitted, held = split_subjects(subjects)
    held = evenly(held, learner.preset.most_held_out)
    full, twin = learner.learn([subjects, fitted], planned)
    held_out = hold_out(held, learner.featurizer, twin, tolerance, runner)
    params, wants_limbs = tune_params(held_out, learner.preset, fixed, runner)

    limbs = None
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
    )
    return _Chains(model, held, assessment)


def _chosen(model: KeypointModel, parts: Sequence[str]) -> dict[str, Any]:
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
