"""The tasks that gather windows for each node's filters, and fit them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.core.storable import Record, in_memory
from chainsdask.features.hog import CELL, hog_and_colour
from chainsdask.pictorial.filters import window
from chainsdask.pictorial.mixture.model import FILTER_SIDE, INSET, LAYOUT, MARGIN, UNIT, Filters, window_centres
from chainsdask.pictorial.mixture.structure import Springs, Tree
from chainsdask.pictorial.svm import fit_svms
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject

NumberedSubjects = Sequence[tuple[int, Subject]]
"""A subject's number seeds its random choices, so that they do not depend on how subjects are shared among tasks."""

_FILTER_SHAPE = (FILTER_SIDE, FILTER_SIDE, LAYOUT.channels)
# In pixels: a negative is at least this far from its node. Nearer ones sharpen a filter, but look much like positives.
_NEGATIVE_DISTANCE = 0.6 * UNIT
# The SVM's C, which trades fitting the windows for a smooth filter, and how many negatives a positive counts as.
_COST, _POSITIVE_WEIGHT = 0.03, 3.0
# Windows are stored as bytes, with this many steps from 0 to 1.
_BYTE = np.float32(255)
# So far below the margin that a type with no example never wins.
_UNSEEN_TYPE_BIAS = -9
# In units, how far past the pose an augmentation with no reference reaches, which is where its negatives come from.
_SURROUNDINGS = 2


@dataclasses.dataclass(frozen=True, eq=False)
class NodeWindows(Record):
    positives: np.ndarray
    """(p, weights) bytes."""
    types: np.ndarray
    """(p,)"""
    negatives: np.ndarray
    """(q, weights) bytes."""


@dataclasses.dataclass(frozen=True, eq=False)
class Windows(Record):
    by_node: list[NodeWindows]


class _Collector:
    """A `NodeWindows` in the making."""

    def __init__(self) -> None:
        self.positives: list[np.ndarray] = []
        self.types: list[int] = []
        self.negatives: list[np.ndarray] = []

    def record(self) -> NodeWindows:
        return NodeWindows(_as_bytes(self.positives), np.array(self.types, int), _as_bytes(self.negatives))


def _as_bytes(windows: Sequence[np.ndarray]) -> np.ndarray:
    flat = np.array(windows).reshape(len(windows), np.prod(_FILTER_SHAPE))
    return np.rint(flat * _BYTE).clip(0, 255).astype(np.uint8)


def gather_windows(
    subjects: NumberedSubjects,
    crop: CropConfig,
    tree: Tree,
    springs: Springs,
    filters: Filters | None,
    augmentations: int,
    round_number: int,
) -> Windows:
    """For each node in each augmentation: its window and type, and the most misleading window away from it.

    With no `filters` yet, the second is a random one.
    """
    springs = in_memory(springs)
    filters = None if filters is None else in_memory(filters)
    collectors = [_Collector() for _ in tree.parents]
    for number, subject in subjects:
        image = subject.read()
        rng = np.random.default_rng([round_number, number])
        for augmentation in range(round_number * augmentations, (round_number + 1) * augmentations):
            view, pose = crop.augmentation(image.shape, subject, augmentation, rng, UNIT, MARGIN, around=_SURROUNDINGS)
            features = hog_and_colour(view.render(image))
            rows, columns = np.array(features.shape[:2]) - FILTER_SIDE + 1
            if min(rows, columns) < 1:
                continue
            # Drawn in every round, so that a subject's augmentations do not depend on whether there are filters.
            random_scores = rng.random((len(collectors), rows, columns))
            scores = random_scores if filters is None else filters.scores(features).max(1)
            nodes = tree.nodes_of(pose)
            types = springs.types_of(tree.limbs_of(nodes) / UNIT)
            # A hidden node is nowhere in the picture, so any window is its negative. An unlabelled one may be anywhere.
            is_unknown = tree.depend_on(crop.in_part_order(~subject.labelled, augmentation))
            for node in np.flatnonzero(~is_unknown):
                collectors[node].negatives.append(_most_misleading(features, scores[node], nodes[node]))
                column, row = np.rint((nodes[node] - INSET) / CELL)
                if 0 <= row < rows and 0 <= column < columns:
                    collectors[node].positives.append(window(features, int(row), int(column), _FILTER_SHAPE))
                    collectors[node].types.append(types[node])
    return Windows([collector.record() for collector in collectors])


def _most_misleading(features: np.ndarray, scores: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The window of highest score, in a (rows, columns) map, among those that are not near the (x, y) point."""
    rows, columns = scores.shape
    x, y = point
    squared_distances = (window_centres(rows)[:, None] - y) ** 2 + (window_centres(columns) - x) ** 2
    away = np.where(squared_distances < _NEGATIVE_DISTANCE**2, -np.inf, scores)
    row, column = divmod(int(away.argmax()), columns)
    return window(features, row, column, _FILTER_SHAPE)


def fit_node(gathered: Sequence[NodeWindows], type_count: int) -> Filters:
    """The filters of one node: for each type, an SVM of that type's windows against all the node's negatives."""
    positives = np.concatenate([some.positives for some in gathered])
    negatives = np.concatenate([some.negatives for some in gathered])
    types = np.concatenate([some.types for some in gathered])
    seen_types = np.unique(types)
    groups = [positives[types == seen] / _BYTE for seen in seen_types]

    weights = np.zeros((type_count, *_FILTER_SHAPE), np.float32)
    biases = np.full(type_count, _UNSEEN_TYPE_BIAS, np.float32)
    for seen, svm in zip(seen_types, fit_svms(groups, negatives / _BYTE, _COST, _POSITIVE_WEIGHT)):
        weights[seen] = svm.weights.reshape(_FILTER_SHAPE)
        biases[seen] = svm.bias
    return Filters(weights[None], biases[None])
