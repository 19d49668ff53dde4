"""Each labelled individual as a subject of its own, in a crop that is aligned to it, for the chains to learn from."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.finder import UNITS_A_LENGTH, central_reference
from chainsdask.core.method import TaskRunner
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.storable import Record, in_memory
from chainsdask.features.lattice import UNIT
from chainsdask.networks.refiner.alignment import Template
from chainsdask.training.subjects import Subject, images_of

# In units: room around the refiner's crop, for the patches of the outermost features.
_ROOM = 0.5
# Standard deviations of a found alignment's error: in lengths, and in natural logs and radians. Without it, the chains
# would trust a feature's position too far.
_SHIFT, _RESIZING_AND_TURNING = 0.02, 0.05
_SUBJECTS_A_TASK = 32
# More would each have only a view or two in the chains' budget.
_MOST_SUBJECTS = 400


def chain_crop(template: Template) -> Template:
    """At the chains' own resolution."""
    return template.reframed(UNITS_A_LENGTH * UNIT, _ROOM / UNITS_A_LENGTH)


@dataclasses.dataclass(frozen=True, eq=False)
class _Crops(Record):
    pixels: np.ndarray
    """(subjects, 1 or 2, rows, columns, 3): as it is, and in a mirror."""
    points: np.ndarray
    """(subjects, 1 or 2, parts, 2)"""
    labelled: np.ndarray
    """(subjects, 1 or 2, parts)"""


@dataclasses.dataclass(frozen=True)
class _CropReader:
    crops: _Crops
    row: int
    side: int

    def __call__(self) -> np.ndarray:
        return np.array(self.crops.pixels[self.row, self.side])


def cropped_subjects(
    subjects: Sequence[Subject], crop: Template, mirror: tuple[int, ...] | None, runner: TaskRunner
) -> list[Subject]:
    """They keep their frames' numbers and groups, and every group keeps a subject."""
    firsts = {subject.group: number for number, subject in reversed(list(enumerate(subjects)))}
    kept = sorted({*evenly(range(len(subjects)), _MOST_SUBJECTS), *firsts.values()})
    tasks = batches([subjects[number] for number in kept], _SUBJECTS_A_TASK)
    stored = runner.map("crop the subjects", _cut_crops, [(some, crop, mirror) for some in tasks])
    reference = central_reference(crop)
    cropped = []
    for some, crops in zip(tasks, stored):
        points, labelled = np.array(crops.points), crops.labelled
        for row, side in np.ndindex(points.shape[:2]):
            unlabelled = tuple(np.flatnonzero(~labelled[row, side]).tolist())
            read = _CropReader(crops, row, side)
            group, example = some[row].group, some[row].example
            cropped.append(Subject(read, points[row, side], reference, group, example, unlabelled=unlabelled))
    return cropped


def _cut_crops(subjects: Sequence[Subject], crop: Template, mirror: tuple[int, ...] | None) -> _Crops:
    crop = in_memory(crop)
    pixels, points, labelled = [], [], []
    for subject, image in zip(subjects, images_of(subjects)):
        rng = np.random.default_rng(subject.seed)
        for side_order in [None] if mirror is None else [None, mirror]:
            change = np.exp(complex(*rng.normal(0, _RESIZING_AND_TURNING, 2)))
            view, order = crop.around(subject.points, side_order, change, complex(*rng.normal(0, _SHIFT, 2)))
            pixels.append(view.render(image))
            points.append(view.from_image(subject.points[order]))
            labelled.append(subject.labelled[order])

    def by_subject(values: list[np.ndarray]) -> np.ndarray:
        return np.reshape(values, (len(subjects), -1, *values[0].shape))

    return _Crops(by_subject(pixels), by_subject(points), by_subject(labelled))
