"""Building a part model from a recipe: in full on the cluster, or in miniature inside one task, to try the recipe."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.kernels import Kernels
from chainsdask.chains.learning import fit_encoder
from chainsdask.chains.memory import build_memory
from chainsdask.chains.parts.extraction import Copies, extract_lesson, extract_piece
from chainsdask.chains.parts.looking import gated_features
from chainsdask.chains.parts.recipe import Recipe
from chainsdask.chains.parts.springs import fit_springs
from chainsdask.chains.parts.validation import HeldOut, search_held_out, try_kernels
from chainsdask.chains.settings import Effort
from chainsdask.method import Bench, Bundle, Workshop, batches, evenly
from chainsdask.subjects import Subject

_VIEWS_A_TASK = 128
_SUBJECTS_A_TASK = 16


EFFORT = Effort(views=2000, steps=4000, rows=120_000)
MINIATURE = Effort(views=240, steps=500, rows=24_000)


class Learned(NamedTuple):
    encoder: Bundle
    memory: Bundle
    springs: Bundle


def learn(groups: Sequence[Sequence[Subject]], recipe: Recipe, effort: Effort, workshop: Workshop) -> list[Learned]:
    """A model of each group of subjects. The first group holds all the others' subjects."""
    numbers = {subject: number for number, subject in enumerate(groups[0])}
    numbered = [[(numbers[subject], subject) for subject in group] for group in groups]
    # The groups share their lessons: a group takes the tasks that hold only its own subjects.
    taught = evenly(numbered[0], (effort.views // 8 if recipe.paper else effort.views) // 2)
    members = [set(group) for group in groups]
    kinds: dict[tuple[bool, ...], list[tuple[int, Subject]]] = {}
    for entry in taught:
        kinds.setdefault(tuple(entry[1] in group for group in members), []).append(entry)
    count = 1 if recipe.paper else max(2, round(effort.views / len(taught)))
    jobs = [(kind, copies) for kind, entries in kinds.items() for copies in _tasks(entries, recipe, count)]
    lessons = workshop.map("extract features", extract_lesson, [(copies,) for _, copies in jobs])
    own_lessons = [[lesson for (kind, _), lesson in zip(jobs, lessons) if kind[i]] for i in range(len(groups))]
    steps = 0 if recipe.paper else effort.steps
    encoders = workshop.map("learn the embedding", fit_encoder, [(own, steps) for own in own_lessons])
    learned = []
    for entries, encoder in zip(numbered, encoders):
        tasks = _tasks(entries, recipe, _remembered_copies(groups[0], recipe, effort))
        pieces = workshop.map("embed features", extract_piece, [(copies, encoder) for copies in tasks])
        memory = build_memory(pieces, workshop, by_ratio=recipe.selection == "ratio")
        learned.append(Learned(encoder, memory, fit_springs(memory["targets"], free=recipe.rotation > 90)))
    return learned


def _remembered_copies(subjects: Sequence[Subject], recipe: Recipe, effort: Effort) -> int:
    least = 1 + (recipe.mirror is not None)
    if recipe.paper:
        return least * math.ceil(max(recipe.rotation, 1) / 20)
    return max(least, min(round(effort.rows / gated_features(len(subjects[0].points), recipe) / len(subjects)), 64))


def _tasks(entries: Sequence[tuple[int, Subject]], recipe: Recipe, count: int) -> list[Copies]:
    return [Copies(some, recipe, count) for some in batches(entries, min(max(_VIEWS_A_TASK // count, 1), 32))]


def hold_out(
    subjects: Sequence[Subject], model: Learned, recipe: Recipe, tolerance: float, workshop: Workshop
) -> HeldOut:
    jobs = [(some, recipe, model.encoder, model.memory) for some in batches(subjects, _SUBJECTS_A_TASK)]
    return HeldOut(workshop.map("validate", search_held_out, jobs), model.memory, model.springs, recipe, tolerance)


def try_recipe(
    fitted: Sequence[Subject], held: Sequence[Subject], tolerance: float, effort: Effort, guess: Recipe, recipe: Recipe
) -> Bundle:
    """The losses of a miniature model, under the best of a few kernels."""
    # Mirrored and turned copies are extra, as they are in full. Sharing a miniature's budget would count against them.
    share = (0.5 if recipe.mirror is None and guess.mirror else 1) * (
        0.25 if recipe.rotation < 90 < guess.rotation else 1
    )
    effort = dataclasses.replace(effort, views=max(round(effort.views * share), 32), rows=round(effort.rows * share))
    most = effort.rows // gated_features(len(fitted[0].points), recipe) // 2
    (model,) = learn([evenly(fitted, max(most, 2))], recipe, effort, Bench())
    searched = hold_out(held, model, recipe, tolerance, Bench())
    options = [Kernels(), Kernels(stiffness=1.0), Kernels(gain=30.0, leak=1e-3, power=0.5)]
    return {"losses": min((try_kernels(searched, kernels)["losses"] for kernels in options), key=np.sum)}
