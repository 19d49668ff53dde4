"""What a mixture of parts stores."""

import dataclasses

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.features.hog import CELL
from chainsdask.pictorial.filters import responses
from chainsdask.pictorial.layout import COLOUR, FilterLayout
from chainsdask.pictorial.mixture.structure import Springs, Tree
from chainsdask.training.crops import CropConfig

CELLS_A_UNIT = 5
"""More places a part more finely, and the time grows with its square."""
FILTER_SIDE = 7
"""In cells. A larger filter sees more of a node's surroundings, and needs more types and examples."""
UNIT = CELL * CELLS_A_UNIT
"""In a view's pixels."""
INSET = CELL * (1 + FILTER_SIDE / 2) - 0.5
"""In pixels, from a view's corner to the centre of the first window that fits in its features."""
MARGIN = INSET + CELL
"""In pixels, how far a view reaches beyond the places that are searched."""


@dataclasses.dataclass(frozen=True)
class MixtureLayout(FilterLayout):
    filter_side: int
    cells_a_unit: int


LAYOUT = MixtureLayout(**vars(COLOUR), filter_side=FILTER_SIDE, cells_a_unit=CELLS_A_UNIT)


@dataclasses.dataclass(frozen=True, eq=False)
class Filters(Record):
    weights: np.ndarray
    """(nodes, types, side, side, channels)"""
    biases: np.ndarray
    """(nodes, types)"""

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(nodes, types, rows, columns) at each place where a filter fits in the features."""
        node_count, type_count, *filter_shape = self.weights.shape
        scores = responses(features, self.weights.reshape(-1, *filter_shape))
        return scores.reshape(node_count, type_count, *scores.shape[1:]) + self.biases[..., None, None]


@dataclasses.dataclass(frozen=True, eq=False)
class MixtureModel(Record):
    """A pose scores `weight` times the sum of its nodes' filter scores, plus the log probabilities of its springs."""

    layout: MixtureLayout
    crop: CropConfig
    tree: Tree
    springs: Springs
    filters: Filters
    weight: float
    tolerance: float
    """The error within which a part counts as right: in reference widths, or in pixels if there is no reference."""
    curve: np.ndarray
    """(parts, 3) from a part's cues to the probability that it is right. It has no rows during training."""


def window_centres(length: int) -> np.ndarray:
    """Along one side of a map of filter scores, each window's centre in the view's pixels."""
    return np.arange(length) * CELL + INSET
