"""Choosing a part model's features, by training miniature models; and when an earlier model's choice still stands."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.held_out import hold_out
from chainsdask.chains.keypoints.learning import PartLearner
from chainsdask.chains.keypoints.validation import try_params
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.presets import Preset
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.method import InlineRunner, TaskRunner
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change
from chainsdask.features.extractor import StoredExtractor
from chainsdask.training.subjects import Subject, radius_holding, split_subjects
from chainsdask.training.tuning import Trial, Tuner, values_of

# A larger miniature, tried on more subjects, is more like the full model, and there are seven to train.
_MINIATURE = TrainingBudget(views=240, steps=500, rows=24_000)
_MOST_HELD_OUT = 64
# Standard errors by which a change must win. It is high, since a miniature says less than the full model would.
_MARGIN = 2.0
# A miniature is judged by the best of these, so that no config loses for want of springs or links.
_PARAMS_TRIED = (InferenceParams(), InferenceParams(stiffness=1.0), InferenceParams(gain=30.0, leak=1e-3, power=0.5))
# An earlier choice stands until the subjects grow by this ratio, or their scale or radius moves by this natural log.
# Wider limits reuse more stored features, and keep a choice that fits the labels less well.
_MOST_GROWTH = 1.5
_MOST_DRIFT = 0.12


@dataclasses.dataclass(frozen=True)
class FeatureChoice:
    """A model's `Trained.plan`."""

    guess: KeypointFeatureConfig
    """What the labels suggested."""
    config: KeypointFeatureConfig
    subjects: int
    """How many there were."""
    extractor_plan: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def standing_choice(earlier: Mapping[str, Any], guess: KeypointFeatureConfig, subjects: int) -> FeatureChoice | None:
    """The earlier one, unless the labels have since grown by half, or now suggest another crop."""
    if not earlier:
        return None
    choice = msgspec.convert(earlier, FeatureChoice)
    if guess.rotation != choice.guess.rotation or guess.mirror != choice.guess.mirror:
        return None
    ratios = guess.scale / choice.guess.scale, (guess.radius or 1) / (choice.guess.radius or 1)
    if any(abs(math.log(ratio)) >= _MOST_DRIFT for ratio in ratios):
        return None
    return choice if subjects <= _MOST_GROWTH * choice.subjects else None


@dataclasses.dataclass(frozen=True)
class _Miniature:
    """What the trials have in common."""

    fitted: Sequence[Subject]
    held: Sequence[Subject]
    start: KeypointFeaturizer
    preset: Preset
    budget: TrainingBudget
    tolerance: float


def tune_features(
    config: KeypointFeatureConfig,
    extractors: tuple[StoredExtractor, ...],
    subjects: Sequence[Subject],
    preset: Preset,
    budget: TrainingBudget,
    tolerance: float,
    fixed: Change,
    runner: TaskRunner,
) -> KeypointFeatureConfig:
    fitted, held = split_subjects(subjects)
    small = TrainingBudget(*map(min, dataclasses.astuple(budget), dataclasses.astuple(_MINIATURE)))
    start = KeypointFeaturizer(config, extractors)
    miniature = _Miniature(fitted, evenly(held, _MOST_HELD_OUT), start, preset, small, tolerance)
    tuner = Tuner(runner, "try settings", _try_config, miniature, fixed)
    config = tuner.improve(config, [values_of("context", 1, 2)], _MARGIN)
    groups = [
        values_of("scale", round(config.scale / 1.4, 2)),
        values_of("mirror", None),
    ]
    # Fewer headings are never tried: held-out frames may well face as few ways as the rest, and new ones will not.
    if config.rotation <= 90:
        groups.append(values_of("rotation", 25.0))
    if config.referenced:
        groups.append(values_of("radius", radius_holding(0.9, subjects)))
    return tuner.improve(config, groups, _MARGIN)


def _try_config(miniature: _Miniature, config: KeypointFeatureConfig) -> Trial:
    # Mirrored views are extra, as they are in full. Sharing a miniature's budget would count against them.
    start = miniature.start.config
    share = 0.5 if start.mirror and config.mirror is None else 1.0
    views = max(round(miniature.budget.views * share), 32)
    budget = dataclasses.replace(miniature.budget, views=views, rows=round(miniature.budget.rows * share))
    bank_views = budget.rows // config.searched_features(len(miniature.fitted[0].points))
    subjects = evenly(miniature.fitted, max(bank_views // 2, 2))

    featurizer = KeypointFeaturizer(config, miniature.start.extractors)
    (model,) = PartLearner(featurizer, miniature.preset, budget, InlineRunner()).learn([subjects], len(subjects))
    held = hold_out(miniature.held, featurizer, model, miniature.tolerance, InlineRunner())
    return Trial(min((try_params(held, params).losses for params in _PARAMS_TRIED), key=np.sum))
