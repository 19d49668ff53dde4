"""The region proposer: a coarse first pass that finds the region worth describing, for a small subject.

It is for models with no reference, and the setting `scout` turns it off.
"""

from dataclasses import dataclass

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.keypoints.features import KeypointFeaturizer, Window
from chainsdask.core.storable import Record
from chainsdask.training.calibration import logistic


@dataclass(frozen=True, eq=False)
class RegionProposer(Record):
    featurizer: KeypointFeaturizer
    encoder: Encoder
    body_length: float
    """In the proposer's own units."""
    radius: float
    """Of its windows, in pixels."""

    def window(self, image: np.ndarray) -> Window | None:
        """At the mean of the features near the one most like the body, weighted by likeness. None with no feature."""
        features = self.featurizer.of_image(image, None)
        if not len(features.points):
            return None
        body_logits = features.encode(features.points, self.encoder).logits[:, -1]
        positions = features.positions
        is_near = np.linalg.norm(positions - positions[body_logits.argmax()], axis=1) < self.body_length
        weights = np.where(is_near, logistic(body_logits).astype(float) + 1e-9, 0)
        return Window(features.to_image(weights @ positions / weights.sum()), self.radius)
