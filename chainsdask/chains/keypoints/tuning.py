"""Choosing a part model's inference parameters on held-out subjects."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from chainsdask.chains.keypoints.held_out import HeldOut, with_limb_logits, with_settling_steps
from chainsdask.chains.keypoints.limbs import LimbClassifier
from chainsdask.chains.keypoints.validation import ParamsTrial, try_params
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.presets import Preset
from chainsdask.core.method import TaskRunner
from chainsdask.core.settings import Change, fields_among
from chainsdask.training.subjects import Subject
from chainsdask.training.tuning import Tuner, values_of

# Standard errors by which a change must win. Links have eight tries at it, and cost time on every frame.
_MARGIN = 1.0
_LINK_MARGIN = 2.5
# Of S far from the reference, for chains that are to start at it. At 0, a chain with one gap would count for nothing.
_SMALL_LEAK = 1e-3
# With no reference there is no position to go by, so slack springs are on unless they do harm.
_UNREFERENCED_STIFFNESS = 0.3
# Limbs choose among candidates, so they are learned only if some part's runner-up is this often the right one.
_FEWEST_MENDABLE = 2
_LEAST_MENDABLE_SHARE = 0.02
# Limbs can tell a faint peak from a strong false one, so they are offered more than springs are.
_LIMB_CANDIDATES = 9
_USUAL_LIMB_WEIGHT = 0.7

_ParamsTuner = Tuner[InferenceParams, ParamsTrial]


class TunedParams(NamedTuple):
    params: InferenceParams
    wants_limbs: bool


def tune_params(held: HeldOut, preset: Preset, fixed: Change, runner: TaskRunner) -> TunedParams:
    """All but those of the limbs."""
    tuner = Tuner(runner, "tune inference", try_params, held, fixed)
    referenced = held.featurizer.config.referenced
    params = InferenceParams(stiffness=0.0 if referenced else _UNREFERENCED_STIFFNESS)
    params = dataclasses.replace(params, **fields_among(InferenceParams, fixed))
    params = dataclasses.replace(params, settle=False)  # There are no limbs yet.
    if preset.always_links:
        params = _tune_widths_then_gain(params, tuner, referenced, fixed)
    else:
        params = _tune_links_then_widths(params, tuner, referenced, fixed)
    if "limb_weight" in fixed:
        return TunedParams(params, wants_limbs=fixed["limb_weight"] > 0)
    (trial,) = tuner.trials([params])
    enough = max(_FEWEST_MENDABLE, _LEAST_MENDABLE_SHARE * len(trial.losses))
    return TunedParams(params, wants_limbs=bool(trial.mendable.max() >= enough))


def _widths(referenced: bool) -> list[list[Change]]:
    groups = [
        values_of("reach", 0.35, 0.5, 0.7, 1.0, 2.0),
        values_of("bandwidth", 0.15, 0.25, 0.35),
        values_of("descriptor_width", 0.07, 0.15, 0.3),
        values_of("power", 0.5),
    ]
    if referenced:
        groups.append(values_of("source_width", 0.5, 1.0, 4.0))
    return groups


def _tune_widths_then_gain(
    params: InferenceParams, tuner: _ParamsTuner, referenced: bool, fixed: Change
) -> InferenceParams:
    """Chains of dense features are too slow to sum for every width, so the widths are chosen with no links."""
    params = tuner.improve(dataclasses.replace(params, gain=0.0), _widths(referenced), _MARGIN)
    params = dataclasses.replace(params, gain=fixed.get("gain", 1.0))
    gains = [*values_of("gain", 0.1, 10.0), {"gain": 100.0, "leak": _SMALL_LEAK if referenced else 1.0}]
    return tuner.improve(params, [gains], _MARGIN)


def _tune_links_then_widths(
    params: InferenceParams, tuner: _ParamsTuner, referenced: bool, fixed: Change
) -> InferenceParams:
    if fixed.get("gain") != 0:
        # Chains that start at the reference come first. Those that may start anywhere must then do better.
        for leak in (_SMALL_LEAK if referenced else 1.0, 1.0):
            links = [{"gain": gain, "leak": leak, "power": power} for gain in (3.0, 100.0) for power in (0.25, 0.7)]
            # Several often get every held-out frame right. The one that does so most clearly holds up best on others.
            params = tuner.improve(params, [links], _LINK_MARGIN, rank=lambda trial: trial.doubts)
    params = tuner.improve(params, [values_of("stiffness", 0.0, 0.3, 1.0, 3.0)], _MARGIN)
    groups = _widths(referenced)
    if params.gain:
        groups.append(values_of("link_width", 0.15, 0.6))
    return tuner.improve(params, groups, _MARGIN)


def tune_limbs(
    subjects: Sequence[Subject],
    held: HeldOut,
    params: InferenceParams,
    limbs: LimbClassifier,
    fixed: Change,
    runner: TaskRunner,
) -> tuple[InferenceParams, HeldOut]:
    """The parameters with limbs, and `held` as they need it; or both as they were, if limbs do not help."""
    limbed = dataclasses.replace(params, candidates=fixed.get("candidates", _LIMB_CANDIDATES))
    scored = with_limb_logits(subjects, held, limbed, limbs, runner)
    tuner = Tuner(runner, "tune the limbs", try_params, scored, fixed)
    weights = [values_of("limb_weight", 0.3, _USUAL_LIMB_WEIGHT, 1.5)]
    if not tuner.improve(limbed, weights, _MARGIN).limb_weight:
        return params, held
    limbed = dataclasses.replace(limbed, limb_weight=fixed.get("limb_weight", _USUAL_LIMB_WEIGHT))
    limbed = tuner.improve(limbed, weights, _MARGIN)
    limbed = tuner.improve(limbed, [values_of("stiffness", 0.0, 0.3, 1.0)], _MARGIN)

    settled = with_settling_steps(subjects, scored, limbed, limbs, runner)
    tuner = Tuner(runner, "tune the limbs", try_params, settled, fixed)
    limbed = dataclasses.replace(limbed, settle=fixed.get("settle", True))
    return tuner.improve(limbed, [values_of("settle", False)], _MARGIN), settled
