"""A trained mixture of parts, at work."""

from typing import NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.jit import kernel
from chainsdask.core.method import Scan
from chainsdask.core.records import DETECTION, point_rows
from chainsdask.core.storable import in_memory
from chainsdask.features.hog import CELL, hog_and_colour
from chainsdask.features.views import View
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import refined_peak
from chainsdask.pictorial.layout import check_layout
from chainsdask.pictorial.mixture.model import CELLS_A_UNIT, INSET, LAYOUT, MARGIN, UNIT, MixtureModel, window_centres
from chainsdask.pictorial.trees import MaxSum
from chainsdask.training.calibration import probabilities
from chainsdask.training.subjects import reference_width

# Far below any SVM's score, for a view too small to hold a filter.
_NO_CUE = -3.0


class Appearance(NamedTuple):
    """What the filters make of one subject."""

    view: View
    reference: np.ndarray | None
    scores: np.ndarray
    """(nodes, types, rows, columns)"""


class Pose(NamedTuple):
    points: np.ndarray
    """(nodes, 2) in the image."""
    cues: np.ndarray
    """(nodes, 2) the score of each node's filter, and the mean of all the nodes'."""


class TreeDetector:
    def __init__(self, model: MixtureModel) -> None:
        check_layout(model.layout, LAYOUT)
        self.model = in_memory(model)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        model = self.model
        parts = np.arange(model.tree.part_count)
        found = [np.empty(0, DETECTION)]
        for instance, reference in enumerate([None] if references is None else references):
            pose = self.best_pose(self.appearance(image, reference), model.weight)
            points = pose.points[parts]
            scores = np.where(np.isfinite(points).all(-1), probabilities(pose.cues[parts], parts, model.curve), 0)
            found.append(point_rows(instance, points, scores, model.tolerance * reference_width(reference)))
        return np.concatenate(found)

    def appearance(self, image: np.ndarray, reference: np.ndarray | None) -> Appearance:
        view = self.model.crop.view(image.shape, reference, UNIT, MARGIN)
        return Appearance(view, reference, self.model.filters.scores(hog_and_colour(view.render(image))))

    def best_pose(self, appearance: Appearance, weight: float) -> Pose:
        """The best pose, when a filter's score counts `weight` times as much as a spring's log probability."""
        view, reference, scores = appearance
        node_count = len(scores)
        if not scores.size:
            return Pose(np.full((node_count, 2), np.nan), np.full((node_count, 2), _NO_CUE))
        totals = scores * np.float32(weight)
        if reference is not None:
            self._subtract_tethers(totals, view.from_image(boxes.centres(reference)))
        states = MaxSum(self.model.tree.parents, list(totals), self._message).states()

        nodes = np.arange(node_count)
        types, rows, columns = np.unravel_index(states, scores.shape[1:])
        maps = scores[nodes, types]
        cells = np.array([refined_peak(*peak) for peak in zip(maps, rows, columns)])
        heights = maps[nodes, rows, columns]
        cues = np.column_stack([heights, np.full(node_count, heights.mean())])
        return Pose(view.to_image(cells * CELL + INSET), cues)

    def _subtract_tethers(self, totals: np.ndarray, origin: np.ndarray) -> None:
        """From (nodes, types, rows, columns) scores, for a reference at the view's pixel `origin`."""
        springs = self.model.springs

        def costs_along(axis: int, length: int) -> np.ndarray:
            offsets = (window_centres(length) - origin[axis]) / UNIT
            return springs.tethers[..., axis, None] * (offsets - springs.homes[..., axis, None]) ** 2

        _, _, rows, columns = totals.shape
        totals -= costs_along(0, columns)[:, :, None, :]
        totals -= costs_along(1, rows)[:, :, :, None]

    def _message(self, child: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A `trees.Message` over (type, row, column) states: the best place for each type, then the best type."""
        springs = self.model.springs
        type_count, rows, columns = totals.shape
        stiffness = springs.stiffness[child] / CELLS_A_UNIT**2
        rests = springs.rests[child] * CELLS_A_UNIT
        best, where = distance_transform(totals, stiffness, rests, (rows, columns))
        type_scores = springs.type_log_probabilities[child].astype(np.float32)
        gained, types = _best_types(best.reshape(type_count, -1), type_scores)
        places = np.take_along_axis(where.reshape(type_count, -1), types, 0)
        return gained.reshape(totals.shape), types * (rows * columns) + places


@kernel
def _best_types(best: np.ndarray, type_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each type u and place i of a parent: the maximum over t of best[t, i] + type_scores[u, t], and that t."""
    gained = np.full(best.shape, -np.inf, np.float32)
    types = np.zeros(best.shape, np.int32)
    for u in range(len(best)):
        for t in range(len(best)):
            for i in range(best.shape[1]):
                value = best[t, i] + type_scores[u, t]
                types[u, i] = t if value > gained[u, i] else types[u, i]
                gained[u, i] = max(value, gained[u, i])
    return gained, types
