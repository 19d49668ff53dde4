"""Training a refiner on the cluster, in stretches that are stored, so that it resumes."""

import dataclasses
import itertools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.method import TaskRunner
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.storable import Record, in_memory
from chainsdask.networks.refiner.alignment import Template, fit_template
from chainsdask.networks.refiner.architecture import Network
from chainsdask.networks.refiner.budget import RefinerBudget
from chainsdask.networks.refiner.samples import BATCH, Patches, cut_patches, minibatches
from chainsdask.training.subjects import Subject

_SUBJECTS_A_TASK = 32
# Longer stretches lose more to a kill, and shorter ones wait more often for each other.
_STEPS_A_TASK = 500
_SECONDS_WORTH_SAYING = 10
_BATCHES_FOR_MOMENTS = 24
# More subjects than this would each come up only a few times, and their patches take 0.4 MB each.
_MOST_SUBJECTS = 3000


class RefinerSetup(NamedTuple):
    turns: bool
    mirror: tuple[int, ...] | None
    least_length: float
    """In pixels: what stands for the length of a pose that has none, such as that of one part."""
    alone: bool
    """Whether every individual in a frame is the labelled one, so that the rest of the frame shows none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Checkpoint(Record):
    state: np.ndarray
    """As `optimisation.Trainer` has it."""
    network: Network | None
    """After the last stretch."""


class _Member(NamedTuple):
    """One network of the ensemble, and what it learns from."""

    chunks: Sequence[Patches]
    template: Template
    width: int
    seed: int
    steps: int


def train_networks(
    fitted: Sequence[Subject], held: Sequence[Subject], setup: RefinerSetup, budget: RefinerBudget, runner: TaskRunner
) -> tuple[Template, list[Network]]:
    fitted, held = ([subject for subject in some if subject.visible.any()] for some in (fitted, held))
    share = _MOST_SUBJECTS / (len(fitted) + len(held))
    fitted, held = (evenly(some, math.ceil(share * len(some))) for some in (fitted, held))
    labelled = np.array([subject.points for subject in (*fitted, *held)])
    (template,) = runner.map("align the poses", _template, [(labelled, setup, budget.area)])
    groups = [batches(some, _SUBJECTS_A_TASK) for some in (fitted, held)]
    jobs = [(some, template, setup.mirror, setup.alone) for some in itertools.chain(*groups)]
    chunks = runner.map("crop the subjects", cut_patches, jobs)

    steps = max(budget.count(template.size) // BATCH, 1)
    members = [_Member(chunks[: len(groups[0])], template, budget.width, 0, steps)]
    members += [_Member(chunks, template, budget.width, seed, steps) for seed in range(1, budget.networks)]
    checkpoints: Sequence[Checkpoint | None] = [None] * len(members)
    ends = np.linspace(0, steps, math.ceil(steps / _STEPS_A_TASK) + 1).round().astype(int).tolist()
    for number, (start, stop) in enumerate(itertools.pairwise(ends), 1):
        stretches = [(member, checkpoint, range(start, stop)) for member, checkpoint in zip(members, checkpoints)]
        began = time.monotonic()
        checkpoints = runner.map(f"train the refiner, {number} of {len(ends) - 1}", train_stretch, stretches)
        # These stretches are the last of training's long tasks. One that was stored takes no time, and says nothing.
        seconds_left = (time.monotonic() - began) * (steps - stop) / (stop - start)
        if seconds_left >= _SECONDS_WORTH_SAYING:
            runner.say(f"about {seconds_left:,.0f} s of training are left")
    return template, [checkpoint.network for checkpoint in checkpoints if checkpoint and checkpoint.network]


def _template(labelled: np.ndarray, setup: RefinerSetup, area: int) -> Template:
    return fit_template(labelled, setup.turns, setup.mirror, area, setup.least_length)


def train_stretch(member: _Member, earlier: Checkpoint | None, steps: range) -> Checkpoint:
    from chainsdask.networks.refiner.optimisation import Shape, trainer_for

    template = in_memory(member.template)
    trainer = trainer_for(Shape(template.size, len(template.points), member.width))
    stream = minibatches(member.chunks, template, np.random.default_rng([member.seed, steps.start]))
    state = trainer.initial_state(member.seed) if earlier is None else earlier.state
    state = trainer.train(state, stream, steps, member.steps)
    if steps.stop < member.steps:
        return Checkpoint(state, None)
    return Checkpoint(state, trainer.finished(state, itertools.islice(stream, _BATCHES_FOR_MOMENTS)))
