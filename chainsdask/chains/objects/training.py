"""Training a chains model of whole objects."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Annotated

import cv2
import msgspec
import numpy as np

from chainsdask.chains.bank_building import with_shards
from chainsdask.chains.encoder import unit_rows
from chainsdask.chains.encoder_training import EncoderConfig
from chainsdask.chains.extractors import create_extractors, dropout_for, method_settings
from chainsdask.chains.learning import Learned, ModelFrames, learn
from chainsdask.chains.objects.config import ObjectFeatureConfig
from chainsdask.chains.objects.detector import ObjectModel
from chainsdask.chains.objects.extraction import AugmentedExamples
from chainsdask.chains.objects.features import ObjectFeaturizer
from chainsdask.chains.objects.tuning import tune_params
from chainsdask.chains.presets import PRESETS, Preset
from chainsdask.chains.settings import ChainSettings, TrainingBudget
from chainsdask.core import boxes
from chainsdask.core.method import Example, TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import Change, Fraction, Pixels, Ratio, fields_among, given_settings
from chainsdask.core.storable import Packed, Record
from chainsdask.index.shards import expect_rows
from chainsdask.training.objects import is_clipped, is_cropped, size_range, split_boxed, usable_boxes

_BUDGET = TrainingBudget(views=4000, steps=4000, rows=200_000)
# The encoder's samples come from so many examples. More show it more scenes, with fewer features from each.
_MOST_SAMPLED_EXAMPLES = 1500
_BACKGROUND_SAMPLES_PER_VIEW = 20
_BANK_ROWS_PER_VIEW = 100
_MOST_VIEWS_PER_OBJECT = 64
_FEWEST_BACKGROUND_PER_EXAMPLE = 8
# Frames whose thumbnails correlate by more than this are taken to show the same scene.
_SAME_SCENE = 0.75
_MOST_SCENES_COMPARED = 48
# An object's size in units: more give smaller patches, which say less each and bend more.
_SPAN = 2.5
_SPAN_WITH_CONTEXT = 2.0


@dataclasses.dataclass(frozen=True)
class Settings(ChainSettings):
    span: Annotated[float, msgspec.Meta(ge=1, le=8)] | None = None
    clipped: bool | None = None
    colour: bool | None = None
    least_size: Pixels | None = None
    most_size: Pixels | None = None
    scale_step: Ratio | None = None
    overlap: Fraction | None = None


def check(training_set: TrainingSet) -> Change:
    """The user's settings."""
    return given_settings(Settings, method_settings(training_set))


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    preset = PRESETS[training_set.preset]
    fixed = {**preset.object_settings, **check(training_set)}
    if training_set.method == "star":
        fixed["gain"] = 0.0
    fitted, held = split_boxed(training_set.examples, training_set.classes)
    config = _feature_config(training_set, preset, fixed, runner)
    featurizer = ObjectFeaturizer(config, create_extractors(training_set, runner))
    budget = dataclasses.replace(_BUDGET, **fields_among(TrainingBudget, fixed))
    expect_rows(budget.rows, runner)
    full, twin = _learn(training_set, set(fitted), featurizer, preset, budget, runner)
    tuned = tune_params(held, training_set.classes, featurizer, twin, preset, fixed, runner)

    calibration = tuned.calibration
    bank = with_shards(full.bank, full.chunks, runner)
    model = ObjectModel(featurizer, full.encoder, bank, tuned.params, calibration.curve)
    least_size, most_size = config.sizes
    chosen = {"least_size": least_size, "most_size": most_size} | vars(config) | vars(tuned.params)
    return Trained(Packed.of(model), fields_among(Settings, chosen), calibration.validation, calibration.threshold)


