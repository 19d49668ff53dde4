"""What training a model of parts chooses on held-out frames, and when an earlier model's choices still stand."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from chainsdask.chains.kernels import Kernels
from chainsdask.chains.keypoints.learner import MINIATURE, try_recipe, with_limbs
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.keypoints.validation import HeldOut, judge_held_out, settle_held_out, try_kernels
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.method import Bundle, TaskRunner
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change, fields_among
from chainsdask.training.crops import SLIGHT_ROTATION
from chainsdask.training.subjects import Subject, radius_holding, split_subjects
from chainsdask.training.tuning import Tuner, values_of

MOST_TRIED = 64
# Standard errors by which a change must win. Recipes are tried on miniature models, which says less.
# Links have eight tries at it, and cost time on every frame.
_RECIPE_MARGIN, _LINK_MARGIN, _KERNEL_MARGIN = 2.0, 2.5, 1.0
_MOST_GROWTH, _MOST_DRIFT = 1.5, 0.12
# Limbs can tell a faint peak from a strong false one, so they are offered more than springs are.
_LIMB_CANDIDATES, _USUAL_LIMB_WEIGHT = 9, 0.7


@dataclasses.dataclass(frozen=True)
class Plan:
    """The recipe that was chosen, from what first guess, and for how many subjects."""

    guess: Recipe
    recipe: Recipe
    subjects: int


def kept_plan(earlier: Mapping[str, Any], guess: Recipe, subjects: int) -> Plan | None:
    """The earlier plan, unless the labels have since grown by half, or now suggest another framing."""
    if not earlier:
        return None
    plan = msgspec.convert(earlier, Plan)
    drifts = guess.scale / plan.guess.scale, (guess.radius or 1) / (plan.guess.radius or 1)
    alike = (guess.rotation, guess.mirror) == (plan.guess.rotation, plan.guess.mirror)
    near = all(abs(math.log(drift)) < _MOST_DRIFT for drift in drifts)
    return plan if alike and near and subjects <= _MOST_GROWTH * plan.subjects else None


def choose_recipe(
    guess: Recipe, subjects: Sequence[Subject], fixed: Change, effort: TrainingBudget, runner: TaskRunner
) -> Recipe:
    recipe, (fitted, held) = guess.changed(fields_among(Recipe, fixed)), split_subjects(subjects)
    if recipe.paper:
        return recipe
    miniature = TrainingBudget(*map(min, dataclasses.astuple(effort), dataclasses.astuple(MINIATURE)))
    context = fitted, evenly(held, MOST_TRIED), fixed.get("tolerance", guess.tolerance), miniature, recipe
    tuner = Tuner(runner, "try settings", try_recipe, *context)
    recipe = tuner.improve(recipe, [values_of("context", 1, 2)], fixed, _RECIPE_MARGIN)
    groups = [
        values_of("scale", round(recipe.scale / 1.4, 2)),
        values_of("rotation", SLIGHT_ROTATION if recipe.rotation > 90 else 25.0),
        values_of("mirror", None),
        values_of("radius", radius_holding(0.9, subjects)) if recipe.radius else [],
    ]
    return tuner.improve(recipe, groups, fixed, _RECIPE_MARGIN)


def choose_kernels(held: HeldOut, runner: TaskRunner, fixed: Change) -> tuple[Kernels, int]:
    """The kernels, and the most held-out subjects in which one part's runner-up is right where its choice is wrong."""
    tuner = Tuner(runner, "calibrate kernels", try_kernels, held)
    kernels = _choose_widths(held, tuner, fixed)
    return kernels, 0 if "limb_weight" in fixed else int(tuner.results([kernels])[0]["mendable"].max())


def choose_limbs(
    subjects: Sequence[Subject], held: HeldOut, kernels: Kernels, limbs: Bundle, runner: TaskRunner, fixed: Change
) -> tuple[Kernels, HeldOut]:
    """The kernels with limbs, and `held` as they need it; or both as they were, if limbs do not help."""
    trying = dataclasses.replace(kernels, candidates=fixed.get("candidates", _LIMB_CANDIDATES))
    judged = with_limbs(judge_held_out, subjects, held, trying, limbs, runner)
    tuner = Tuner(runner, "calibrate the limbs", try_kernels, judged)
    weights = [values_of("limb_weight", 0.3, _USUAL_LIMB_WEIGHT, 1.5)]
    if not tuner.improve(trying, weights, fixed, _KERNEL_MARGIN).limb_weight:
        return kernels, held
    trying = dataclasses.replace(trying, limb_weight=fixed.get("limb_weight", _USUAL_LIMB_WEIGHT))
    trying = tuner.improve(trying, weights, fixed, _KERNEL_MARGIN)
    trying = tuner.improve(trying, [values_of("stiffness", 0.0, 0.3, 1.0)], fixed, _KERNEL_MARGIN)
    settled = with_limbs(settle_held_out, subjects, judged, trying, limbs, runner)
    tuner = Tuner(runner, "calibrate the limbs", try_kernels, settled)
    trying = dataclasses.replace(trying, settle=fixed.get("settle", True))
    return tuner.improve(trying, [values_of("settle", False)], fixed, _KERNEL_MARGIN), settled


def _choose_widths(held: HeldOut, tuner: Tuner, fixed: Change) -> Kernels:
    referenced, paper = held.recipe.radius is not None, held.recipe.paper
    widths = [
        values_of("reach", 0.35, 0.5, 0.7, 1.0, 2.0),
        values_of("bandwidth", 0.15, 0.25, 0.35),
        values_of("descriptor_width", 0.07, 0.15, 0.3),
        values_of("source_width", 0.5, 1.0, 4.0) if referenced else [],
        values_of("power", 0.5),
    ]
    leak = 1e-3 if referenced else 1.0
    links = [{"gain": gain, "leak": leak, "power": power} for gain in (3.0, 100.0) for power in (0.25, 0.7)]
    kernels = dataclasses.replace(Kernels(stiffness=0.0 if referenced else 0.3), **fields_among(Kernels, fixed))
    kernels = dataclasses.replace(kernels, settle=False)  # There are no limbs yet.
    if paper:
        # Its chains are too slow to sum for every width, and it has no gain of 0.
        kernels = tuner.improve(dataclasses.replace(kernels, gain=0.0), widths, fixed, _KERNEL_MARGIN)
        kernels = dataclasses.replace(kernels, gain=fixed.get("gain", 1.0))
        return tuner.improve(
            kernels, [[*values_of("gain", 0.1, 10.0), {"gain": 100.0, "leak": leak}]], fixed, _KERNEL_MARGIN
        )
    # Chains that start at the reference come first. Those that may start anywhere must then do better.
    # Several often get every held-out frame right, and the one that does so most clearly holds up best on others.
    for options in (links, [link | {"leak": 1.0} for link in links]) if fixed.get("gain") != 0 else ():
        kernels = tuner.improve(kernels, [options], fixed, _LINK_MARGIN, rank="doubts")
    kernels = tuner.improve(kernels, [values_of("stiffness", 0.0, 0.3, 1.0, 3.0)], fixed, _KERNEL_MARGIN)
    link_widths = values_of("link_width", 0.15, 0.6) if kernels.gain else []
    return tuner.improve(kernels, [*widths, link_widths], fixed, _KERNEL_MARGIN)
