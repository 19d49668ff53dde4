"""Training a chains model of parts, and choosing its settings on held-out runs of frames."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from chainsdask.chains.kernels import Kernels
from chainsdask.chains.parts.learner import EFFORT, MINIATURE, hold_out, learn, try_recipe
from chainsdask.chains.parts.recipe import Recipe
from chainsdask.chains.parts.scout import fit_scout
from chainsdask.chains.parts.validation import HeldOut, assess, try_kernels
from chainsdask.chains.settings import ChainSettings, Effort
from chainsdask.choosing import Change, Chooser, Fraction, Positive, fields_among, given_settings, values_of
from chainsdask.evaluation.points import error_summary
from chainsdask.method import Lesson, Trained, Workshop, evenly, under
from chainsdask.subjects import (
    SLIGHT_ROTATION,
    FramingSettings,
    Subject,
    first_guess,
    fixed_framing,
    radius_holding,
    split_subjects,
    subjects_of,
)

_OF_REFERENCES = ("source_width", "leak")
_MOST_HELD, _MOST_TRIED = 160, 64
# Standard errors by which a change must win. Recipes are tried on miniature models, which says less.
# Links have eight tries at it, and cost time on every frame.
_RECIPE_MARGIN, _LINK_MARGIN, _KERNEL_MARGIN = 2.0, 2.5, 1.0


@dataclasses.dataclass(frozen=True)
class Settings(FramingSettings, ChainSettings):
    reach: Positive | None = None
    source_width: Positive | None = None
    leak: Fraction | None = None
    scout: bool = True
    stiffness: Annotated[float, msgspec.Meta(ge=0)] | None = None


def check(lesson: Lesson) -> dict[str, Any]:
    return fixed_framing(given_settings(Settings, lesson.settings), lesson.parts)


def train(lesson: Lesson, workshop: Workshop) -> Trained:
    given = check(lesson)
    subjects = subjects_of(lesson.examples, len(lesson.parts))
    fitted, held = split_subjects(subjects)
    guess = Recipe(**vars(first_guess(subjects, lesson.parts, lesson.examples[0].shape)))
    # With no reference, a feature has no position to go by. Held-out frames of the same videos do not show how much
    # a wider patch then helps in other videos, so it is always there, and so are slack springs unless they do harm.
    guess = guess if guess.radius else dataclasses.replace(guess, context=1)
    tolerance = given.get("tolerance", guess.tolerance)
    fixed = _fixed(given, lesson, guess)
    effort, recipe = (
        dataclasses.replace(EFFORT, **fields_among(Effort, fixed)),
        guess.changed(fields_among(Recipe, fixed)),
    )
    if not recipe.paper:
        miniature = Effort(*map(min, dataclasses.astuple(effort), dataclasses.astuple(MINIATURE)))
        chooser = Chooser(
            workshop, "try settings", try_recipe, fitted, evenly(held, _MOST_TRIED), tolerance, miniature, recipe
        )
        recipe = _choose_recipe(recipe, subjects, chooser, fixed)
    whole, partial = learn([subjects, fitted], recipe, effort, workshop)
    searched = hold_out(
        evenly(held, _MOST_TRIED // 2 if recipe.paper else _MOST_HELD), partial, recipe, tolerance, workshop
    )
    kernels = _choose_kernels(searched, workshop, fixed)
    (report,) = workshop.map("calibrate scores", assess, [(searched, kernels)])
    arrays = {"recipe": dataclasses.asdict(recipe), "kernels": dataclasses.asdict(kernels), "tolerance": tolerance}
    arrays |= under("encoder", whole.encoder) | under("memory", whole.memory) | under("springs", whole.springs)
    if recipe.radius is None and not recipe.paper and given["scout"]:
        job = fitted, evenly(held, _MOST_HELD), recipe, lesson.examples[0].shape
        arrays |= under("scout", workshop.map("learn a first pass", fit_scout, [job])[0])
    chosen = recipe.described(lesson.parts) | {"context": recipe.context, "selection": recipe.selection}
    chosen |= {key: value for key, value in vars(kernels).items() if recipe.radius or key not in _OF_REFERENCES}
    chosen |= {} if recipe.radius else {"scout": "scout.radius" in arrays}
    validation = error_summary(lesson.parts, report["errors"], report["right"])
    return Trained(arrays | {"curve": report["curve"]}, chosen | {"tolerance": tolerance}, validation)


def _fixed(given: Change, lesson: Lesson, guess: Recipe) -> dict[str, Any]:
    """The settings that validation may not change: the preset's, the method's and the user's."""
    fixed: dict[str, Any] = {}
    if lesson.preset == "paper":
        fixed = {"paper": True, "selection": "ratio", "inference": "entrywise", "power": 1.0, "stiffness": 0.0}
        fixed |= {"size_jitter": 0.0} | ({} if guess.rotation > 90 else {"rotation": 0.0, "mirror": None})
    return {**fixed, **given} | ({"gain": 0.0} if lesson.method == "star" else {})


def _choose_recipe(recipe: Recipe, subjects: Sequence[Subject], chooser: Chooser, fixed: Change) -> Recipe:
    recipe = chooser.improve(recipe, [values_of("context", 1, 2)], fixed, _RECIPE_MARGIN)
    groups = [
        values_of("scale", round(recipe.scale / 1.4, 2), round(recipe.scale * 1.4, 2)),
        values_of("rotation", SLIGHT_ROTATION if recipe.rotation > 90 else 25.0),
        values_of("mirror", None),
        values_of("radius", radius_holding(0.9, subjects)) if recipe.radius else [],
    ]
    return chooser.improve(recipe, groups, fixed, _RECIPE_MARGIN)


def _choose_kernels(held: HeldOut, workshop: Workshop, fixed: Change) -> Kernels:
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
    chooser = Chooser(workshop, "calibrate kernels", try_kernels, held)
    kernels = dataclasses.replace(Kernels(stiffness=0.0 if referenced else 0.3), **fields_among(Kernels, fixed))
    if paper:
        # Its chains are too slow to sum for every width, and it has no gain of 0.
        kernels = chooser.improve(dataclasses.replace(kernels, gain=0.0), widths, fixed, _KERNEL_MARGIN)
        kernels = dataclasses.replace(kernels, gain=fixed.get("gain", 1.0))
        return chooser.improve(
            kernels, [[*values_of("gain", 0.1, 10.0), {"gain": 100.0, "leak": leak}]], fixed, _KERNEL_MARGIN
        )
    # Chains that start at the reference come first. Those that may start anywhere must then do better.
    for options in (links, [link | {"leak": 1.0} for link in links]) if fixed.get("gain") != 0 else ():
        kernels = chooser.improve(kernels, [options], fixed, _LINK_MARGIN)
    kernels = chooser.improve(kernels, [values_of("stiffness", 0.0, 0.3, 1.0, 3.0)], fixed, _KERNEL_MARGIN)
    link_widths = values_of("link_width", 0.15, 0.6) if kernels.gain else []
    return chooser.improve(kernels, [*widths, link_widths], fixed, _KERNEL_MARGIN)
