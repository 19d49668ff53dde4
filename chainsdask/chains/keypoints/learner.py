"""Building a part model from a recipe: in full on the cluster, or in miniature inside one task, to try the recipe."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.feature_bank import build_memory
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.keypoints.extraction import Copies, extract_lesson, extract_piece
from chainsdask.chains.keypoints.features import gated_features
from chainsdask.chains.keypoints.limb_learning import extract_limbs, fit_limbs
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.keypoints.springs import fit_springs
from chainsdask.chains.keypoints.validation import HeldOut, search_held_out, try_kernels
from chainsdask.chains.learning import fit_encoder
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.method import Bundle, InlineRunner, TaskRunner
from chainsdask.core.sequences import batches, evenly
from chainsdask.training.subjects import Subject

_VIEWS_A_TASK, _LESSON_VIEWS_A_TASK = 128, 50
_SUBJECTS_A_TASK = 16
# A backbone's features are many and are not copied anew each time, so the network could learn them by heart.
_BACKBONE_DROPOUT = 0.3
_LIMB_ROTATION, _LIMB_SHARE = 20.0, 0.75

MINIATURE = TrainingBudget(views=240, steps=500, rows=24_000)
_FULL_POINTS = 640


class Learned(NamedTuple):
    encoder: Bundle
    memory: Bundle
    springs: Bundle


def budget_for(points: int) -> TrainingBudget:
    """For so many labelled points. More than a dozen copies of each of a few hundred add nothing."""
    return TrainingBudget(
        views=round(2000 * min(max(points / _FULL_POINTS, 0.5), 1)), steps=4000, rows=120_000, width=256
    )


def learn(
    groups: Sequence[Sequence[Subject]],
    recipe: Recipe,
    effort: TrainingBudget,
    runner: TaskRunner,
    planned: int | None = None,
) -> list[Learned]:
    """A model of each group of subjects. The first holds all the others' subjects, and they are only to validate with.

    Each subject gets the copies that it would among `planned`, so that its stored features still serve after others
    are added.
    """
    views = effort.views // 8 if recipe.paper else effort.views
    count = 1 if recipe.paper else max(2, round(views / (planned or len(groups[0]))))
    shares: dict[int, list[Subject]] = {}
    for subject in _taught(groups[0], views):
        share = subject.seed % max(views // _LESSON_VIEWS_A_TASK, 1)
        shares.setdefault(share, []).append(dataclasses.replace(subject, group=0, example=0))
    jobs = [(Copies(some, recipe, count),) for some in shares.values()]
    lessons = runner.map("extract features", extract_lesson, jobs, keep=True)
    steps, dropout = 0 if recipe.paper else effort.steps, _BACKBONE_DROPOUT if recipe.coverage else 0.0
    fits = [(lessons, steps, effort.width, _spared(groups[0], group), dropout) for group in groups]
    learned: list[Learned] = []
    for group, encoder in zip(groups, runner.map("learn the embedding", fit_encoder, fits)):
        rows = effort.rows // 2 if learned else effort.rows
        tasks = _tasks(group, recipe, _remembered_copies(groups[0], recipe, rows))
        pieces = runner.map("embed features", extract_piece, [(copies, encoder) for copies in tasks])
        memory = build_memory(pieces, runner, by_ratio=recipe.selection == "ratio")
        parents = learned[0].springs["parents"] if learned else None
        learned.append(Learned(encoder, memory, fit_springs(memory["targets"], recipe.rotation > 90, parents)))
    return learned


def learn_limbs(
    groups: Sequence[Sequence[Subject]], model: Learned, recipe: Recipe, effort: TrainingBudget, runner: TaskRunner
) -> list[Bundle]:
    """The arrays of `Limbs` for each group, as in `learn`, taught with the mistakes that `model` would make."""
    taught, parents = _taught(groups[0], effort.views), model.springs["parents"]
    # A strip turns with its limb, so wilder copies than the encoder's still look true.
    wilder = dataclasses.replace(
        recipe,
        rotation=max(recipe.rotation, _LIMB_ROTATION * bool(recipe.rotation)),
        size_jitter=2 * recipe.size_jitter,
    )
    tasks = _tasks(taught, wilder, max(2, round(effort.views * _LIMB_SHARE / len(taught))))
    jobs = [(copies, model.encoder, parents, model.memory) for copies in tasks]
    lessons = [lesson for lesson in runner.map("extract limbs", extract_limbs, jobs) if lesson]
    fits = [(lessons, parents, round(effort.steps * _LIMB_SHARE), _spared(groups[0], group)) for group in groups]
    return runner.map("learn the limbs", fit_limbs, fits)


def _taught(subjects: Sequence[Subject], views: int) -> list[Subject]:
    """A sample that changes little when a few subjects are added."""
    return sorted(subjects, key=lambda subject: subject.seed)[: views // 2]


def _spared(everyone: Sequence[Subject], group: Sequence[Subject]) -> list[int]:
    return sorted({subject.seed for subject in everyone} - {subject.seed for subject in group})


def _remembered_copies(subjects: Sequence[Subject], recipe: Recipe, rows: int) -> int:
    least = 1 + (recipe.mirror is not None)
    if recipe.paper:
        return least * math.ceil(max(recipe.rotation, 1) / 20)
    return max(least, min(round(rows / gated_features(len(subjects[0].points), recipe) / len(subjects)), 64))


def _tasks(subjects: Sequence[Subject], recipe: Recipe, count: int) -> list[Copies]:
    return [Copies(some, recipe, count) for some in batches(subjects, min(max(_VIEWS_A_TASK // count, 1), 32))]


def hold_out(
    subjects: Sequence[Subject], model: Learned, recipe: Recipe, tolerance: float, runner: TaskRunner
) -> HeldOut:
    jobs = [(some, recipe, model.encoder, model.memory) for some in batches(subjects, _SUBJECTS_A_TASK)]
    return HeldOut(runner.map("validate", search_held_out, jobs), model.memory, model.springs, recipe, tolerance)


def with_limbs(
    task: Callable[..., Bundle],
    subjects: Sequence[Subject],
    held: HeldOut,
    kernels: Kernels,
    limbs: Bundle,
    runner: TaskRunner,
) -> HeldOut:
    """What `hold_out` gave for these subjects, with what `task` makes of the limbs under these kernels."""
    pairs = zip(batches(subjects, _SUBJECTS_A_TASK), held.searches)
    jobs = [(some, dataclasses.replace(held, searches=[search]), kernels, limbs) for some, search in pairs]
    return dataclasses.replace(held, searches=runner.map("validate the limbs", task, jobs))


def try_recipe(
    fitted: Sequence[Subject],
    held: Sequence[Subject],
    tolerance: float,
    effort: TrainingBudget,
    guess: Recipe,
    recipe: Recipe,
) -> Bundle:
    """The losses of a miniature model, under the best of a few kernels."""
    # Mirrored and turned copies are extra, as they are in full. Sharing a miniature's budget would count against them.
    share = (0.5 if recipe.mirror is None and guess.mirror else 1) * (
        0.25 if recipe.rotation < 90 < guess.rotation else 1
    )
    effort = dataclasses.replace(effort, views=max(round(effort.views * share), 32), rows=round(effort.rows * share))
    most = effort.rows // gated_features(len(fitted[0].points), recipe) // 2
    (model,) = learn([evenly(fitted, max(most, 2))], recipe, effort, InlineRunner())
    searched = hold_out(held, model, recipe, tolerance, InlineRunner())
    options = [Kernels(), Kernels(stiffness=1.0), Kernels(gain=30.0, leak=1e-3, power=0.5)]
    return {"losses": min((try_kernels(searched, kernels)["losses"] for kernels in options), key=np.sum)}
