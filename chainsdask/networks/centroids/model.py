"""A trained centroid network, and the rough poses that it gives.

It sees a frame at a zoom that makes a subject a few dozen pixels long. One map peaks at each subject's centre, and the
others hold the offset from there to each part, as in CenterNet (Zhou et al. 2019).
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from chainsdask.core import poses
from chainsdask.core.storable import Record
from chainsdask.features.views import View, view_of
from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.unet.architecture import SIDE_MULTIPLE, Network, cell_centres
from chainsdask.networks.unet.inference import UNet
from chainsdask.training.calibration import logistic

LENGTH = 44.0
"""In the picture's pixels: a usual subject's length. Longer ones are told apart in a crowd, and take longer to find."""
CENTRE_BIAS = -5.0
"""Added to the centres' logits, so that training starts by expecting none."""
OFFSET_UNIT = 12.0
"""In the picture's pixels: about how far a part is from its centre."""
# In grey levels: about how far a pixel is from its frame's mean.
_CONTRAST = 64
# In the picture's pixels. It reaches this far past the frame, where a subject that is partly in view has its centre.
_OVERHANG = 8
# A large frame is taken in tiles of this side, to bound memory, each with this margin of its neighbours.
_TILE_SIDE, _TILE_MARGIN = 1536, 64
# A subject that is this many times as long as the usual one is sought in a picture of half the size.
_LARGE = 1.3
# A peak that is lower than this is not worth a closer look.
_FAINTEST = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class CentroidModel(Record):
    network: Network
    zoom: float
    usual_length: float
    """Of a labelled subject, in its frame's pixels."""


def levelled(picture: np.ndarray, level: float) -> np.ndarray:
    """About its frame's mean `level`, as floats."""
    return cv2.addWeighted(picture, 1 / _CONTRAST, picture, 0, -level / _CONTRAST, dtype=cv2.CV_32F)


def mean_level(image: np.ndarray) -> float:
    return float(image[::8, ::8].mean())


class CentroidFinder:
    def __init__(self, model: CentroidModel) -> None:
        """The model must be in memory."""
        self._model = model
        self._network = UNet(model.network)

    def poses(self, image: np.ndarray, most: int) -> list[Pose]:
        """Up to `most`, the surest first. Each part has the score of its subject's centre."""
        found = list(self._poses_at(image, self._model.zoom, most))
        for pose in self._poses_at(image, self._model.zoom / 2, most):
            if poses.distances(pose.points[None]).max() > _LARGE * self._model.usual_length:
                found.append(pose)
        return sorted(found, key=lambda pose: -pose.scores[0])[:most]

    def _poses_at(self, image: np.ndarray, zoom: float, most: int) -> Iterator[Pose]:
        level = mean_level(image)
        for view, own in _tiles(view_of(image.shape, zoom, margin=_OVERHANG)):
            maps = self._network.maps(levelled(view.render(image), level))
            yield from (Pose(view.to_image(pose.points), pose.scores) for pose in _peaks(maps, own, most))


def _tiles(whole: View) -> Iterator[tuple[View, np.ndarray]]:
    """Each tile, and the (2, 2) corners in it of the part that is not margin."""
    size = np.array(whole.size)
    for corner in itertools.product(*(range(0, side, _TILE_SIDE) for side in size)):
        own = np.array([corner, np.minimum(np.add(corner, _TILE_SIDE), size)])
        low, high = np.maximum(own[0] - _TILE_MARGIN, 0), np.minimum(own[1] + _TILE_MARGIN, size)
        width, height = (SIDE_MULTIPLE * math.ceil(side / SIDE_MULTIPLE) for side in high - low)
        matrix = whole.matrix - np.column_stack([np.zeros((2, 2)), low])
        yield View(matrix, (width, height)), own - low


def _peaks(maps: np.ndarray, own: np.ndarray, most: int) -> Iterator[Pose]:
    """The highest within the corners `own`. A pose is the mean of those of the cells around its peak."""
    logits = maps[0] + np.float32(CENTRE_BIAS)
    chances = logistic(logits)
    across, down = cell_centres(logits.shape[1]), cell_centres(len(logits))
    rows, columns = np.nonzero((logits == cv2.dilate(logits, np.ones((3, 3), np.uint8))) & (chances > _FAINTEST))
    places = np.column_stack([across[columns], down[rows]])
    inside = np.flatnonzero(((places >= own[0]) & (places < own[1])).all(1))
    for peak in inside[np.argsort(-logits[rows, columns][inside], kind="stable")[:most]]:
        row, column = rows[peak], columns[peak]
        near_rows, near_columns = slice(max(row - 1, 0), row + 2), slice(max(column - 1, 0), column + 2)
        weights = chances[near_rows, near_columns] ** 2
        weights /= weights.sum()
        centre = weights.sum(0) @ across[near_columns], weights.sum(1) @ down[near_rows]
        offsets = (maps[1:, near_rows, near_columns] * weights).sum((1, 2)).reshape(-1, 2)
        yield Pose(OFFSET_UNIT * offsets.astype(float) + centre, np.full(len(offsets), float(chances[row, column])))
