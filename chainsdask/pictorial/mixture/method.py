"""The tree method: a mixture of parts on labelled keypoints."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from chainsdask.core import boxes
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import fields_among, given_settings
from chainsdask.core.storable import Packed, stacked
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pictorial.mixture.examples import Windows, fit_node, gather_windows
from chainsdask.pictorial.mixture.model import LAYOUT, MARGIN, UNIT, Filters, MixtureModel
from chainsdask.pictorial.mixture.structure import Springs, Tree, fit_springs, plan_tree
from chainsdask.pictorial.mixture.validation import assess, try_weights
from chainsdask.training.crops import CropConfig, CropSettings, first_guess, fixed_crop
from chainsdask.training.objects import UNCALIBRATED
from chainsdask.training.subjects import Subject, placed, split_subjects, subjects_of
from chainsdask.training.survey import survey_of

# The weights of the filters that validation chooses among: from trusting the springs to trusting the picture.
_WEIGHTS = (6.0, 12.0, 24.0)
# A subject that turns freely shows each limb in more directions. Each type adds a filter to score for every node.
_UPRIGHT_TYPES, _TURNING_TYPES = 10, 12
# HOG's cells are finer than SIFT's bins, so with no reference the unit is this much longer than the chains model's.
_LONGER_UNIT = 1.5
# Each round after the first, whose negatives are random, finds harder ones and makes every SVM larger.
_MINING_ROUNDS = 2
_POSES_FOR_SPRINGS = 2000
_MOST_HELD, _HELD_A_TASK, _AUGMENTATIONS_A_TASK = 120, 8, 64


@dataclasses.dataclass(frozen=True)
class Settings(CropSettings):
    structure: Literal["spanning", "star"] = "spanning"
    types: Annotated[int, Meta(ge=1, le=24)] | None = None
    """Appearance types for each node."""
    weight: Annotated[float, Meta(gt=0)] | None = None
    """Of the filters' scores, against the springs."""
    views: Annotated[int, Meta(ge=32, le=2000)] = 800
    """Augmentations in each round of mining."""


def check(training_set: TrainingSet) -> Settings:
    given = given_settings(Settings, training_set.settings)
    fixed_crop(given, training_set)  # Refuses pairs that the labels lack.
    return Settings(**given)


def load(model: Packed) -> TreeDetector:
    return TreeDetector(model.unpack(MixtureModel))


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    settings = check(training_set)
    subjects = subjects_of(training_set.examples, len(training_set.parts))
    fitted, held = split_subjects(subjects)

    guess = first_guess(subjects, training_set)
    if guess.radius is None:
        guess = dataclasses.replace(guess, scale=round(_LONGER_UNIT * guess.scale, 1))
    fixed = fixed_crop(given_settings(Settings, training_set.settings), training_set)
    crop = guess.changed(fields_among(CropConfig, fixed))
    tolerance = settings.tolerance or guess.tolerance
    type_count = settings.types or (_TURNING_TYPES if crop.rotation > 90 else _UPRIGHT_TYPES)

    shapes = placed([subject for subject in subjects if subject.visible.any()]) / crop.scale
    tree = plan_tree(shapes, star=settings.structure == "star", referenced=crop.radius is not None)
    (springs,) = runner.map("fit springs", _fit_springs, [(evenly(fitted, settings.views), crop, tree, type_count)])

    trainer = _FilterTrainer(crop, tree, springs, type_count, runner)
    for _ in range(1 + _MINING_ROUNDS):
        filters = trainer.learn_from(fitted, settings.views)

    weights = _WEIGHTS if settings.weight is None else (settings.weight,)
    validated = MixtureModel(LAYOUT, crop, tree, springs, filters, weights[0], tolerance, UNCALIBRATED)
    jobs = [(some, validated, weights) for some in batches(evenly(held, _MOST_HELD), _HELD_A_TASK)]
    trials = runner.map("validate", try_weights, jobs)
    (assessment,) = runner.map("calibrate scores", assess, [(trials, weights, tolerance, training_set.parts)])

    # The held-out frames have done their job, and can teach too.
    filters = trainer.learn_from(held, settings.views * len(held) // len(fitted))
    model = dataclasses.replace(validated, filters=filters, weight=assessment.weight, curve=assessment.curve)
    chosen = crop.described(training_set.parts) | {
        "structure": settings.structure,
        "types": type_count,
        "weight": assessment.weight,
        "tolerance": tolerance,
    }
    return Trained(
        Packed.of(model), chosen, assessment.validation, survey=survey_of(subjects, training_set, guess.mirror)
    )


def _fit_springs(subjects: Sequence[Subject], crop: CropConfig, tree: Tree, type_count: int) -> Springs:
    """From the poses of the subjects' augmentations, for which no picture is needed."""
    rng = np.random.default_rng(0)
    shapes = []
    for subject in subjects:
        for augmentation in range(max(_POSES_FOR_SPRINGS // len(subjects), 2)):
            view, pose = crop.augmentation((1, 1), subject, augmentation, rng, UNIT, MARGIN, around=1)
            origin = 0 if subject.reference is None else view.from_image(boxes.centres(subject.reference))
            shapes.append((pose - origin) / UNIT)
    return fit_springs(tree, np.array(shapes), type_count)


class _FilterTrainer:
    """Each round gathers windows with the latest filters, and fits new ones to the windows of all rounds."""

    def __init__(self, crop: CropConfig, tree: Tree, springs: Springs, type_count: int, runner: TaskRunner) -> None:
        self._crop = crop
        self._tree = tree
        self._springs = springs
        self._type_count = type_count
        self._runner = runner
        self._windows: list[Windows] = []
        self._filters: Filters | None = None
        self._rounds_done = 0

    def learn_from(self, subjects: Sequence[Subject], augmentations: int) -> Filters:
        """One round, on about this many augmentations in all. A subject gives at least two, so that one is mirrored."""
        numbered = evenly(list(enumerate(subjects)), max(augmentations // 2, 1))
        of_each = max(round(augmentations / len(numbered)), 2)
        jobs = [
            (some, self._crop, self._tree, self._springs, self._filters, of_each, self._rounds_done)
            for some in batches(numbered, max(_AUGMENTATIONS_A_TASK // of_each, 1))
        ]
        stage = "extract examples" if self._filters is None else "mine hard negatives"
        self._windows += self._runner.map(stage, gather_windows, jobs)
        self._rounds_done += 1

        by_node = zip(*(batch.by_node for batch in self._windows))
        nodes = self._runner.map("fit filters", fit_node, [(some, self._type_count) for some in by_node])
        self._filters = Filters(stacked(nodes, "weights"), stacked(nodes, "biases"))
        return self._filters
