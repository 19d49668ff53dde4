"""The edge features of a pyramid's level, and which of them may be on an object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chainsdask.chains.encoder import EncodedFeatures, Encoder
from chainsdask.chains.objects.config import ObjectFeatureConfig
from chainsdask.chains.view_features import ViewFeatures
from chainsdask.core.storable import Record
from chainsdask.features.extractor import FeatureExtractor, RenderedView, StoredExtractor
from chainsdask.features.views import View


@dataclass(frozen=True, eq=False)
class ObjectFeaturizer(Record):
    """All that it takes to get a view's features. Their logits are of an object of each class, at the view's scale."""

    config: ObjectFeatureConfig
    extractors: tuple[StoredExtractor, ...]

    @cached_property
    def _loaded(self) -> list[FeatureExtractor]:
        return [extractor.load() for extractor in self.extractors]

    def of_view(self, image: np.ndarray, view: View, picture: np.ndarray, stride: int | None = None) -> ViewFeatures:
        config = self.config
        rendered = RenderedView(image, view, picture, config.sampling.lattice(picture), config.context, config.colour)
        return ViewFeatures(rendered, self._loaded, config.sampling, stride or config.stride)

    def worth_a_search(self, features: ViewFeatures, encoder: Encoder) -> EncodedFeatures:
        if encoder.network is None:
            return features.encode(features.points, encoder)
        config = self.config
        encoded = features.encode_coarse_to_fine(encoder, lambda logits: logits.max(1) > config.least_coarse_logit)
        best_logits = encoded.logits.max(1)
        passing = np.flatnonzero(best_logits > config.least_logit)
        most = config.most_searched * (1 + len(features.points) // config.features_per_quota)
        return encoded.only(passing[np.argsort(-best_logits[passing], kind="stable")[:most]])

    def positions(self, points: np.ndarray) -> np.ndarray:
        """A view's (n, 2) pixels, in units."""
        return (points / self.config.sampling.unit).astype(np.float32)
