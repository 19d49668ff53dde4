"""Training U-Nets on the cluster, in stretches that are stored, so that it resumes."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from chainsdask.core.method import TaskRunner
from chainsdask.core.storable import Record
from chainsdask.networks.unet.architecture import Design, Network

# In pictures of 128 x 128 pixels. Longer stretches lose more to a kill, and shorter ones wait more for each other.
_PICTURES_A_TASK = 4000
_PIXELS_A_PICTURE = 128 * 128
_SECONDS_A_PICTURE = 0.004
_BATCHES_FOR_MOMENTS = 24
BATCH = 8

MapLoss = Callable[[Any, Any, Any], Any]
"""Of (BATCH, rows, columns, maps) outputs, a minibatch's targets, and the share of training that is done."""


class Minibatch(NamedTuple):
    pictures: np.ndarray
    """(BATCH, rows, columns, 3)"""
    targets: Any
    """A named tuple of arrays, each with a row for each picture."""

    @classmethod
    def of(cls, samples: Sequence[tuple[np.ndarray, Any]]) -> "Minibatch":
        """From pictures, each with its own targets."""
        pictures, targets = zip(*samples)
        columns = (np.array(column, np.float32) for column in zip(*targets))
        return cls(np.array(pictures, np.float32), type(targets[0])(*columns))


class SampleSource(Protocol):
    """What a network learns from."""

    @property
    def design(self) -> Design: ...

    def loss(self) -> MapLoss: ...

    def samples(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Any]]:
        """Augmented pictures with their targets, without end."""


class Course(NamedTuple):
    """One network's training."""

    source: SampleSource
    pictures: int
    """How many it sees, counted as pictures of 128 x 128 pixels. Larger ones count for more."""
    seed: int

    @property
    def steps(self) -> int:
        width, height = self.source.design.size
        return max(round(self.pictures * _PIXELS_A_PICTURE / (width * height * BATCH)), 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Checkpoint(Record):
    state: np.ndarray
    """As `optimisation.Trainer` has it."""
    network: Network | None
    """After the last stretch."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Checkpoints(Record):
    of_courses: list[Checkpoint]


def usual_seconds(pictures: int) -> float:
    """That two cores take to train on so many."""
    return _SECONDS_A_PICTURE * pictures / 2


def train_networks(stage: str, lanes: Sequence[Sequence[Course]], runner: TaskRunner) -> list[list[Network]]:
    """A network for each course. Those of one lane share a worker, so lanes of equal length keep all workers busy."""
    count = math.ceil(max(sum(course.pictures for course in lane) for lane in lanes) / _PICTURES_A_TASK)
    stored: Sequence[_Checkpoints | None] = [None] * len(lanes)
    pictures = sum(course.pictures for lane in lanes for course in lane)
    for number in range(count):
        runner.expect(usual_seconds(pictures * (count - number) // count))
        jobs = [(lane, earlier, number, count) for lane, earlier in zip(lanes, stored)]
        stored = runner.map(f"{stage}, {number + 1} of {count}", train_stretch, jobs)
    return [[one.network for one in lane.of_courses if one.network] for lane in stored if lane]


def train_stretch(lane: Sequence[Course], earlier: _Checkpoints | None, number: int, count: int) -> _Checkpoints:
    """Stretch `number` of `count`, of each course."""
    checkpoints = earlier.of_courses if earlier else [None] * len(lane)
    return _Checkpoints([_continued(course, one, number, count) for course, one in zip(lane, checkpoints)])


def _continued(course: Course, earlier: Checkpoint | None, number: int, count: int) -> Checkpoint:
    from chainsdask.networks.unet.optimisation import trainer_for

    trainer = trainer_for(course.source.design, course.source.loss())
    stream = minibatches(course.source, np.random.default_rng([course.seed, number]))
    steps = range(course.steps * number // count, course.steps * (number + 1) // count)
    state = trainer.initial_state(course.seed) if earlier is None else earlier.state
    state = trainer.train(state, stream, steps, course.steps)
    if number + 1 < count:
        return Checkpoint(state, None)
    return Checkpoint(state, trainer.finished(state, itertools.islice(stream, _BATCHES_FOR_MOMENTS)))


def minibatches(source: SampleSource, rng: np.random.Generator) -> Iterator[Minibatch]:
    samples = source.samples(rng)
    while True:
        yield Minibatch.of(list(itertools.islice(samples, BATCH)))
