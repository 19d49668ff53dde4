"""What one network makes of one crop: reading parts off its maps."""

import dataclasses
import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.features.views import View
from chainsdask.networks.refiner.alignment import Alignment, Template, certainty
from chainsdask.networks.unet.architecture import STRIDE, Exposure, cell_centres
from chainsdask.networks.unet.inference import UNet
from chainsdask.training.calibration import logistic

PEAK_RADIUS = 9.0
"""In the crop's pixels: a part is the mean of its map this near the peak. Further would take in a rival peak."""
# In the crop's pixels: a cell this far from an answer pulls it a quarter as hard as one that is at it. Wider gives less
# error where a part is vague, and is drawn further toward a rival peak.
_PULL_RADIUS = 12.0
# What is left of a map that loses its peak is scaled up, but as if it were at least this much: it may be only noise.
_LEAST_REMAINDER = 0.3
# In lengths: how far off a rough pose's parts are. Less gives a neighbour's rough pose more say against a map.
_ROUGH_SPREAD = 0.14
# The most say that it has.
_MOST_ODDS_AGAINST = 22_000.0
# In grey levels: it is added to a crop's contrast.
_FLAT = 8.0
# Below a map's peak. Lower ones would give subnormal floats, which are slow.
_LEAST_LOGIT = -50.0


def exposure_of(crop: np.ndarray) -> Exposure:
    """An RGB crop's own mean and contrast, so that another lamp changes little. A blank crop stays faint."""
    mean, deviation = cv2.meanStdDev(crop.reshape(len(crop), -1))
    return Exposure(mean.item(), deviation.item() + _FLAT)


