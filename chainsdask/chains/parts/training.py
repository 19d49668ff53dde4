"""Training a chains model of parts, and choosing its settings on held-out runs of frames."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from chainsdask import poses
from chainsdask.chains.inference import Inference
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.parts.learner import MINIATURE, Effort, hold_out, learn, try_recipe
from chainsdask.chains.parts.recipe import SLIGHT_ROTATION, Recipe, Selection, Subject, first_guess, radius_holding
from chainsdask.chains.parts.recipe import subjects_of
from chainsdask.chains.parts.validation import HeldOut, assess, try_kernels
from chainsdask.choosing import Change, Chooser, values_of
from chainsdask.errors import UsageError
from chainsdask.evaluation.points import error_summary
from chainsdask.method import Lesson, Positive, Share, Trained, Workshop, evenly, settings_as, split_runs, under

_OF_REFERENCES = ("radius", "source_width", "leak")
_MOST_HELD, _MOST_TRIED = 160, 64
# Standard errors by which a change must win. Recipes are tried on miniature models, which says less.
_RECIPE_MARGIN, _KERNEL_MARGIN = 2.0, 1.0


@dataclasses.dataclass(frozen=True)
class Settings:
    """What a user may fix. `Recipe`, `Kernels` and `Effort` say what each means."""

    scale: Positive | None = None
    radius: Positive | None = None
    rotation: Annotated[float, msgspec.Meta(ge=0, le=180)] | None = None
    mirror: bool | None = None
    pairs: str | None = None
    context: Annotated[int, msgspec.Meta(ge=0, le=2)] | None = None
    selection: Selection | None = None
    size_jitter: Share | None = None
    descriptor_width: Positive | None = None
    reach: Positive | None = None
    bandwidth: Positive | None = None
    source_width: Positive | None = None
    link_width: Positive | None = None
    gain: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None
    leak: Share | None = None
    power: Annotated[float, msgspec.Meta(gt=0, le=2)] | None = None
    stiffness: Annotated[float, msgspec.Meta(ge=0)] | None = None
    length: Annotated[int, msgspec.Meta(ge=1, le=4)] | None = None
    inference: Inference | None = None
    tolerance: Positive | None = None
    views: Annotated[int, msgspec.Meta(ge=64)] | None = None
    steps: Annotated[int, msgspec.Meta(ge=10)] | None = None
    rows: Annotated[int, msgspec.Meta(ge=1000)] | None = None


def check(lesson: Lesson) -> None:
    settings = settings_as(Settings, lesson.settings)
    if settings.mirror or settings.pairs is not None:
        poses.chosen_order(lesson.parts, settings.pairs)


def train(lesson: Lesson, workshop: Workshop) -> Trained:
    given = {key: value for key, value in vars(settings_as(Settings, lesson.settings)).items() if value is not None}
    subjects = subjects_of(lesson.examples, len(lesson.parts))
    fitted, held = split_runs(subjects)
    if not all(any(np.isfinite(subject.points).any() for subject in group) for group in (fitted, held)):
        raise UsageError("too few labelled frames to learn from and validate on; label at least 10")
    guess = first_guess(subjects, lesson.parts, lesson.examples[0].shape)
    tolerance = given.get("tolerance", 0.5 if guess.radius else round(0.4 * guess.scale, 1))
    fixed = _fixed(given, lesson, guess)
    effort, recipe = Effort(**_own(Effort, fixed)), dataclasses.replace(guess, **_own(Recipe, fixed))
    if not recipe.paper:
        miniature = Effort(*map(min, dataclasses.astuple(effort), dataclasses.astuple(MINIATURE)))
        chooser = Chooser(workshop, "try settings", try_recipe, fitted, evenly(held, _MOST_TRIED), tolerance, miniature, recipe)
        recipe = _choose_recipe(recipe, subjects, chooser, fixed)
    whole, partial = learn([subjects, fitted], recipe, effort, workshop)
    searched = hold_out(evenly(held, _MOST_TRIED // 2 if recipe.paper else _MOST_HELD), partial, recipe, tolerance, workshop)
    kernels = _choose_kernels(searched, workshop, fixed)
    (report,) = workshop.map("calibrate scores", assess, [(searched, kernels)])
    arrays = {"recipe": dataclasses.asdict(recipe), "kernels": dataclasses.asdict(kernels), "tolerance": tolerance}
    arrays |= under("encoder", whole.encoder) | under("memory", whole.memory) | under("springs", whole.springs)
    chosen = {key: value for key, value in (vars(recipe) | vars(kernels)).items() if key not in ("limbs", "paper")}
    chosen = {key: value for key, value in chosen.items() if recipe.radius or key not in _OF_REFERENCES}
    chosen |= {"mirror": recipe.mirror is not None, "pairs": poses.pairs_text(recipe.mirror, lesson.parts)}
    validation = error_summary(lesson.parts, report["errors"], report["right"])
    return Trained(arrays | {"curve": report["curve"]}, chosen | {"tolerance": tolerance}, validation)


def _own(kind: Any, settings: Change) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in dataclasses.fields(kind) if field.name in settings}


def _fixed(given: Change, lesson: Lesson, guess: Recipe) -> dict[str, Any]:
    """The settings that validation may not change: the preset's, the method's and the user's."""
    fixed: dict[str, Any] = {}
    if lesson.preset == "paper":
        fixed = {"paper": True, "selection": "ratio", "inference": "entrywise", "power": 1.0, "stiffness": 0.0}
        fixed |= {"size_jitter": 0.0} | ({} if guess.rotation > 90 else {"rotation": 0.0, "mirror": None})
    fixed |= given
    if "radius" in given and guess.radius is None:
        raise UsageError("the setting radius needs a --reference to measure from")
    if "mirror" in given or "pairs" in given:
        fixed["mirror"] = poses.chosen_order(lesson.parts, given.get("pairs")) if given.get("mirror", True) else None
    return fixed | ({"gain": 0.0} if lesson.method == "star" else {})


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
    ]
    leaks = (1.0, 1e-3) if referenced else (1.0,)
    links = [{"gain": gain, "leak": leak, "power": power} for gain in (3.0, 100.0) for leak in leaks for power in (0.25, 0.7)]
    chooser = Chooser(workshop, "calibrate kernels", try_kernels, held)
    kernels = Kernels(**_own(Kernels, fixed))
    if paper:
        # Its chains are too slow to sum for every width, and it has no gain of 0.
        kernels = chooser.improve(dataclasses.replace(kernels, gain=0.0), widths, fixed, _KERNEL_MARGIN)
        kernels = dataclasses.replace(kernels, gain=fixed.get("gain", 1.0))
        return chooser.improve(kernels, [[*values_of("gain", 0.1, 10.0), {"gain": 100.0, "leak": leaks[-1]}]], fixed, _KERNEL_MARGIN)
    kernels = chooser.improve(kernels, [links], fixed, _KERNEL_MARGIN)
    kernels = chooser.improve(kernels, [values_of("stiffness", 0.3, 1.0, 3.0)], fixed, _KERNEL_MARGIN)
    link_widths = values_of("link_width", 0.15, 0.6) if kernels.gain else []
    return chooser.improve(kernels, [*widths, link_widths], fixed, _KERNEL_MARGIN)
