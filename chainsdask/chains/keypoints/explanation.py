"""The terms of the paper's equation 3 for one image, open to inspection."""

import dataclasses

import numpy as np

from chainsdask.chains.inference import best_chain
from chainsdask.chains.kernels import links_of, matches_of, source_of, strengths_of
from chainsdask.chains.keypoints.detector import PartDetector
from chainsdask.chains.votes import Ballot


class FeatureGraph:
    """n features at image `points`, with the source vector `S` (n,) and the sparse links `A` (n, n), from k to j.

    `weights` (n,) is C S after the model's exponent, so the posterior of a part is `D(part, places) @ weights`.
    `parts` (parts, 2) is the model's answer. A star model's A is zero. If the model has limbs, `limbs` (m, 2, 2) are
    the ends of each that it weighed, `limb_odds` (m,) their log odds, and `skeleton` the pairs of parts that they join.
    """

    def __init__(self, detector: PartDetector, image: np.ndarray, reference: np.ndarray | None) -> None:
        self._look, evidence, estimate = detector.examine(image, reference)
        self._kernels, self._memory, self.reference = detector.kernels, detector.memory, reference
        self._matches = matches_of(
            evidence.positions, evidence.rows, evidence.squared, self._memory, self._kernels.descriptor_width
        )
        self._ballot = Ballot(self._matches, self._memory["voters"], self._memory["targets"], self._kernels.reach)
        self.points, self.parts = self._look.to_image(evidence.positions), self._look.to_image(estimate.places)
        self.S = source_of(self._matches, self._kernels, reference is not None)
        self.A = links_of(self._matches, self._kernels)
        self.weights = strengths_of(self._matches, self._kernels, reference is not None)
        self.limbs, self.limb_odds, self.skeleton = np.zeros((0, 2, 2)), np.zeros(0), list[tuple[int, int]]()
        if detector.limbs:
            places = self._look.to_image(estimate.candidates[..., :2])
            parents, (part, start, end) = detector.limbs.parents, detector.limbs.pairs(estimate.candidates)
            self.limbs = np.stack([places[parents[part], start], places[part, end]], 1)
            self.limb_odds = detector.limbs.log_odds(self._look, estimate.candidates)[part, start, end]
            self.skeleton = [(parent, part) for part, parent in enumerate(parents.tolist()) if parent >= 0]

    def D(self, part: int, places: np.ndarray) -> np.ndarray:
        """(places, n): the density of each feature's votes for a part at (m, 2) places in the image."""
        return self._ballot.density(part, self._look.from_image(places), self._kernels.bandwidth)

    @property
    def affinities(self) -> np.ndarray:
        """(links, 3): the two features and the weight of each link, before the gain, which a star model sets to 0."""
        links = links_of(self._matches, dataclasses.replace(self._kernels, gain=1.0))
        return np.column_stack([links.row, links.col, links.data])

    def votes(self, part: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Where the part's votes fall in the image, their weights, and the kernel's bandwidth in pixels."""
        places, weights, owners = self._ballot.votes(part)
        unit = float(np.linalg.norm(np.diff(self._look.to_image(np.array([[0, 0], [1, 0]])), axis=0)))
        return self._look.to_image(places), weights * self.weights[owners], unit * self._kernels.bandwidth

    def _contributions(self, part: int) -> np.ndarray:
        return np.nan_to_num(self.D(part, self.parts[part, None])[0]) * self.weights

    def chain(self, part: int) -> list[int]:
        """The features of the best chain to the one that contributes most to the part's place; none with no answer."""
        contributions = self._contributions(part)
        return (
            best_chain(self.A, self.S, self._kernels.length, int(contributions.argmax())) if contributions.any() else []
        )

    def drew_on(self, part: int) -> np.ndarray:
        """Each training example's share of the neighbours behind the part's place."""
        weights = (
            self._matches.weights
            * self._contributions(part)[:, None]
            * self._memory["voters"][self._matches.rows, part]
        )
        totals = np.bincount(self._memory["example"][self._matches.views].ravel(), weights.ravel())
        return totals / max(totals.sum(), 1e-300)
