"""A tracked object's colours on a coarse grid.

A filter learns to tell its object from what is around it, and so fires on others of the same shape. Their colours tell
them apart.
"""

import cv2
import numpy as np

from chainsdask.features.pyramid import Pyramid
from chainsdask.features.views import View

_CELLS, _PIXELS = 4, 24
# The middle share of the box, across and down. More takes in more background.
_MIDDLE = np.array([0.55, 0.8])
# In grey levels. Differences below the first are noise, and one above the second is of something else. Lower refuses
# more strangers, and more objects that come out into other light.
_NOISE, _UNLIKE = 6.0, 40.0
# A place is another object's if it is this many times as unlike its finder. Lower stops more thefts, and keeps more
# look-alikes from their own places.
_CLEARLY = 1.3


def portrait(pyramid: Pyramid, centre: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """(cells, cells, 3) mean colours of a box of `extent` (width, height)."""
    zoom = _PIXELS / float(np.sqrt(extent.prod()))
    width, height = np.maximum(np.rint(zoom * extent * _MIDDLE), _CELLS).astype(int).tolist()
    shift = (np.array([width, height]) - 1) / 2 - zoom * centre
    picture = pyramid.render(View(np.column_stack([zoom * np.eye(2), shift]), (width, height)))
    return cv2.resize(picture.astype(np.float32), (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)


def could_be(seen: np.ndarray, portraits: np.ndarray, i: int, was_hidden: bool) -> bool:
    """Whether a portrait may be of object i, among those with (n, cells, cells, 3) `portraits`.

    One that has stayed in sight may change as it likes, as long as it does not become another of them.
    """
    differences = np.abs(portraits - seen).mean((1, 2, 3))
    if was_hidden and differences[i] > _UNLIKE:
        return False
    return bool(differences.min() > _UNLIKE or differences[i] < _CLEARLY * differences.min() + _NOISE)
