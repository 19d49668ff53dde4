"""Training a model's refiner and its centroid network, each beside a twin to validate with."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.method import Example, TaskRunner
from chainsdask.core.sequences import batches, evenly
from chainsdask.networks.centroids.model import CentroidModel
from chainsdask.networks.centroids.samples import CentroidSamples, cut_frame_patches, zoom_for
from chainsdask.networks.refiner.alignment import Template, fit_template
from chainsdask.networks.refiner.samples import RefinerSamples, cut_patches
from chainsdask.networks.unet.architecture import Network
from chainsdask.networks.unet.training import Course, train_networks
from chainsdask.training.subjects import Subject, split_subjects

_SUBJECTS_A_TASK, _FRAMES_A_TASK = 32, 16
# More subjects than this would each come up only a few times, and their patches take 0.4 MB each.
_MOST_SUBJECTS = 2000
# Likewise for the centroid network: patches of subjects, and as many of places, at 0.13 MB each.
_MOST_FRAME_PATCHES = 1000
# A crop enlarges its frame by no more than this, which would show nothing new.
_MOST_ENLARGEMENT = 1.2


@dataclasses.dataclass(frozen=True)
class NetworkBudget:
    """Pictures are counted as ones of 128 x 128 pixels. Larger ones count for more."""

    crops: int
    """That each of the refiner's networks learns from. With 0, there is no refiner."""
    tiles: int
    """That the centroid network learns from, and its twin. With 0, there is none."""
    networks: int = 2
    """In the refiner. The first has not seen the held-out subjects, and the others learn from all."""
    area: int = 176 * 176
    """The most pixels in a crop. More place parts more finely, and leave fewer crops to learn from."""
    fineness: float = 2.5
    """A crop is just so fine that the chains' usual error is this many of its pixels."""

    @property
    def pictures(self) -> int:
        """In all."""
        return self.networks * self.crops + 2 * self.tiles


class NetworkSetup(NamedTuple):
    turns: bool
    mirror: tuple[int, ...] | None
    least_length: float
    """In pixels: what stands for the length of a pose that has none, such as that of one part."""
    searches: bool
    """Whether the model must find its subjects, with no reference, and so must know where there is none."""
    has_several: bool


class Networks(NamedTuple):
    """In each list, the first has not seen the held-out frames."""

    refiner: list[Network]
    centroids: list[CentroidModel]


def template_for(subjects: Sequence[Subject], setup: NetworkSetup, runner: TaskRunner) -> Template:
    labelled = np.array([subject.points for subject in evenly(subjects, _MOST_SUBJECTS) if subject.visible.any()])
    (template,) = runner.map(
        "align the poses", fit_template, [(labelled, setup.turns, setup.mirror, setup.least_length)]
    )
    return template


def refiner_template(template: Template, usual_error: float, budget: NetworkBudget) -> Template:
    """`usual_error` is the chains' median one, in pixels. It says how finely the labels place the parts."""
    return template.for_network(min(_MOST_ENLARGEMENT, budget.fineness / max(usual_error, 1)), budget.area)


def train_model_networks(
    subjects: Sequence[Subject],
    examples: Sequence[Example],
    template: Template,
    setup: NetworkSetup,
    budget: NetworkBudget,
    runner: TaskRunner,
) -> Networks:
    fitted, held = split_subjects(subjects)
    lanes: list[list[Course]] = [[] for _ in range(budget.networks if budget.crops else 2)]
    if budget.crops:
        twin, full = _refiner_sources(fitted, held, template, setup, runner)
        for seed, lane in enumerate(lanes):
            lane.append(Course(full if seed else twin, budget.crops, seed))
    if budget.tiles:
        sources = _centroid_sources(examples, {one.group for one in held}, template, setup, runner)
        for lane, source in zip(lanes, sources):
            lane.append(Course(source, budget.tiles, seed=0))
    trained = train_networks("train the networks", lanes, runner)
    refiner = [lane[0] for lane in trained] if budget.crops else []
    _, length, _ = template.lengths
    centroids = [CentroidModel(lane[-1], zoom_for(template), length) for lane in trained[:2]] if budget.tiles else []
    return Networks(refiner, centroids)


def _refiner_sources(
    fitted: Sequence[Subject], held: Sequence[Subject], template: Template, setup: NetworkSetup, runner: TaskRunner
) -> tuple[RefinerSamples, RefinerSamples]:
    """Of the fitted subjects, and of all."""
    fitted, held = ([subject for subject in some if subject.visible.any()] for some in (fitted, held))
    share = _MOST_SUBJECTS / (len(fitted) + len(held))
    tasks = [batches(evenly(some, math.ceil(share * len(some))), _SUBJECTS_A_TASK) for some in (fitted, held)]
    jobs = [(some, template, setup.mirror, setup.searches) for some in itertools.chain(*tasks)]
    chunks = runner.map("crop the subjects", cut_patches, jobs)
    twin, full = (
        RefinerSamples(some, template, setup.searches, setup.has_several) for some in (chunks[: len(tasks[0])], chunks)
    )
    return twin, full


def _centroid_sources(
    examples: Sequence[Example], held_groups: set[int], template: Template, setup: NetworkSetup, runner: TaskRunner
) -> tuple[CentroidSamples, CentroidSamples]:
    """Of the frames that are not held out, and of all."""
    examples = evenly(examples, _MOST_FRAME_PATCHES // 2)
    fitted = batches([one for one in examples if one.group not in held_groups], _FRAMES_A_TASK)
    held = batches([one for one in examples if one.group in held_groups], _FRAMES_A_TASK)
    each = _MOST_FRAME_PATCHES // len(examples)
    chunks = runner.map("crop the frames", cut_frame_patches, [(some, template, each) for some in (*fitted, *held)])
    twin, full = (
        CentroidSamples(some, len(template.flip_order), setup.turns, setup.mirror)
        for some in (chunks[: len(fitted)], chunks)
    )
    return twin, full
