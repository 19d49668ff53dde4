"""When a detected pose or box is near enough to a labelled individual to be it."""

from collections.abc import Hashable, Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.core.poses import distances, median, posed
from chainsdask.core.records import boxes_of
from chainsdask.evaluation.identities import Candidates
from chainsdask.evaluation.points import points_in
from chainsdask.evaluation.ranking import box_similarity, crowd_or_difficult

LEAST_OVERLAP = 0.5
# In the animal's lengths. A box that is moved this far along itself keeps just the least overlap.
_REACH = 1 / 3
# In tolerances, for an animal with so few labelled parts that it has no length. More takes neighbours for it.
_LEAST_REACH = 2


def posed_truths(truths: Sequence[Instance]) -> list[Instance]:
    """The labelled individuals that a model of parts should find."""
    return [truth for truth in truths if posed([truth]) and not truth.crowd]


def pose_candidates(found: np.ndarray, truths: Sequence[Instance], several: bool) -> Candidates:
    """For the (m, parts) rows `found`, and the `posed_truths` among the labels.

    Where there may be `several`, a pose can be an animal only if its median part is within reach. A lone animal is the
    best-scored pose however far off that is, so that a wild guess is seen as the error that it is.
    """
    individuals = posed_truths(truths)
    points = points_in(found)
    costs = np.full((len(individuals), len(found)), np.inf)
    if several or len(individuals) > 1:
        for row, truth in enumerate(individuals):
            costs[row] = _pose_costs(points, np.nan_to_num(found["tolerance"]).max(1, initial=0), truth)
    elif len(found):
        costs[:, found["score"].mean(1).argmax()] = 0
    rough = np.reshape([truth.box for truth in truths if truth.box and truth not in individuals], (-1, 4))
    offsets = median(points, axis=1)[:, None] - boxes.centres(rough)
    is_excused = (np.abs(offsets) <= boxes.extents(rough) / 2).all(-1).any(1)
    return Candidates(costs, [_identity(truth) for truth in individuals], found["instance"][:, 0].tolist(), is_excused)


def _pose_costs(points: np.ndarray, tolerances: np.ndarray, truth: Instance) -> np.ndarray:
    """(m,) for (m, parts, 2) points and their (m,) tolerances."""
    (pose,) = posed([truth])
    is_labelled = np.isfinite(pose).all(-1)
    length = max(distances(pose[None, is_labelled]).max(), *(truth.box[2:] if truth.box else [0]))
    reaches = np.maximum(_REACH * length, _LEAST_REACH * tolerances).clip(min=1)
    errors = np.linalg.norm(points - pose, axis=-1)[:, is_labelled] / reaches[:, None]
    # A part with no guess costs what a wild one does, and neither decides the pairs alone.
    costs = np.nan_to_num(errors, nan=1).clip(max=1).mean(1)
    return np.where(median(errors, axis=1) <= 1, costs, np.inf)


def box_candidates(rows: np.ndarray, truths: Sequence[Instance], classes: Sequence[str] | None = None) -> Candidates:
    """By IoU. Given the `classes` that the rows' labels stand for, a box can only be an object of its own class."""
    truths = [truth for truth in truths if truth.box and (classes is None or truth.name in classes)]
    overlaps = box_similarity(boxes_of(rows), truths).T
    if classes is not None:
        labels = np.array([classes.index(truth.name) for truth in truths], int)
        overlaps[labels[:, None] != rows["label"]] = 0
    costs = np.where(overlaps >= LEAST_OVERLAP, 1 - overlaps, np.inf)
    is_rough = crowd_or_difficult(truths)
    identities = [truth.identity if classes is None else _identity(truth) for truth in truths]
    return Candidates(
        costs=costs[~is_rough],
        identities=[identity for identity, rough in zip(identities, is_rough) if not rough],
        instances=rows["instance"].tolist(),
        is_excused=np.isfinite(costs[is_rough]).any(0),
    )


def _identity(truth: Instance) -> Hashable | None:
    """Labels may number each class's individuals from the start."""
    return None if truth.identity is None else (truth.name, truth.identity)
