"""A trained tree model, at work."""

from typing import NamedTuple

import msgspec
import numpy as np

from chainsdask.core import boxes
from chainsdask.core.jit import kernel
from chainsdask.core.method import Bundle, Scan
from chainsdask.core.records import DETECTION, point_rows
from chainsdask.features.hog import CELL, hog_and_colour
from chainsdask.features.views import View
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import refined_peak, responses
from chainsdask.pictorial.trees import MaxSum
from chainsdask.training.calibration import probabilities
from chainsdask.training.crops import CropConfig

CELLS_A_UNIT, SIDE = 5, 7
UNIT = CELL * CELLS_A_UNIT
# From a view's corner to the centre of the first window that fits in its features, in pixels.
INSET = CELL * (1 + SIDE / 2) - 0.5
MARGIN = INSET + CELL


class Placed(NamedTuple):
    """Each node's place in the image, and its cues: its own filter's score, and the mean of all the nodes'."""

    points: np.ndarray
    cues: np.ndarray


class TreeDetector:
    def __init__(self, arrays: Bundle) -> None:
        self.arrays, self.framing = dict(arrays), msgspec.convert(arrays["framing"], CropConfig)

    def appearance(self, image: np.ndarray, reference: np.ndarray | None) -> tuple[View, np.ndarray]:
        """The (nodes, types, rows, columns) scores of the filters."""
        view, filters = self.framing.view(image.shape, reference, UNIT, MARGIN), self.arrays["filters"]
        scores = responses(hog_and_colour(view.render(image)), filters.reshape(-1, *filters.shape[2:]))
        return view, scores.reshape(*filters.shape[:2], *scores.shape[1:]) + self.arrays["biases"][..., None, None]

    def place(self, view: View, scores: np.ndarray, reference: np.ndarray | None, weight: float) -> Placed:
        """The best pose, when a filter's score counts `weight` times as much as a spring's log chance."""
        arrays, shape = self.arrays, scores.shape[2:]
        if not scores.size:
            return Placed(np.full((len(scores), 2), np.nan), np.full((len(scores), 2), -3.0))
        totals = scores * np.float32(weight)
        if reference is not None:
            origin, homes, tethers = view.from_image(boxes.centres(reference)), arrays["homes"], arrays["tethers"]
            for axis, length in enumerate(shape[::-1]):
                places = (np.arange(length) * CELL + INSET - origin[axis]) / UNIT
                totals -= np.expand_dims(tethers[..., axis, None] * (places - homes[..., axis, None]) ** 2, 2 + axis)

        def message(child: int, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            springs = arrays["stiffness"][child] / CELLS_A_UNIT**2, arrays["rests"][child] * CELLS_A_UNIT
            best, where = distance_transform(own, *springs, shape)
            gained, types = _best_types(best.reshape(len(own), -1), arrays["pairings"][child].astype(np.float32))
            cells = np.take_along_axis(where.reshape(len(own), -1), types, 0)
            return gained.reshape(own.shape), types * own[0].size + cells

        states = MaxSum(arrays["parents"], list(totals), message).states()
        types, rows, columns = np.unravel_index(states, scores.shape[1:])
        own = scores[np.arange(len(scores)), types]
        cells = np.array([refined_peak(*found) for found in zip(own, rows, columns)])
        heights = own[np.arange(len(own)), rows, columns]
        cues = np.column_stack([heights, np.full(len(own), heights.mean())])
        return Placed(view.to_image(cells * CELL + INSET), cues)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        found, parts = [np.empty(0, DETECTION)], np.arange(self.arrays["blends"].shape[1])
        for instance, reference in enumerate([None] if references is None else references):
            points, cues = self.place(*self.appearance(image, reference), reference, self.arrays["weight"])
            scores = probabilities(cues[parts], parts, self.arrays["curve"]) * np.isfinite(points[parts, 0])
            tolerance = self.arrays["tolerance"] * (1 if reference is None else reference[2])
            found.append(point_rows(instance, points[parts], scores, tolerance))
        return np.concatenate(found)


@kernel
def _best_types(best: np.ndarray, pairings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each type and place of a parent, the best of its child's (types, places) scores, and which type that is."""
    gained, types = np.full(best.shape, -np.inf, np.float32), np.zeros(best.shape, np.int32)
    for u in range(len(best)):
        for t in range(len(best)):
            for i in range(best.shape[1]):
                value = best[t, i] + pairings[u, t]
                types[u, i] = t if value > gained[u, i] else types[u, i]
                gained[u, i] = max(value, gained[u, i])
    return gained, types
