"""Training a chains model of parts, and choosing its settings on held-out runs of frames."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from chainsdask.chains.keypoints.choices import (
    MOST_TRIED,
    Plan,
    choose_kernels,
    choose_limbs,
    choose_recipe,
    kept_plan,
)
from chainsdask.chains.keypoints.learner import budget_for, hold_out, learn, learn_limbs
from chainsdask.chains.keypoints.network import TOKENS, coverage_for, impressed
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.keypoints.scout import fit_scout
from chainsdask.chains.keypoints.validation import assess
from chainsdask.chains.settings import ChainSettings, TrainingBudget
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle, TaskRunner, Trained, TrainingSet, under
from chainsdask.core.sequences import evenly
from chainsdask.core.settings import Change, Fraction, Positive, fields_among, given_settings
from chainsdask.core.storable import Packed
from chainsdask.evaluation.points import error_summary
from chainsdask.training.crops import CropSettings, first_guess, fixed_crop
from chainsdask.training.subjects import Subject, split_subjects, subjects_of

_OF_REFERENCES = ("source_width", "leak")
_MOST_HELD = 160
# Limbs choose among candidates, so they are learned only if some part's runner-up is often the right one.
_FEWEST_MENDABLE, _MENDABLE_SHARE = 2, 0.02


@dataclasses.dataclass(frozen=True)
class Settings(CropSettings, ChainSettings):
    reach: Positive | None = None
    source_width: Positive | None = None
    leak: Fraction | None = None
    scout: bool = True
    stiffness: Annotated[float, msgspec.Meta(ge=0)] | None = None
    limb_weight: Annotated[float, msgspec.Meta(ge=0)] | None = None
    candidates: Annotated[int, msgspec.Meta(ge=1, le=32)] | None = None
    settle: bool | None = None
    tokens: Annotated[int, msgspec.Meta(ge=16, le=4096)] = TOKENS


def check(lesson: TrainingSet) -> dict[str, Any]:
    given = given_settings(Settings, lesson.settings)
    if lesson.preset and given.get("limb_weight"):
        raise UsageError(f"--preset {lesson.preset} has no limbs, so limb_weight can only be 0")
    return fixed_crop(given, lesson)


def train(lesson: TrainingSet, runner: TaskRunner) -> Trained:
    given, subjects = check(lesson), subjects_of(lesson.examples, len(lesson.parts))
    guess = Recipe(**vars(first_guess(subjects, lesson)))
    # With no reference, a feature has no position to go by. Held-out frames of the same videos do not show how much
    # a wider patch then helps in other videos, so it is always there, and so are slack springs unless they do harm.
    guess = guess if guess.radius else dataclasses.replace(guess, context=1)
    fixed = _fixed(given, lesson, guess)
    plan = kept_plan(lesson.earlier, guess, len(subjects))
    points = (plan.subjects if plan else len(subjects)) * len(lesson.parts)
    effort = dataclasses.replace(budget_for(points), **fields_among(TrainingBudget, fixed))
    if plan:
        runner.say("these are mostly the frames of the model that was here, so its choices and features are kept")
    else:
        plan = Plan(guess, choose_recipe(guess, subjects, fixed, effort, runner), len(subjects))
    recipe, tolerance, arrays = plan.recipe, given.get("tolerance", plan.guess.tolerance), dict[str, Any]()
    if recipe.radius is None and not recipe.paper and given["scout"]:
        arrays |= under("scout", _scout(subjects, recipe, lesson, runner))
    if lesson.backbone:
        recipe = _covering(recipe, subjects, lesson, arrays.get("scout.radius"), given["tokens"])
        subjects, backbone = impressed(subjects, recipe, lesson.backbone, runner)
        arrays |= under("backbone", backbone)
    fitted, held = split_subjects(subjects)
    held = evenly(held, MOST_TRIED // 2 if recipe.paper else _MOST_HELD)
    whole, partial = learn([subjects, fitted], recipe, effort, runner, plan.subjects)
    searched = hold_out(held, partial, recipe, tolerance, runner)
    kernels, mendable = choose_kernels(searched, runner, fixed)
    wanted = fixed.get("limb_weight", mendable >= max(_FEWEST_MENDABLE, _MENDABLE_SHARE * len(held)))
    if wanted and _shows_limbs(fitted, whole.springs["parents"]):
        limbs, partial_limbs = learn_limbs([subjects, fitted], partial, recipe, effort, runner)
        kernels, searched = choose_limbs(held, searched, kernels, partial_limbs, runner, fixed)
        arrays |= under("limbs", limbs) if kernels.limb_weight else {}
    (report,) = runner.map("calibrate scores", assess, [(searched, kernels)])
    arrays |= {"recipe": dataclasses.asdict(recipe), "kernels": dataclasses.asdict(kernels), "tolerance": tolerance}
    arrays |= under("encoder", whole.encoder) | under("memory", whole.memory) | under("springs", whole.springs)
    chosen = recipe.described(lesson.parts) | {"context": recipe.context, "selection": recipe.selection}
    chosen |= {key: value for key, value in vars(kernels).items() if recipe.radius or key not in _OF_REFERENCES}
    chosen |= {} if recipe.radius else {"scout": "scout.radius" in arrays}
    return Trained(
        Packed(arrays | {"curve": report["curve"]}),
        chosen | {"tolerance": tolerance},
        error_summary(lesson.parts, report["errors"], report["right"]),
        plan=dataclasses.asdict(dataclasses.replace(plan, recipe=recipe)),
    )


def _scout(subjects: Sequence[Subject], recipe: Recipe, lesson: TrainingSet, runner: TaskRunner) -> Bundle:
    fitted, held = split_subjects(subjects)
    job = fitted, evenly(held, _MOST_HELD), recipe, lesson.examples[0].shape
    return runner.map("learn a first pass", fit_scout, [job])[0]


def _covering(
    recipe: Recipe, subjects: Sequence[Subject], lesson: TrainingSet, window: float | None, tokens: int
) -> Recipe:
    """The recipe with what a backbone is to see. An earlier plan's stands, unless a scout has come or gone."""
    if recipe.coverage and (recipe.radius or bool(window) == bool(recipe.coverage.bounds)):
        return recipe
    shapes = [example.shape for example in lesson.examples]
    return dataclasses.replace(recipe, coverage=coverage_for(subjects, shapes, recipe, window, tokens))


def _shows_limbs(subjects: Sequence[Subject], parents: Sequence[int]) -> bool:
    seen = np.isfinite([subject.points[:, 0] for subject in subjects])
    return bool((seen & seen[:, list(parents)] & (np.array(parents) >= 0)).any())


def _fixed(given: Change, lesson: TrainingSet, guess: Recipe) -> dict[str, Any]:
    """The settings that validation may not change: the preset's, the method's and the user's."""
    fixed: dict[str, Any] = {}
    if lesson.preset == "paper":
        fixed = {"paper": True, "selection": "ratio", "inference": "entrywise", "power": 1.0, "stiffness": 0.0}
        fixed |= {"size_jitter": 0.0, "limb_weight": 0.0}
        fixed |= {} if guess.rotation > 90 else {"rotation": 0.0, "mirror": None}
    return {**fixed, **given} | ({"gain": 0.0, "limb_weight": 0.0} if lesson.method == "star" else {})
