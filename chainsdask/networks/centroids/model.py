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
from chainsdask.networks.unet.architecture import SIDE_MULTIPLE, Exposure, Network, cell_centres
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
# That mean is of a grid of pixels with this side.
_LEVEL_SAMPLES = 48
# In the picture's pixels. It reaches this far past the frame, where a subject that is partly in view has its centre.
_OVERHANG = 8
# A large frame is taken in tiles of this side, to bound memory, each with this margin of its neighbours.
_TILE_SIDE, _TILE_MARGIN = 1536, 64
# A region of a frame needs less, since its subjects are not at its edge.
_REGION_MARGIN = 8
# A subject that is this many times as long as the usual one is sought in a picture of half the size.
_LARGE = 1.3
# A peak that is lower than this is not worth a closer look.
_FAINTEST_LOGIT = math.log(0.05 / 0.95)


@dataclasses.dataclass(frozen=True, eq=False)
class CentroidModel(Record):
    network: Network
    zoom: float
    usual_length: float
    """Of a labelled subject, in its frame's pixels."""


def exposure_at(level: float) -> Exposure:
    """About a frame's mean `level`."""
    return Exposure(level, _CONTRAST)


def mean_level(image: np.ndarray) -> float:
    return float(cv2.resize(image, (_LEVEL_SAMPLES, _LEVEL_SAMPLES), interpolation=cv2.INTER_NEAREST).mean())


class CentroidFinder:
    def __init__(self, model: CentroidModel) -> None:
        """The model must be in memory."""
        self._model = model
        self._network = UNet(model.network)

    def poses(self, image: np.ndarray, most: int, regions: np.ndarray | None = None) -> list[Pose]:
        """Up to `most`, the surest first. Each part has the score of its subject's centre.

        With the (n, 2, 2) corners of some `regions`, only those are searched.
        """
        exposure = exposure_at(mean_level(image))
        found = list(self._poses_at(image, exposure, self._model.zoom, most, regions))
        for pose in self._poses_at(image, exposure, self._model.zoom / 2, most, regions):
            if poses.distances(pose.points[None]).max() > _LARGE * self._model.usual_length:
                found.append(pose)
        return sorted(found, key=lambda pose: -pose.scores[0])[:most]

    def _poses_at(
        self, image: np.ndarray, exposure: Exposure, zoom: float, most: int, regions: np.ndarray | None
    ) -> Iterator[Pose]:
        whole = view_of(image.shape, zoom, margin=_OVERHANG)
        for view, own in _tiles(whole, None if regions is None else whole.from_image(regions)):
            maps = self._network.maps(view.render(image), exposure)
            yield from (Pose(view.to_image(pose.points), pose.scores) for pose in _peaks(maps, own, most))


def _tiles(whole: View, regions: np.ndarray | None = None) -> Iterator[tuple[View, np.ndarray]]:
    """Tiles of the view, or of its (n, 2, 2) `regions`, each with the (2, 2) corners in it of what is not margin."""
    size = np.array(whole.size)
    if regions is None or _area(regions, _REGION_MARGIN) > size.prod():
        regions, margin = np.array([[(0, 0), size]]), _TILE_MARGIN
    else:
        regions, margin = (regions + np.array([[-_OVERHANG], [_OVERHANG]])).clip(0, size).astype(int), _REGION_MARGIN
    for start, stop in regions:
        for corner in itertools.product(*(range(*ends, _TILE_SIDE) for ends in zip(start, stop))):
            own = np.array([corner, np.minimum(np.add(corner, _TILE_SIDE), stop)])
            # Every tile's cells are those of the whole view, so that a subject's pose does not depend on its tile.
            low = np.maximum(own[0] - margin, 0) // SIDE_MULTIPLE * SIDE_MULTIPLE
            high = np.minimum(own[1] + margin, size)
            width, height = (SIDE_MULTIPLE * math.ceil(side / SIDE_MULTIPLE) for side in high - low)
            matrix = whole.matrix.copy()
            matrix[:, 2] -= low
            yield View(matrix, (width, height)), own - low


def _area(regions: np.ndarray, margin: int) -> float:
    return float((regions[:, 1] - regions[:, 0] + 2 * (margin + SIDE_MULTIPLE)).prod(1).sum())


def _peaks(maps: np.ndarray, own: np.ndarray, most: int) -> Iterator[Pose]:
    """The highest within the corners `own`. A pose is the mean of those of the cells around its peak."""
    logits = maps[0] + np.float32(CENTRE_BIAS)
    across, down = cell_centres(logits.shape[1]), cell_centres(len(logits))
    rows, columns = np.nonzero((logits == cv2.dilate(logits, np.ones((3, 3), np.uint8))) & (logits > _FAINTEST_LOGIT))
    chances = logistic(logits)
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
