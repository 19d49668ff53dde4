"""What one network makes of one crop: reading parts off its maps."""

import dataclasses
from typing import NamedTuple

import numpy as np

from chainsdask.features.views import View
from chainsdask.networks.refiner.alignment import Alignment, Template, certainty
from chainsdask.networks.unet.architecture import cell_centres
from chainsdask.networks.unet.inference import UNet
from chainsdask.training.calibration import logistic

PEAK_RADIUS = 9.0
"""In the crop's pixels: a part is the mean of its map this near the peak. Further would take in a rival peak."""
# What is left of a map that loses its peak is scaled up, but as if it were at least this much: it may be only noise.
_LEAST_REMAINDER = 0.3
# In lengths: how far off a rough pose's parts are. Less gives a neighbour's rough pose more say against a map.
_ROUGH_SPREAD = 0.14
# In log odds: the most say that it has.
_MOST_DISOWNING = 10.0


def standardised(crop: np.ndarray) -> np.ndarray:
    """About its own mean and in its own contrast, so that another lamp changes little. A blank crop stays faint."""
    signal = crop.astype(np.float32)
    signal -= signal.mean()
    signal /= np.sqrt(np.mean(signal * signal)) + np.float32(8)
    return signal


@dataclasses.dataclass(frozen=True)
class Sighting:
    """The parts are in the image's own order, even if the crop is flipped."""

    template: Template
    alignment: Alignment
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
        across, down = cell_centres(columns), cell_centres(rows)
        row, column = np.divmod(maps.reshape(parts, -1).argmax(1), columns)
        near = maps * _is_near(np.column_stack([across[column], down[row]]), maps.shape)
        shares = near.sum((1, 2))
        places = np.column_stack([near.sum(1) @ across, near.sum(2) @ down]) / shares[:, None]
        return cls(template, alignment, maps, seen_logits, template.view(alignment).to_image(places), shares)

    @property
    def trust(self) -> np.ndarray:
        """(parts,) from 0 to 1."""
        return self.shares * logistic(self.seen_logits)

    @property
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
        places = self.template.view(self.alignment).from_image(points)
        return (self.maps * _is_near(places, self.maps.shape)).sum((1, 2))

    def without(self, part: int, place: np.ndarray) -> "Sighting":
        """Given that the part is not at this place in the image."""
        (is_near,) = _is_near(self.template.view(self.alignment).from_image(place[None]), self.maps.shape)
        maps = self.maps.copy()
        maps[part] = np.where(is_near, 0, maps[part] + 1e-20)
        maps[part] /= max(maps[part].sum(), _LEAST_REMAINDER)
        return Sighting.of(self.template, self.alignment, maps, self.seen_logits)


def _is_near(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(n, rows, columns) which cells of maps of this shape are within a peak's radius of the crop's (n, 2) places."""
    return _squared_distances(places, shape) <= PEAK_RADIUS**2


def _squared_distances(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    x, y = places.T[..., None, None].astype(np.float32)
    _, rows, columns = shape
    return (cell_centres(rows)[:, None] - y) ** 2 + (cell_centres(columns) - x) ** 2


class Crowd(NamedTuple):
    """Rough poses, in the image, of a subject and of its neighbours."""

    own: np.ndarray
    """(parts, 2)"""
    neighbours: np.ndarray
    """(n, parts, 2), with n above 0. Each is there twice if its left and right parts look alike."""

    def log_ownership(self, view: View, shape: tuple[int, ...], spread: float) -> np.ndarray:
        """(parts, rows, columns): log P(a part that shows at a cell of the view's maps is the subject's own).

        Each animal's part is normal about its rough place, with this `spread` in the view's pixels.
        """
        own = _squared_distances(view.from_image(self.own), shape)
        others = np.min([_squared_distances(view.from_image(pose), shape) for pose in self.neighbours], 0)
        return -np.logaddexp(0, (own - others) / (2 * spread**2)).clip(max=_MOST_DISOWNING).astype(np.float32)


def sight(network: UNet, image: np.ndarray, template: Template, alignment: Alignment, crowd: Crowd | None) -> Sighting:
    view = template.view(alignment)
    logits = network.maps(standardised(view.render(image)))
    placing, seeing = (half[template.order(alignment)] for half in np.split(logits, 2))
    if crowd is not None:
        placing = placing + crowd.log_ownership(view, placing.shape, _ROUGH_SPREAD * template.zoom)
    maps = np.exp(placing - placing.max((1, 2), keepdims=True))
    maps /= maps.sum((1, 2), keepdims=True)
    return Sighting.of(template, alignment, maps, (maps * seeing).sum((1, 2)))
