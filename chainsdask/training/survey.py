"""Measuring what the labelled poses cover."""

from collections.abc import Sequence

import numpy as np

from chainsdask.core import poses
from chainsdask.core.method import TrainingSet
from chainsdask.core.survey import Survey
from chainsdask.training.subjects import Subject, placed

# This share at each end of a range is left out, so that a wrong label does not widen it.
_OUTLYING = 0.05


def survey_of(subjects: Sequence[Subject], training_set: TrainingSet, mirror: tuple[int, ...] | None) -> Survey:
    """`mirror` is the order of the parts in a mirror, if the labels suggest mirroring."""
    subjects = [subject for subject in subjects if subject.visible.any()]
    points = np.array([subject.points for subject in subjects])
    lengths = np.nanmax(poses.distances(points), axis=(1, 2))
    short, usual, long = np.quantile(lengths, [_OUTLYING, 0.5, 1 - _OUTLYING]).tolist()
    return Survey(
        poses=len(subjects),
        placed=np.sum([subject.visible for subject in subjects], axis=0).tolist(),
        lengths=(short, usual, long),
        widest_turn=float(np.quantile(poses.turns(placed(subjects)), 1 - _OUTLYING)),
        unpaired=[] if training_set.mirror_order else poses.unpaired(training_set.parts),
        looks_right_mirrored=mirror is not None,
    )