def _feature_config(
    training_set: TrainingSet, preset: Preset, fixed: Change, runner: TaskRunner
) -> ObjectFeatureConfig:
    examples = training_set.examples
    classes = training_set.classes
    labelled = usable_boxes(examples, classes)
    least, most = size_range(labelled)
    least = fixed.get("least_size", least)
    most = max(fixed.get("most_size", most), least)
    config = ObjectFeatureConfig(_SPAN, (least, most), clipped=is_clipped(examples, classes))
    if preset.patch_pixels is not None:
        span = np.clip(np.median(boxes.sizes(labelled)) / preset.patch_pixels, 2, 5)
        config = dataclasses.replace(config, span=round(float(span), 2), search_stride=config.stride)
    if preset.tunes_features and not is_cropped(examples, classes):
        # From a few backgrounds, wide patches and colour would learn the scenes in place of the objects.
        (scenes,) = runner.map("compare scenes", _compare_scenes, [(evenly(examples, _MOST_SCENES_COMPARED),)])
        if scenes.likeness < _SAME_SCENE:
            config = dataclasses.replace(config, span=_SPAN_WITH_CONTEXT, context=1, colour=True)
    return dataclasses.replace(config, **fields_among(ObjectFeatureConfig, fixed))


@dataclasses.dataclass(frozen=True)
class _Scenes(Record):
    likeness: float
    """How well the typical image's thumbnail correlates with that of the one most like it."""


def _compare_scenes(examples: Sequence[Example]) -> _Scenes:
    thumbnails = np.array(
        [cv2.resize(example.read(), (32, 32), interpolation=cv2.INTER_AREA).mean(2).ravel() for example in examples]
    )
    thumbnails = unit_rows(thumbnails - thumbnails.mean(1, keepdims=True))
    correlations = thumbnails @ thumbnails.T
    np.fill_diagonal(correlations, -1)
    return _Scenes(float(np.median(correlations.max(1))))


def _learn(
    training_set: TrainingSet,
    fitted: Collection[Example],
    featurizer: ObjectFeaturizer,
    preset: Preset,
    budget: TrainingBudget,
    runner: TaskRunner,
) -> list[Learned]:
    """A model of all the examples, and its twin of the `fitted` ones alone."""
    classes = training_set.classes

    def sources(
        numbered: Sequence[tuple[int, Example]], views: int, background: int
    ) -> tuple[list[AugmentedExamples], list[AugmentedExamples]]:
        """Tasks for the fitted examples and for the others, with so many views and background features in all."""
        objects = len(usable_boxes([example for _, example in numbered], classes))
        per_object = min(views / max(objects, 1), _MOST_VIEWS_PER_OBJECT)
        per_example = max(background // len(numbered), _FEWEST_BACKGROUND_PER_EXAMPLE)
        per_task = min(max(len(numbered) // 16, 2), 64)

        def tasks(are_fitted: bool) -> list[AugmentedExamples]:
            chosen = [(number, example) for number, example in numbered if (example in fitted) == are_fitted]
            return [
                AugmentedExamples(some, classes, featurizer, preset, per_object, per_example)
                for some in batches(chosen, per_task)
            ]

        return tasks(are_fitted=True), tasks(are_fitted=False)

    numbered = list(enumerate(training_set.examples))
    # Half the budget's views are for the first samples, and half for the mined ones.
    fitted_samples, held_samples = sources(
        evenly(numbered, _MOST_SAMPLED_EXAMPLES), budget.views // 2, _BACKGROUND_SAMPLES_PER_VIEW * budget.views
    )
    bank_views = max(budget.rows // _BANK_ROWS_PER_VIEW, 2 * len(usable_boxes(training_set.examples, classes)))
    fitted_bank, held_bank = sources(numbered, bank_views, budget.rows * preset.background_multiple // 2)
    held = [number for number, example in numbered if example not in fitted]
    models = [ModelFrames([], fitted_bank + held_bank), ModelFrames(held, fitted_bank)]
    steps = budget.steps if preset.learns_embedding else 0
    config = EncoderConfig(steps, budget.width, dropout_for(featurizer.extractors))
    return learn(
        fitted_samples + held_samples, models, config, featurizer.config.selection, runner, mine_negatives=True
    )
