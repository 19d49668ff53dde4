"""A model's feature bank: the training features that the index holds, and the views that they came from."""

from dataclasses import dataclass

import numpy as np

from chainsdask.chains.graph import Matches
from chainsdask.core.storable import Record
from chainsdask.index.density import neighbour_weights
from chainsdask.index.search import Index, Neighbours


@dataclass(frozen=True, eq=False)
class FeatureBank(Record):
    """A target is a part, or the centre of an object of one class. Lengths are in units."""

    index: Index
    positions: np.ndarray
    """(rows, 2) in the feature's view."""
    on_object: np.ndarray
    """(rows,) false for a feature of the background."""
    voters: np.ndarray
    """(rows, targets) whether the feature votes for each target."""
    views: np.ndarray
    """(rows,) the view that it came from."""
    targets: np.ndarray
    """(views, targets, 2) where each lay, or NaN."""
    log_extents: np.ndarray
    """(views, targets, 2) the log of an object's width and height. For parts, the last axis is empty."""
    groups: np.ndarray
    """(views,) the frame group of each."""
    examples: np.ndarray
    """(views,) the number of its frame in the training set."""

    def matches(self, positions: np.ndarray, neighbours: Neighbours, descriptor_width: float) -> Matches:
        """For features at (n, 2) `positions`, whose `neighbours` are rows of this bank."""
        rows = neighbours.rows
        weights = neighbour_weights(neighbours.squared_distances, descriptor_width) * self.on_object[rows]
        shifts = positions[:, None] - self.positions.take(rows, axis=0)
        return Matches(positions, rows, weights, self.views[rows], shifts)
