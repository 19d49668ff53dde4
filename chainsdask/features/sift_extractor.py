"""The default feature extractor: dense RootSIFT, and colour."""

import functools
from dataclasses import dataclass

from chainsdask.features.extractor import FeatureExtractor, FeatureMap, RenderedView


@dataclass(frozen=True)
class SiftExtractor(FeatureExtractor):
    """It reads the lattice that edge points are taken from, so it has no state: the model's sampling has its widths."""

    def features(self, rendered: RenderedView) -> FeatureMap:
        describe = functools.partial(rendered.lattice.describe, context=rendered.context, colour=rendered.colour)
        return FeatureMap(describe)