@dataclasses.dataclass(frozen=True)
class Sighting:
    """The parts are in the image's own order, even if the crop is flipped."""

    template: Template
    alignment: Alignment
    view: View
    """The crop."""
    maps: np.ndarray
    """(parts, rows, columns), each summing to 1 at most."""
    seen_logits: np.ndarray
    """(parts,) that the part is in view."""
    points: np.ndarray
    """(parts, 2) in the image."""
    shares: np.ndarray
    """(parts,) how much of each map is near its peak."""

    @classmethod
    def of(cls, template: Template, alignment: Alignment, maps: np.ndarray, seen_logits: np.ndarray) -> "Sighting":
        parts, rows, columns = maps.shape
        row, column = np.divmod(maps.reshape(parts, -1).argmax(1), columns)
        peaks = np.column_stack([cell_centres(columns)[column], cell_centres(rows)[row]]).astype(float)
        shares, places = _near(maps, peaks)
        view = template.view(alignment)
        return cls(template, alignment, view, maps, seen_logits, view.to_image(places), shares)

    @functools.cached_property
    def trust(self) -> np.ndarray:
        """(parts,) from 0 to 1."""
        return self.shares * logistic(self.seen_logits)

    @functools.cached_property
    def presence(self) -> float:
        """From 0 to 1: that the crop shows a subject, lying as it should."""
        return certainty(self.trust)

    def realigned(self) -> Alignment:
        return self.template.fit(self.points, self.trust)

    @property
    def peak_radius(self) -> float:
        """In the image's pixels."""
        return PEAK_RADIUS * self.alignment.length / self.template.zoom

    def shares_at(self, points: np.ndarray) -> np.ndarray:
        """(parts,) how much of each map is near its part's place in the image. It is 0 for a place of NaN."""
        shares, _ = _near(self.maps, self.view.from_image(points))
        return shares

    def pull_on(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How hard each map pulls its part from these (parts, 2) places in the image, and where to."""
        weights, places = _pull(self.maps, self.view.from_image(points))
        return weights, self.view.to_image(places)

    def without(self, part: int, place: np.ndarray) -> "Sighting":
        """Given that the part is not at this place in the image."""
        x, y = self.view.from_image(place)
        _, rows, columns = self.maps.shape
        squared = (cell_centres(rows)[:, None] - y) ** 2 + (cell_centres(columns) - x) ** 2
        maps = self.maps.copy()
        maps[part] = np.where(squared <= PEAK_RADIUS**2, 0, maps[part] + 1e-20)
        maps[part] /= max(maps[part].sum(), _LEAST_REMAINDER)
        return Sighting.of(self.template, self.alignment, maps, self.seen_logits)


@kernel
def _near(maps: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each map's sum within a peak's radius of its row of (parts, 2) `places` in the crop, and its mean place there."""
    parts, rows, columns = maps.shape
    shares = np.zeros(parts)
    means = np.zeros((parts, 2))
    for part in range(parts):
        for row in range(rows):
            y = (row + 0.5) * STRIDE - 0.5
            if not abs(y - places[part, 1]) <= PEAK_RADIUS:
                continue
            for column in range(columns):
                x = (column + 0.5) * STRIDE - 0.5
                if (x - places[part, 0]) ** 2 + (y - places[part, 1]) ** 2 <= PEAK_RADIUS**2:
                    shares[part] += maps[part, row, column]
                    means[part, 0] += maps[part, row, column] * x
                    means[part, 1] += maps[part, row, column] * y
        means[part, 0] /= shares[part]
        means[part, 1] /= shares[part]
    return shares, means


@kernel
def _pull(maps: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each map's sum and mean place, under Geman-McClure weights about its row of (parts, 2) `places` in the crop."""
    parts, rows, columns = maps.shape
    totals = np.zeros(parts)
    means = np.zeros((parts, 2))
    for part in range(parts):
        total = sum_across = sum_down = 0.0
        for row in range(rows):
            down = (row + 0.5) * STRIDE - 0.5 - places[part, 1]
            for column in range(columns):
                across = (column + 0.5) * STRIDE - 0.5 - places[part, 0]
                weight = maps[part, row, column] / (1 + (across**2 + down**2) / _PULL_RADIUS**2) ** 2
                total += weight
                sum_across += weight * across
                sum_down += weight * down
        totals[part] = total
        means[part, 0] = places[part, 0] + sum_across / total
        means[part, 1] = places[part, 1] + sum_down / total
    return totals, means


class Crowd(NamedTuple):
    """Rough poses, in the image, of a subject and of its neighbours."""

    own: np.ndarray
    """(parts, 2)"""
    neighbours: np.ndarray
    """(n, parts, 2), with n above 0. Each is there twice if its left and right parts look alike."""

    def discount(self, maps: np.ndarray, view: View, spread: float) -> None:
        """Multiply each cell of the view's maps by the chance that a part that shows there is the subject's own.

        Each animal's part is normal about its rough place, with this `spread` in the view's pixels.
        """
        _discount(maps, view.from_image(self.own), view.from_image(self.neighbours), spread)

    def contests(self, points: np.ndarray, reach: float) -> np.ndarray:
        """(parts,) which of the subject's (parts, 2) places have any part of a neighbour within `reach` pixels."""
        gaps = points[:, None] - self.neighbours.reshape(-1, 2)
        return (gaps**2).sum(-1).min(1) < reach**2


@kernel
def _discount(maps: np.ndarray, own: np.ndarray, neighbours: np.ndarray, spread: float) -> None:
    """The odds on a neighbour are exp((|cell - own|^2 - |cell - its|^2) / 2 spread^2): a row's factor by a column's."""
    parts, rows, columns = maps.shape
    factors = np.empty((2, len(neighbours), max(rows, columns)))
    odds = np.empty(columns)
    for part in range(parts):
        for axis in range(2):
            for n in range(len(neighbours)):
                for cell in range(factors.shape[2]):
                    place = (cell + 0.5) * STRIDE - 0.5
                    nearer = (place - own[part, axis]) ** 2 - (place - neighbours[n, part, axis]) ** 2
                    factors[axis, n, cell] = math.exp(min(max(nearer / (2 * spread**2), -300), 300))
        for row in range(rows):
            odds[:] = 0
            for n in range(len(neighbours)):
                for column in range(columns):
                    odds[column] = max(odds[column], factors[1, n, row] * factors[0, n, column])
            for column in range(columns):
                maps[part, row, column] /= 1 + min(odds[column], _MOST_ODDS_AGAINST)


def sight(network: UNet, image: np.ndarray, template: Template, alignment: Alignment, crowd: Crowd | None) -> Sighting:
    view = template.view(alignment)
    crop = view.render(image)
    logits = network.maps(crop, exposure_of(crop))
    order = template.order(alignment)
    placing = logits[: len(order)][order]
    placing -= placing.max((1, 2), keepdims=True)
    maps = np.exp(np.maximum(placing, _LEAST_LOGIT, out=placing), out=placing)
    if crowd is not None:
        crowd.discount(maps, view, _ROUGH_SPREAD * template.zoom)
    maps /= maps.sum((1, 2), keepdims=True)
    seeing = logits[len(order) :][order]
    return Sighting.of(template, alignment, maps, np.einsum("prc,prc->p", maps, seeing))
