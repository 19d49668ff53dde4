"""The edge features of one view, as parts and whole objects both have them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from chainsdask.chains.encoder import EncodedFeatures, Encoder
from chainsdask.features.edges import FAINTEST
from chainsdask.features.extractor import FeatureExtractor, RenderedView
from chainsdask.features.lattice import BIN_WIDTHS, STEP, UNIT, Lattice


@dataclass(frozen=True)
class Sampling:
    """The lattice that a model's features are taken on, in a view's pixels. `features.lattice` explains each."""

    unit: int = UNIT
    step: int = STEP
    bin_widths: tuple[int, ...] = BIN_WIDTHS
    faintest_edge: float = FAINTEST

    def lattice(self, picture: np.ndarray) -> Lattice:
        return Lattice(picture, self.step, self.bin_widths)


class ViewFeatures:
    """At (n, 2) `points` of the view's pixels: the strongest edge in each square of `spacing` pixels."""

    def __init__(
        self, rendered: RenderedView, extractors: Sequence[FeatureExtractor], sampling: Sampling, spacing: float
    ) -> None:
        self.view = rendered.view
        self.lattice = rendered.lattice
        self._spacing = spacing
        self._maps = [extractor.features(rendered) for extractor in extractors]
        points = self.lattice.edge_points(spacing, sampling.faintest_edge)
        usable = self.view.shows_image(points, rendered.image.shape)
        for feature_map in self._maps:
            if feature_map.covers is not None:
                usable &= feature_map.covers(points)
        self.points = points.compress(usable, axis=0)  # For rows this short, it is much quicker than points[usable].

    def describe(self, points: np.ndarray) -> np.ndarray:
        """(n, length): the extractors' descriptors, side by side."""
        sections = self._sections(points)
        return sections[0] if len(sections) == 1 else np.hstack(sections)

    def _sections(self, points: np.ndarray) -> list[np.ndarray]:
        return [feature_map.describe(points) for feature_map in self._maps]

    def encode(self, points: np.ndarray, encoder: Encoder) -> EncodedFeatures:
        return encoder.encode(points, self.describe(points))

    def encode_coarse_to_fine(self, encoder: Encoder, promising: Callable[[np.ndarray], np.ndarray]) -> EncodedFeatures:
        """One feature in four, and then those beside the ones that show promise. The rest are never described.

        `promising` gives a mask of the rows of (n, logits).
        """
        spacing = round(self._spacing)
        across, down = (self.points // spacing).T
        is_coarse = ((across | down) & 1) == 0  # Both are even.
        coarse = self.encode(self.points.compress(is_coarse, axis=0), encoder)
        width, height = self.view.size
        marks = np.zeros((height // spacing + 1, width // spacing + 1), np.uint8)
        marks[down[is_coarse], across[is_coarse]] = promising(coarse.logits)
        is_beside = cv2.dilate(marks, np.ones((3, 3), np.uint8))[down, across] > 0
        fine = self.encode(self.points.compress(is_beside & ~is_coarse, axis=0), encoder)
        return EncodedFeatures(*map(np.concatenate, zip(coarse, fine)))
