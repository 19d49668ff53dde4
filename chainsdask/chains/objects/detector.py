"""A trained chains model of whole objects, at work."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import Kernels, matches_of, strengths_of
from chainsdask.chains.objects.features import MARGIN, STRIDE, Level, Recipe
from chainsdask.chains.objects.voting import object_peaks
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Scan, within
from chainsdask.core.suppression import final_rows
from chainsdask.features.lattice import UNIT
from chainsdask.features.pyramid import Pyramid, Tile, zooms_for
from chainsdask.index.search import Index
from chainsdask.training.calibration import logistic
from chainsdask.training.objects import UNCALIBRATED, scored

# Half as many as for parts: an object has far more features to vote for it.
_NEIGHBOURS = 12
_MOST_CANDIDATES = 3000


class Searched(NamedTuple):
    """A tile's gated features, their neighbours, and each one's chance of being on an object."""

    tile: Tile
    positions: np.ndarray
    rows: np.ndarray
    squared: np.ndarray
    chances: np.ndarray


class ObjectDetector:
    def __init__(self, arrays: Bundle) -> None:
        self.recipe = msgspec.convert(arrays["recipe"], Recipe)
        self.kernels = msgspec.convert(arrays["kernels"], Kernels)
        self.memory = within(arrays, "memory")
        self._encoder, self._index = Encoder(within(arrays, "encoder")), Index(within(self.memory, "index"))
        self._curve = arrays.get("curve", UNCALIBRATED)

    def search(self, image: np.ndarray, scan: Scan) -> Iterator[Searched]:
        recipe, pyramid = self.recipe, Pyramid(image)
        sizes, step = scan.sizes or recipe.sizes, scan.scale_step or recipe.scale_step
        for zoom in zooms_for(image.shape, recipe.window, sizes, step):
            for tile in pyramid.tiles(zoom, (MARGIN, MARGIN), overlap=round(recipe.span + 2) * UNIT):
                level = Level(tile.picture, tile.view, image.shape, recipe, scan.stride or STRIDE)
                points, descriptors, learned, gates = level.gated(self._encoder)
                if len(points):
                    rows, squared = self._index.search(self._encoder.vectors(descriptors, learned), _NEIGHBOURS)
                    chances = logistic(gates.max(1)) if gates.size else np.ones(1)
                    positions = (points / UNIT).astype(np.float32)
                    yield Searched(tile._replace(picture=image[:0]), positions, rows, squared, chances)

    def vote(
        self,
        levels: Iterable[Searched],
        shape: tuple[int, ...],
        kernels: Kernels,
        stride: int = STRIDE,
    ) -> np.ndarray:
        """Rows whose scores are merits: the log of the votes' density."""
        found = [np.zeros((0, 6))]
        for tile, positions, rows, squared, chances in levels:
            matches = matches_of(positions, rows, squared, self.memory, kernels.descriptor_width)
            strengths = strengths_of(matches, kernels, referenced=False) * chances
            peaks = object_peaks(matches, strengths, self.memory, kernels.bandwidth * self.recipe.span / 2)
            peaks = peaks[tile.owns(peaks[:, 1:3] * UNIT)]
            placed = boxes.around(
                tile.view.to_image(peaks[:, 1:3] * UNIT), np.exp(peaks[:, 3:5]) * UNIT / tile.view.zoom
            )
            found.append(np.column_stack([placed, peaks[:, 5] * (stride / STRIDE) ** 2, peaks[:, 0]]))
        best = np.vstack(found)
        if not self.recipe.clipped:
            # The labels are of whole objects, so a box is the less likely the more of it is out of view.
            best[:, 4] *= (boxes.areas(boxes.clipped(best[:, :4], shape)) / boxes.areas(best[:, :4])).clip(1e-3)
        best = best[np.argsort(-best[:, 4], kind="stable")[: _MOST_CANDIDATES * (1 + shape[0] * shape[1] // 10**7)]]
        placed, heights, kinds = best[:, :4], best[:, 4], best[:, 5].astype(int)
        return final_rows(placed, np.log(heights), kinds, heights**2, self.recipe.overlap, shape, self.recipe.clipped)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        rows = self.vote(self.search(image, scan), image.shape, self.kernels, scan.stride or STRIDE)
        return scored(rows, self._curve)
