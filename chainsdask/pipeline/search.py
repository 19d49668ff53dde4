"""How `detect` searches each frame."""

import dataclasses
import functools
from typing import NamedTuple

import cv2
import numpy as np
from skimage.measure import points_in_poly

from chainsdask.core.method import Detector, Scan
from chainsdask.core.records import DETECTION, no_guess
from chainsdask.linking.sightings import poses_in, scores_of, sightings_of
from chainsdask.pipeline.model import Model

Crop = tuple[int, int, int, int]
Outline = tuple[tuple[float, float], ...]
# More would let a path escape more wrong frames, at the cost of storing each for every part of every frame.
_LINKED_CANDIDATES = 3
# The floor's colour is the median of about so many pixels.
_FLOOR_SAMPLES = 500


@dataclasses.dataclass(frozen=True)
class Search:
    scan: Scan
    crop: Crop | None
    outline: Outline | None = None

    def keeping_candidates(self) -> "Search":
        """For frames that will be linked."""
        return dataclasses.replace(self, scan=dataclasses.replace(self.scan, candidates=_LINKED_CANDIDATES))

    def inside(self, corners: np.ndarray) -> "Search":
        """Only within the polygon of these (corners, 2) pixels."""
        return dataclasses.replace(self, outline=tuple(map(tuple, corners.tolist())))

    def rows(
        self, model: Model, image: np.ndarray, references: np.ndarray | None, follower: Detector | None = None
    ) -> np.ndarray:
        if self.crop is None and self.outline is None:
            return model.rows(image, references, self.scan, follower)
        region = _region(self.crop, self.outline, image.shape[:2])
        rows = np.empty(0, DETECTION)
        if region.width and region.height:
            if references is not None:
                references = references - (region.left, region.top, 0, 0)
            rows = model.rows(region.picture(image), references, self.scan, follower)
            rows["x"] += region.left
            rows["y"] += region.top
        if self.outline is not None and len(rows):
            rows = _centred_inside(rows, self.outline, model)
        return no_guess(len(model.names)) if model.finds == "parts" and not len(rows) else rows

    def references(self, model: Model, image: np.ndarray) -> np.ndarray:
        """Those that the model finds by itself."""
        region = _region(self.crop, self.outline, image.shape[:2])
        return np.asarray(model.references_in(region.picture(image), None)) + np.array([region.left, region.top, 0, 0])

    def surest(self, model: Model, rows: np.ndarray) -> np.ndarray:
        """For a frame that will not be linked: no more poses than there are individuals."""
        count = self.scan.individuals
        if count is None or model.finds != "parts" or len(table := poses_in(rows, len(model.names))) <= count:
            return rows
        surest = np.argsort(-scores_of(table[..., 0]), kind="stable")[:count]
        return _of_instances(rows, table["instance"][surest, 0, 0])


class _Region(NamedTuple):
    """The part of a frame that is searched."""

    left: int
    top: int
    width: int
    height: int
    is_outside: np.ndarray | None = None
    """(height, width) bytes that are 1 beyond the outline."""
    floor: tuple[np.ndarray, ...] = ()
    """The rows and the columns of some pixels within it."""

    def picture(self, image: np.ndarray) -> np.ndarray:
        """Beyond the outline it is plain floor, so that nothing there can outscore what is inside."""
        picture = image[self.top : self.top + self.height, self.left : self.left + self.width].copy()
        if self.is_outside is not None:
            colour = np.median(picture[self.floor], 0).astype(np.uint8)
            cv2.copyTo(np.tile(np.tile(colour, (self.width, 1)), (self.height, 1, 1)), self.is_outside, picture)
        return picture


@functools.lru_cache(maxsize=8)
def _region(crop: Crop | None, outline: Outline | None, shape: tuple[int, int]) -> _Region:
    is_inside = np.ones(shape, np.uint8)
    if outline is not None:
        is_inside = cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(outline).astype(np.int32)], 1)
    if crop is not None:
        left, top, width, height = crop
        is_cropped = np.zeros(shape, np.uint8)
        is_cropped[top : top + height, left : left + width] = 1
        is_inside &= is_cropped
    left, top, width, height = cv2.boundingRect(is_inside)
    is_inside = is_inside[top : top + height, left : left + width]
    if is_inside.all():
        return _Region(left, top, width, height)
    pixels = np.flatnonzero(is_inside)
    floor = np.unravel_index(pixels[:: len(pixels) // _FLOOR_SAMPLES + 1], is_inside.shape)
    return _Region(left, top, width, height, 1 - is_inside, floor)


def _centred_inside(rows: np.ndarray, outline: Outline, model: Model) -> np.ndarray:
    """The rows of the individuals whose centres are within the outline."""
    if model.finds == "parts":
        found = poses_in(rows, len(model.names))[..., 0]
    else:
        found = rows[rows["label"] < len(model.names), None]  # The other labels are of objects' parts.
    centres = sightings_of(found, np.zeros(len(found), int), model.finds != "parts").centres
    is_inside = points_in_poly(np.column_stack([centres.real, centres.imag]), outline)
    return _of_instances(rows, found["instance"][is_inside, 0])


def _of_instances(rows: np.ndarray, instances: np.ndarray) -> np.ndarray:
    """Their rows, with the instances numbered from 0 again."""
    rows = rows[np.isin(rows["instance"], instances)]
    rows["instance"] = np.searchsorted(np.sort(instances), rows["instance"])
    return rows
