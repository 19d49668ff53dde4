"""Choosing an object model's inference parameters, and calibrating its scores, on held-out frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chainsdask.chains.learning import Learned
from chainsdask.chains.objects.detector import ObjectDetector, ObjectModel
from chainsdask.chains.objects.features import ObjectFeaturizer
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.presets import Preset
from chainsdask.core.method import Example, Scan, TaskRunner
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import Change, fields_among
from chainsdask.core.storable import Record, in_memory
from chainsdask.training.objects import UNCALIBRATED, Calibration, HeldOutMatches, calibrate, held_out_matches

# More frames choose and calibrate more surely, and each is searched whole.
_MOST_HELD_OUT = 160
_FRAMES_PER_TASK = 8
_BANDWIDTHS = (0.2, 0.13, 0.3)
# The first option stands unless another has this much more average precision. Less would follow the noise.
_LEAST_GAIN = 0.003


@dataclass(frozen=True)
class Tuned(Record):
    params: InferenceParams
    calibration: Calibration


@dataclass(frozen=True)
class _Matched(Record):
    by_option: tuple[HeldOutMatches, ...]


def tune_params(
    held: Sequence[Example],
    classes: Sequence[str],
    featurizer: ObjectFeaturizer,
    learned: Learned,
    preset: Preset,
    fixed: Change,
    runner: TaskRunner,
) -> Tuned:
    """`learned` must not have seen the `held` examples."""
    fixed_params = fields_among(InferenceParams, fixed)
    changes = [{**links, "bandwidth": width, **fixed_params} for links in preset.object_links for width in _BANDWIDTHS]
    options = list(dict.fromkeys(InferenceParams(**change) for change in changes))
    model = ObjectModel(featurizer, learned.encoder, learned.bank, options[0], UNCALIBRATED)
    jobs = [(some, classes, model, options) for some in batches(evenly(held, _MOST_HELD_OUT), _FRAMES_PER_TASK)]
    matched = runner.map("validate", _match, jobs)
    (tuned,) = runner.map("calibrate scores", _choose, [(matched, classes, options)])
    return tuned


def _match(
    examples: Sequence[Example], classes: Sequence[str], model: ObjectModel, options: Sequence[InferenceParams]
) -> _Matched:
    detector = ObjectDetector(in_memory(model))
    searched = [list(detector.search(example.read(), Scan())) for example in examples]
    by_option = []
    for params in options:
        found = [detector.vote(tiles, example.shape, params) for tiles, example in zip(searched, examples)]
        by_option.append(held_out_matches(examples, classes, found))
    return _Matched(tuple(by_option))


def _choose(matched: Sequence[_Matched], classes: Sequence[str], options: Sequence[InferenceParams]) -> Tuned:
    calibrations = [calibrate(matches, classes) for matches in zip(*(task.by_option for task in matched))]
    precisions = [(one.validation.get("ap50", 0) + one.validation.get("ap", 0)) / 2 for one in calibrations]
    best = int(np.argmax(precisions)) if max(precisions) > precisions[0] + _LEAST_GAIN else 0
    return Tuned(options[best], calibrations[best])
