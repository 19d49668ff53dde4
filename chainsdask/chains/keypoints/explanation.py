"""The terms of the paper's equation 3 for one image, open to inspection."""

import dataclasses

import numpy as np
from scipy import sparse

from chainsdask.chains.inference import best_chain
from chainsdask.chains.keypoints.detector import AlignedCrop, PartDetector
from chainsdask.chains.keypoints.rows import chosen_pose
from chainsdask.chains.strengths import links_of, source_of, strengths_of
from chainsdask.chains.votes import VoteMap
from chainsdask.core import boxes


class FeatureGraph:
    """n features at image `points`, with the source vector `S` (n,) and the sparse links `A` (n, n), from k to j.

    `weights` (n,) is C S after the model's exponent, so the posterior of a part is `D(part, places) @ weights`.
    `parts` (parts, 2) is the chains' answer, before any refiner, and `rough` is that with its scores. A star model's A
    is zero. If the model has limbs, `limbs` (m, 2, 2) are the ends of each that it weighed, `limb_odds` (m,) their log
    odds, and `skeleton` the pairs of parts that they join.
    """

    def __init__(
        self, detector: PartDetector, image: np.ndarray, reference: np.ndarray | None, crop: AlignedCrop | None = None
    ) -> None:
        """For one of several individuals, the chains look at its `crop`, and start from the reference in that."""
        if crop is None:
            features, evidence, estimate = detector.examine(image, reference)
            self._order = np.arange(len(estimate.chosen))
        else:
            features, evidence, estimate = detector.examine(image, crop.reference, crop.view)
            self._order = crop.order
            reference = _in_image(crop)
        self._features = features
        self._params = detector.model.params
        self._bank = detector.model.bank
        self._matches = self._bank.matches(evidence.positions, evidence.neighbours, self._params.descriptor_width)
        self._vote_map = VoteMap(self._matches, self._bank.voters, self._bank.targets, self._params.reach)
        self.reference = reference
        rows = detector.rows_in(crop, image, 1) if crop else detector.chain_rows(image, reference, 1)
        self.rough = chosen_pose(rows)
        self.points = features.to_image(evidence.positions)
        self.parts = features.to_image(estimate.pose[self._order])
        self.S = source_of(self._matches, self._params, reference is not None)
        self.A = links_of(self._matches, self._params)
        self.weights = strengths_of(self._matches, self._params, reference is not None)
        self.limbs = np.zeros((0, 2, 2))
        self.limb_odds = np.zeros(0)
        self.skeleton: list[tuple[int, int]] = []
        if (classifier := detector.model.limbs) is not None:
            places = estimate.candidates.places
            pairs = classifier.pairs(places)
            self.limbs = np.stack(classifier.ends(features.to_image(places), pairs), 1)
            self.limb_odds = classifier.logits(features, places)[pairs]
            self.skeleton = [
                (int(self._order[parent]), int(self._order[part]))
                for part, parent in enumerate(classifier.parents)
                if parent >= 0
            ]

    def D(self, part: int, places: np.ndarray) -> np.ndarray:
        """(places, n): the density of each feature's votes for a part at (m, 2) places in the image."""
        return self._vote_map.density(self._order[part], self._features.from_image(places), self._params.bandwidth)

    @property
    def affinities(self) -> sparse.coo_array:
        """A before the gain, which a star model sets to 0."""
        return links_of(self._matches, dataclasses.replace(self._params, gain=1.0))

    def votes(self, part: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Where the part's votes fall in the image, their weights, and the kernel's bandwidth in pixels."""
        votes = self._vote_map.votes(self._order[part])
        pixels_per_unit = self._features.config.sampling.unit / self._features.view.zoom
        weights = votes.weights * self.weights[votes.features]
        return self._features.to_image(votes.places), weights, pixels_per_unit * self._params.bandwidth

    def _contributions(self, part: int) -> np.ndarray:
        """(n,) each feature's term of the posterior at the part's place."""
        (densities,) = self.D(part, self.parts[part, None])
        return np.nan_to_num(densities) * self.weights

    def chain(self, part: int) -> list[int]:
        """The features of the best chain to the one that contributes most to the part's place; none with no answer."""
        contributions = self._contributions(part)
        if not contributions.any():
            return []
        return best_chain(self.A, self.S, self._params.length, int(contributions.argmax()))

    def drew_on(self, part: int) -> np.ndarray:
        """Each training example's share of the neighbours behind the part's place."""
        weights = self._matches.weights * self._contributions(part)[:, None]
        weights[~self._bank.voters[self._matches.rows, self._order[part]]] = 0
        totals = np.bincount(self._bank.examples[self._matches.views].ravel(), weights.ravel())
        return totals / max(totals.sum(), 1e-300)


def _in_image(crop: AlignedCrop) -> np.ndarray | None:
    """Its reference, as an upright box."""
    if crop.reference is None:
        return None
    centre = crop.view.to_image(boxes.centres(crop.reference))
    return boxes.around(centre, boxes.extents(crop.reference) / crop.view.zoom)
