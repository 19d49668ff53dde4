"""Training a chains model of whole objects."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np

from chainsdask.chains.encoder import unit_rows
from chainsdask.chains.feature_bank import build_memory
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.learning import fit_encoder
from chainsdask.chains.objects.detector import ObjectDetector
from chainsdask.chains.objects.extraction import Share, extract_lesson, extract_piece
from chainsdask.chains.objects.features import Recipe
from chainsdask.chains.settings import ChainSettings, TrainingBudget
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Example, Scan, TaskRunner, Trained, TrainingSet, gathered, under, within
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import Fraction, Pixels, Ratio, fields_among, given_settings
from chainsdask.core.storable import Packed
from chainsdask.training.objects import (
    assess_held_out,
    is_clipped,
    is_cropped,
    match_held_out,
    size_range,
    split_boxed,
    usable_boxes,
)

EFFORT = TrainingBudget(views=4000, steps=4000, rows=200_000)
_MOST_EXAMPLES, _MOST_HELD = 1500, 160
_MOST_COMPARED, _SAME_SCENE = 48, 0.75
_PAPER_PATCH = 20
_LEAST_GAIN_IN_AP = 0.003


@dataclasses.dataclass(frozen=True)
class Settings(ChainSettings):
    span: Annotated[float, msgspec.Meta(ge=1, le=8)] | None = None
    clipped: bool | None = None
    colour: bool | None = None
    least_size: Pixels | None = None
    most_size: Pixels | None = None
    scale_step: Ratio | None = None
    overlap: Fraction | None = None


def check(lesson: TrainingSet) -> None:
    given_settings(Settings, lesson.settings)


def train(lesson: TrainingSet, runner: TaskRunner) -> Trained:
    fixed, classes = given_settings(Settings, lesson.settings), lesson.classes
    fitted, held = split_boxed(lesson.examples, classes)
    recipe = _recipe(lesson, fixed, runner)
    effort = dataclasses.replace(EFFORT, **fields_among(TrainingBudget, fixed))
    whole, partial = _learn(lesson.examples, fitted, classes, recipe, effort, runner)
    options = _kernel_options(recipe, fixed | ({"gain": 0.0} if lesson.method == "star" else {}))
    jobs = [(some, classes, partial, options) for some in batches(evenly(held, _MOST_HELD), 8)]
    matches = runner.map("validate", _validate, jobs)
    (report,) = runner.map("calibrate scores", _choose, [(matches, classes, len(options))])
    kernels = options[report["choice"]]
    chosen = {"least_size": recipe.sizes[0], "most_size": recipe.sizes[1]} | vars(recipe) | vars(kernels)
    arrays = whole | {"kernels": dataclasses.asdict(kernels), "curve": report["curve"]}
    return Trained(Packed(arrays), fields_among(Settings, chosen), report["validation"], report["threshold"])


def _recipe(lesson: TrainingSet, fixed: dict[str, Any], runner: TaskRunner) -> Recipe:
    labelled = usable_boxes(lesson.examples, lesson.classes)
    least, most = size_range(labelled)
    sizes = fixed.get("least_size", least), max(fixed.get("most_size", most), fixed.get("least_size", least))
    recipe = Recipe(2.5, sizes)
    if lesson.preset is None and not is_cropped(lesson.examples, lesson.classes):
        # From a few backgrounds, wide patches and colour would learn the scenes in place of the objects.
        (scenes,) = runner.map("compare scenes", _likeness, [(evenly(lesson.examples, _MOST_COMPARED),)])
        recipe = Recipe(2.0, sizes, context=1, colour=True) if scenes["likeness"] < _SAME_SCENE else recipe
    if lesson.preset == "paper":
        span = round(float(np.clip(np.median(boxes.sizes(labelled)) / _PAPER_PATCH, 2, 5)), 2)
        recipe = Recipe(span, sizes, selection="ratio", paper=True)
    recipe = dataclasses.replace(recipe, clipped=is_clipped(lesson.examples, lesson.classes))
    return dataclasses.replace(recipe, **fields_among(Recipe, fixed))


def _likeness(examples: Sequence[Example]) -> Bundle:
    """How well the typical image's thumbnail correlates with that of the one most like it."""
    small = np.array(
        [cv2.resize(example.read(), (32, 32), interpolation=cv2.INTER_AREA).mean(2).ravel() for example in examples]
    )
    small = unit_rows(small - small.mean(1, keepdims=True))
    return {"likeness": float(np.median((small @ small.T - 2 * np.eye(len(small))).max(1)))}


