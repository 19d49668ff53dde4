"""A subject's view, the edge features in it, and their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.view_features import ViewFeatures
from chainsdask.core import boxes
from chainsdask.core.storable import Record
from chainsdask.features.extractor import FeatureExtractor, RenderedView, StoredExtractor
from chainsdask.features.token_maps import TokenMap
from chainsdask.features.views import View, view_of
from chainsdask.training.subjects import reference_width


class Window(NamedTuple):
    """A square of an image, in its pixels."""

    centre: np.ndarray
    radius: float


class Queries(NamedTuple):
    """The n features that are worth a search."""

    positions: np.ndarray
    """(n, 2)"""
    vectors: np.ndarray
    """(n, 64)"""
    logits: np.ndarray
    """(n, parts + 1), or (n, 0) if the encoder has no network."""


class SubjectFeatures(ViewFeatures):
    """The features in reach of a subject. A position is in units, from the reference's centre if there is one."""

    def __init__(
        self,
        rendered: RenderedView,
        extractors: Sequence[FeatureExtractor],
        config: KeypointFeatureConfig,
        reference: np.ndarray | None,
    ) -> None:
        spacing = config.spacing
        if config.most_image_spacing is not None:
            spacing = min(spacing, config.most_image_spacing * rendered.view.zoom)
        super().__init__(rendered, extractors, config.sampling, spacing)
        self.config = config
        self.origin = np.zeros(2) if reference is None else self.view.from_image(boxes.centres(reference))
        if config.radius is not None:
            x, y = self.from_view(self.points).T
            self.points = self.points.compress(x**2 + y**2 <= (config.radius / config.scale) ** 2, axis=0)

    @cached_property
    def positions(self) -> np.ndarray:
        return self.from_view(self.points)

    def from_view(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.origin) / self.config.sampling.unit).astype(np.float32)

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return self.from_view(self.view.from_image(points))

    def to_view(self, positions: np.ndarray) -> np.ndarray:
        return positions * self.config.sampling.unit + self.origin

    def to_image(self, positions: np.ndarray) -> np.ndarray:
        return self.view.to_image(self.to_view(positions))

    def _sections(self, points: np.ndarray) -> list[np.ndarray]:
        sections = super()._sections(points)
        if self.config.referenced:
            sections.append(self.from_view(points) * self.config.position_weight)
        return sections

    def queries(self, encoder: Encoder) -> Queries:
        if encoder.network is None:
            features = self.encode(self.points, encoder)
        else:
            features = self.encode_coarse_to_fine(encoder, lambda logits: self._strongest(logits, thinning=2))
            features = features.only(np.flatnonzero(self._strongest(features.logits)))
        return Queries(self.from_view(features.points), encoder.vectors(features), features.logits)

    def _strongest(self, logits: np.ndarray, thinning: int = 1) -> np.ndarray:
        """(n,) which features are among those of highest (n, parts + 1) logit, for some part or for the body."""
        per_part = self.config.searched_per_part // thinning
        on_body = self.config.body_features // thinning
        if len(logits) <= max(per_part, on_body):
            return np.ones(len(logits), bool)
        costs = np.ascontiguousarray(-logits.T)
        chosen = np.zeros(len(logits), bool)
        chosen[costs[:-1].argpartition(per_part)[:, :per_part]] = True
        chosen[costs[-1].argpartition(on_body)[:on_body]] = True
        return chosen


@dataclass(frozen=True, eq=False)
class KeypointFeaturizer(Record):
    """All that it takes to get a subject's features from an image."""

    config: KeypointFeatureConfig
    extractors: tuple[StoredExtractor, ...]

    @cached_property
    def _loaded(self) -> list[FeatureExtractor]:
        return [extractor.load() for extractor in self.extractors]

    def of_image(
        self,
        image: np.ndarray,
        reference: np.ndarray | None,
        window: Window | None = None,
        token_map: TokenMap | None = None,
    ) -> SubjectFeatures:
        """As detection has them: around the reference, or else in the window, or else in the whole image."""
        margin = self.config.margin
        view = self.config.view(image.shape, reference, self.config.sampling.unit, margin)
        centre = None if reference is None else boxes.centres(reference)
        if window is not None:
            centre = window.centre
            view = view_of(image.shape, view.zoom, centre, window.radius * view.zoom, margin=margin)
        return self.of_view(image, view, view.render(image), reference, token_map, centre)

    def of_view(
        self,
        image: np.ndarray,
        view: View,
        picture: np.ndarray,
        reference: np.ndarray | None,
        token_map: TokenMap | None,
        centre: np.ndarray | None = None,
    ) -> SubjectFeatures:
        rendered = RenderedView(
            image,
            view,
            picture,
            self.config.sampling.lattice(picture),
            self.config.context,
            self.config.colour,
            centre,
            reference_width(reference),
            token_map,
        )
        return SubjectFeatures(rendered, self._loaded, self.config, reference)
