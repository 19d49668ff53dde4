"""A trained chains model of whole objects, and detecting with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.objects.features import ObjectFeaturizer
from chainsdask.chains.objects.voting import object_peaks
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.strengths import strengths_of
from chainsdask.core import boxes
from chainsdask.core.method import Scan
from chainsdask.core.storable import Record
from chainsdask.core.suppression import final_rows
from chainsdask.features.pyramid import Pyramid, Tile, zooms_for
from chainsdask.index.search import Neighbours
from chainsdask.training.calibration import logistic
from chainsdask.training.objects import scored

# So many candidates go on to suppression, and as many again for each so many pixels. More keep fainter objects in a
# crowd, and every box that is kept is compared with them all.
_MOST_CANDIDATES = 3000
_PIXELS_PER_QUOTA = 10**7


@dataclass(frozen=True, eq=False)
class ObjectModel(Record):
    featurizer: ObjectFeaturizer
    encoder: Encoder
    bank: FeatureBank
    params: InferenceParams
    curve: np.ndarray
    """(classes, 2) from a raw score to a probability."""


class SearchedTile(NamedTuple):
    """A tile's n features that were worth a search."""

    tile: Tile
    """Without its pixels."""
    positions: np.ndarray
    """(n, 2) in units."""
    neighbours: Neighbours
    probabilities: np.ndarray
    """(n,) of being on an object."""


class Candidates(NamedTuple):
    boxes: np.ndarray
    """(n, 4) in the image's pixels."""
    densities: np.ndarray
    """(n,) of the votes."""
    labels: np.ndarray
    """(n,)"""


_NO_CANDIDATES = Candidates(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))


class ObjectDetector:
    def __init__(self, model: ObjectModel) -> None:
        """The model must be in memory."""
        self.model = model
        self.config = model.featurizer.config

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        rows = self.vote(self.search(image, scan), image.shape, self.model.params, scan.stride)
        return scored(rows, self.model.curve)

    def search(self, image: np.ndarray, scan: Scan) -> Iterator[SearchedTile]:
        """Each tile of each level that has features."""
        config = self.config
        model = self.model
        sizes = scan.sizes or config.sizes
        scale_step = scan.scale_step or config.scale_step
        pyramid = Pyramid(image)
        # An object on a tile's border lies whole within one of the two, with the patches of its outermost features.
        overlap = round(config.span + 2) * config.sampling.unit
        for zoom in zooms_for(image.shape, config.window, sizes, scale_step):
            for tile in pyramid.tiles(zoom, (config.margin, config.margin), overlap):
                features = model.featurizer.of_view(image, tile.view, tile.picture, scan.stride or config.search_stride)
                encoded = model.featurizer.worth_a_search(features, model.encoder)
                if not len(encoded.points):
                    continue
                neighbours = model.bank.index.search(model.encoder.vectors(encoded), config.neighbours)
                if model.encoder.network is None:
                    probabilities = np.ones(len(encoded.points))
                else:
                    probabilities = logistic(encoded.logits.max(1))
                positions = model.featurizer.positions(encoded.points)
                yield SearchedTile(tile._replace(picture=image[:0]), positions, neighbours, probabilities)

    def vote(
        self, tiles: Iterable[SearchedTile], shape: tuple[int, ...], params: InferenceParams, stride: int | None = None
    ) -> np.ndarray:
        """Rows with raw scores: the log of the votes' density. `stride` is the search's, if it was not the model's."""
        candidates = [one for searched in tiles for one in self._candidates(searched, params)]
        found, densities, labels = map(np.concatenate, zip(_NO_CANDIDATES, *candidates))
        if stride is not None:
            densities *= (stride / self.config.search_stride) ** 2  # A wider stride casts fewer votes.
        if not self.config.clipped:
            # The labels are of whole objects, so a box is the less likely the more of it is out of view.
            densities *= (boxes.areas(boxes.clipped(found, shape)) / boxes.areas(found)).clip(1e-3)
        most = _MOST_CANDIDATES * (1 + shape[0] * shape[1] // _PIXELS_PER_QUOTA)
        best = np.argsort(-densities, kind="stable")[:most]
        raw_scores = np.log(densities[best])
        blending_weights = densities[best] ** 2
        return final_rows(
            found[best], raw_scores, labels[best], blending_weights, self.config.overlap, shape, self.config.clipped
        )

    def _candidates(self, searched: SearchedTile, params: InferenceParams) -> Iterator[Candidates]:
        """Those of each class, whose centres are in the tile's core."""
        tile = searched.tile
        unit = self.config.sampling.unit
        matches = self.model.bank.matches(searched.positions, searched.neighbours, params.descriptor_width)
        strengths = strengths_of(matches, params, referenced=False) * searched.probabilities
        for peaks in object_peaks(matches, strengths, self.model.bank, params.bandwidth * self.config.span / 2):
            centres = peaks.centres * unit
            in_core = tile.owns(centres)
            extents = np.exp(peaks.log_extents[in_core]) * unit / tile.view.zoom
            found = boxes.around(tile.view.to_image(centres[in_core]), extents)
            yield Candidates(found, peaks.densities[in_core], np.full(len(found), peaks.label))