def _learn(
    examples: Sequence[Example],
    fitted: Sequence[Example],
    classes: Sequence[str],
    recipe: Recipe,
    effort: TrainingBudget,
    runner: TaskRunner,
) -> list[dict[str, Any]]:
    """The arrays of a model of all the examples, and of one of the fitted ones alone."""
    members, numbered = set(fitted), list(enumerate(examples))

    def shares(entries: Sequence[tuple[int, Example]], views: int, background: int) -> tuple[list[Share], int]:
        """Tasks for the fitted examples and then for the others, and how many there are of the first kind."""
        copies = min(views / max(len(usable_boxes([example for _, example in entries], classes)), 1), 64)
        size, each = min(max(len(entries) // 16, 2), 64), max(background // len(entries), 8)
        kinds = [
            batches([entry for entry in entries if (entry[1] in members) == inside], size) for inside in (True, False)
        ]
        return [Share(some, classes, recipe, copies, each) for kind in kinds for some in kind], len(kinds[0])

    taught, inside = shares(evenly(numbered, _MOST_EXAMPLES), effort.views // 2, 20 * effort.views)
    lessons = runner.map("extract features", extract_lesson, [(share, None) for share in taught])
    groups = [lessons, lessons[:inside]]
    if not recipe.paper:
        (rough,) = runner.map("learn a first gate", fit_encoder, [(lessons[:inside], effort.steps // 4, effort.width)])
        mined = runner.map("mine misleading features", extract_lesson, [(share, rough) for share in taught])
        groups = [lessons + mined, lessons[:inside] + mined[:inside]]
    fits = [(group, 0 if recipe.paper else effort.steps, effort.width) for group in groups]
    encoders = runner.map("learn the embedding", fit_encoder, fits)
    views = max(effort.rows // 100, 2 * len(usable_boxes(examples, classes)))
    remembered, inside = shares(numbered, views, effort.rows * (3 if recipe.paper else 1) // 2)
    models = []
    for encoder, tasks in zip(encoders, (remembered, remembered[:inside])):
        pieces = runner.map("embed features", extract_piece, [(share, encoder) for share in tasks])
        memory = build_memory(pieces, runner, by_ratio=recipe.selection == "ratio")
        settings = {"recipe": dataclasses.asdict(recipe), "kernels": dataclasses.asdict(Kernels())}
        models.append(settings | under("encoder", encoder) | under("memory", memory))
    return models


def _kernel_options(recipe: Recipe, fixed: dict[str, Any]) -> list[Kernels]:
    """The first stands unless another is better."""
    links = [{"gain": 1.0}, {"gain": 10.0}] if recipe.paper else [{"gain": 0.0}, {"gain": 10.0, "power": 0.25}]
    changes: list[dict[str, Any]] = [
        link | {"bandwidth": bandwidth} for link in links for bandwidth in (0.2, 0.13, 0.3)
    ]
    return list(dict.fromkeys(Kernels(**change | fields_among(Kernels, fixed)) for change in changes))


def _validate(
    examples: Sequence[Example], classes: Sequence[str], arrays: Bundle, options: Sequence[Kernels]
) -> Bundle:
    detector = ObjectDetector(gathered(arrays))
    searched = [list(detector.search(example.read(), Scan())) for example in examples]
    matches: dict[str, Any] = {}
    for i, kernels in enumerate(options):
        found = [detector.vote(levels, example.shape, kernels) for levels, example in zip(searched, examples)]
        matches |= under(str(i), match_held_out(examples, classes, found))
    return matches


def _choose(matches: Sequence[Bundle], classes: Sequence[str], options: int) -> Bundle:
    reports = [assess_held_out([within(match, str(i)) for match in matches], classes) for i in range(options)]
    merits = [(r["validation"].get("ap50", 0) + r["validation"].get("ap", 0)) / 2 for r in reports]
    choice = int(np.argmax(merits)) if max(merits) > merits[0] + _LEAST_GAIN_IN_AP else 0
    return reports[choice] | {"choice": choice}
