"""How `detect` searches each frame."""

import dataclasses

import numpy as np

from chainsdask.core.method import Scan
from chainsdask.core.records import DETECTION, no_guess
from chainsdask.pipeline.model import Model

Crop = tuple[int, int, int, int]
# More would let a path escape more wrong frames, at the cost of storing each for every part of every frame.
_LINKED_CANDIDATES = 3


@dataclasses.dataclass(frozen=True)
class Search:
    scan: Scan
    crop: Crop | None

    def keeping_candidates(self) -> "Search":
        """For frames that will be linked."""
        return dataclasses.replace(self, scan=dataclasses.replace(self.scan, candidates=_LINKED_CANDIDATES))

    def rows(self, model: Model, image: np.ndarray, references: np.ndarray | None) -> np.ndarray:
        if self.crop is None:
            return model.rows(image, references, self.scan)
        left, top, _, _ = self.crop
        image = self._cropped(image)
        if not image.size:
            return no_guess(len(model.names)) if model.finds == "parts" else np.empty(0, DETECTION)
        if references is not None:
            references = references - (left, top, 0, 0)
        rows = model.rows(image, references, self.scan)
        rows["x"] += left
        rows["y"] += top
        return rows

    def references(self, model: Model, image: np.ndarray) -> np.ndarray:
        """Those that the model finds by itself."""
        left, top = self.crop[:2] if self.crop else (0, 0)
        return np.asarray(model.references_in(self._cropped(image), None)) + np.array([left, top, 0, 0])

    def _cropped(self, image: np.ndarray) -> np.ndarray:
        left, top, width, height = self.crop or (0, 0, *image.shape[1::-1])
        return np.ascontiguousarray(image[top : top + height, left : left + width])
