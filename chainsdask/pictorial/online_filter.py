"""One tracked object's appearance: a linear filter over HOG and colour, which goes on learning as the object changes.

A filter's weights are (rows, columns, channels). Its features are cut around a point with a `reach`: the filter can be
placed up to that many cells either way, so its scores are (2 reach + 1, 2 reach + 1), with the point in the middle.
"""

import math

import numpy as np

from chainsdask.core import boxes
from chainsdask.features.hog import CELL, hog_and_colour
from chainsdask.features.pyramid import Pyramid
from chainsdask.features.views import View
from chainsdask.pictorial.filters import responses, window
from chainsdask.pictorial.layout import COLOUR
from chainsdask.pictorial.svm import fit_svm

WINDOW = 80
"""The square root of the area, in pixels, that objects are resized to. More shows finer detail, and is slower."""
REACH = 4
"""In cells. A longer reach follows sudden moves, but costs more and meets more look-alikes."""
_FEWEST_CELLS, _MOST_CELLS = 2, 32
_FIRST_NEGATIVES = 50
# In cells. Windows nearer than this show the object too well to be negatives.
_NEAREST_NEGATIVE = 1.5
# The paper's 1 / (2 K), far larger here: features are not of unit length, and small steps drift less.
_CAUTION = 300.0


def blank_filter(box: np.ndarray) -> np.ndarray:
    """A filter of the box's shape."""
    columns, rows = np.rint(box[2:] / boxes.sizes(box) * WINDOW / CELL).clip(_FEWEST_CELLS, _MOST_CELLS).astype(int)
    return np.zeros((rows, columns, COLOUR.channels), np.float32)


def cell_length(extent: np.ndarray) -> float:
    """The side of a cell, in the image's pixels, for an object of `extent` (width, height)."""
    return float(CELL * math.sqrt(extent.prod()) / WINDOW)


def features_around(pyramid: Pyramid, weights: np.ndarray, centre: np.ndarray, zoom: float, reach: int) -> np.ndarray:
    """(rows + 2 reach, columns + 2 reach, channels) features of the image, enlarged `zoom` times."""
    size = CELL * (np.array(weights.shape[1::-1]) + 2 * reach + 2)  # HOG drops the outermost cells.
    shift = (size - 1) / 2 - zoom * centre
    view = View(np.column_stack([zoom * np.eye(2), shift]), (int(size[0]), int(size[1])))
    return hog_and_colour(pyramid.render(view))


def fit_first(weights: np.ndarray, features: np.ndarray, reach: int) -> None:
    """Set the weights to an SVM of the middle window against random windows around it."""
    middle = (reach, reach)
    places = np.ndindex(2 * reach + 1, 2 * reach + 1)
    off_object = [place for place in places if math.dist(place, middle) > _NEAREST_NEGATIVE]
    chosen = np.random.default_rng(0).permutation(off_object)[:_FIRST_NEGATIVES]
    positive = window(features, *middle, weights.shape).reshape(1, -1)
    negatives = np.array([window(features, row, column, weights.shape).ravel() for row, column in chosen])
    svm = fit_svm(positive, negatives, cost=1.0, positive_weight=_FIRST_NEGATIVES)
    # The SVM puts the object 2 above the negatives, where `update` asks for 1.
    weights[:] = svm.weights.reshape(weights.shape) / 2


def contrasts(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The filter's scores less their median, since updates fix only the differences between places."""
    scores = responses(features, weights[None])[0]
    return scores - np.median(scores)


def update(weights: np.ndarray, features: np.ndarray) -> None:
    """A passive-aggressive step, in place, on features of `REACH` that are centred on the object.

    A place's loss is score(place) - score(middle) + 1 - IoU(place, middle). With d the middle's features less those of
    the worst place, the weights gain loss * d / (|d|^2 + caution).
    """
    scores = responses(features, weights[None])[0]
    offsets = np.abs(np.arange(-REACH, REACH + 1))
    shared_down, shared_across = ((1 - offsets / length).clip(0) for length in weights.shape[:2])
    shared = np.outer(shared_down, shared_across)
    losses = scores - scores[REACH, REACH] + 1 - shared / (2 - shared)
    row, column = divmod(int(losses.argmax()), losses.shape[1])
    direction = window(features, REACH, REACH, weights.shape) - window(features, row, column, weights.shape)
    weights += np.float32(losses[row, column] / ((direction**2).sum() + _CAUTION)) * direction
