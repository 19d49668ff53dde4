"""A quick first try at a small subject: a sparse search of the middle of its proposed region."""

import dataclasses

import numpy as np

from chainsdask.chains.keypoints.estimate import estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.keypoints.rows import unasked, with_answer
from chainsdask.networks.refiner.model import Refiner

# In lengths, from the proposed centre. Less is quicker, and is more often not enough.
_RADIUS = 0.6
# Features are this many times further apart than in a full search, and those searched for are fewer by its square.
_THINNING = 3


class Glance:
    def __init__(self, model: KeypointModel, proposer: RegionProposer, refiner: Refiner) -> None:
        self._model = model
        self._proposer = proposer
        self._refiner = refiner
        config = model.featurizer.config
        sparse = dataclasses.replace(
            config,
            spacing=_THINNING * config.spacing,
            searched_per_part=config.searched_per_part // _THINNING**2,
            searched_on_body=config.searched_on_body // _THINNING**2,
        )
        self._featurizer = KeypointFeaturizer(sparse, model.featurizer.extractors)

    def rows(self, image: np.ndarray, most: int) -> np.ndarray | None:
        """(parts, up to `most`), if the chains' rough pose leads the refiner to a decisive answer."""
        model, refiner = self._model, self._refiner
        template = refiner.model.template
        _, length, _ = template.lengths
        if (window := self._proposer.window(image)) is None:
            return None
        features = self._featurizer.of_image(image, None, window._replace(radius=_RADIUS * length))
        evidence = gather_evidence(features, model.encoder, model.bank)
        estimate = estimate_of(evidence, model.bank, model.springs, model.params, referenced=False)
        if np.isnan(estimate.pose).all():
            return None
        trust = estimate.of_chosen(estimate.candidates.heights) ** 0.5
        sightings = refiner.ensemble.sightings(
            image, template.fit(features.to_image(estimate.pose), trust), turning=True
        )
        # One of another size may be only a piece of a subject.
        if not (template.is_usual_size(sightings[-1].alignment) and refiner.is_decisive(sightings)):
            return None
        rows = unasked(len(trust), min(most, model.params.candidates), model.tolerance)
        return with_answer(rows, refiner.answer(None, sightings))
