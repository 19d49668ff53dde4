"""A trained HOG detector or deformable part model, at work."""

import functools

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Bundle, Scan, gathered, within
from chainsdask.core.records import box_rows, boxes_of
from chainsdask.core.suppression import final_rows
from chainsdask.features.hog import CELL
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.scanning import Hits, confidence_maps, hits_on, levels_of, promising
from chainsdask.training.objects import UNCALIBRATED, scored

_MOST_CANDIDATES = 1000
# Windows lie a whole cell apart, which is much of a narrow object. The mean of neighbouring ones places it better.
_SHARPNESS, _TWINS = 2.0, 0.45


def components_in(arrays: Bundle) -> list[Component]:
    """The stored components, each followed by its mirror image if the model has those."""
    arrays = gathered(arrays)
    stored = [Component.from_arrays(within(arrays, f"component{i}")) for i in range(arrays["components"])]
    return [each for one in stored for each in ([one, one.mirror()] if arrays["mirrored"] else [one])]


class TemplateDetector:
    def __init__(self, arrays: Bundle) -> None:
        self.components = components_in(arrays)
        self._sizes, self._step, self._overlap = tuple(arrays["sizes"]), arrays["scale_step"], arrays["overlap"]
        self._clipped = arrays["clipped"]
        self._classes, self._curve = arrays["classes"], arrays.get("curve", UNCALIBRATED)

    def hits(self, image: np.ndarray, scan: Scan) -> list[Hits]:
        stride = scan.stride or CELL
        if CELL % stride and stride % CELL:
            raise UsageError(
                f"--stride {stride}: HOG cells are {CELL} pixels, so give a divisor or a multiple of {CELL}"
            )
        levels = levels_of(image, self.components, scan.sizes or self._sizes, scan.scale_step or self._step, stride)
        found = []
        for level in levels:
            choose = functools.partial(promising, stride=stride)
            found += [hits._replace(fine=hits.fine[:0].copy()) for hits in hits_on(level, self.components, choose)]
            level.forget()
        return found

    def confidence_map(self, image: np.ndarray) -> np.ndarray:
        """At each pixel, the best root score, over components and scales, of a window centred there."""
        best = np.full(image.shape[:2], -np.inf, np.float32)
        for level in levels_of(image, self.components, self._sizes, self._step):
            for component, scores in zip(self.components, confidence_maps(level, self.components)):
                if scores.size:
                    first = boxes.centres(level.to_image(component.boxes(np.zeros((1, 2)))))[0]
                    matrix = np.column_stack([np.eye(2) * CELL / level.tile.view.zoom, first])
                    best = np.maximum(best, cv2.warpAffine(scores, matrix, image.shape[1::-1], borderValue=-5.0))
        return best

    def merits(self, found: list[Hits], shape: tuple[int, ...]) -> np.ndarray:
        """Rows whose scores are the SVM's."""
        placed = np.vstack([np.zeros((0, 4)), *(hits.boxes() for hits in found)])
        merits = np.concatenate([[], *(hits.scores for hits in found)])
        kinds = np.repeat([hits.component.kind for hits in found], [len(hits.scores) for hits in found]).astype(int)
        best = np.argsort(-merits, kind="stable")[: _MOST_CANDIDATES * (1 + shape[0] * shape[1] // 2_000_000)]
        weights = np.exp(_SHARPNESS * merits[best])
        return final_rows(placed[best], merits[best], kinds[best], weights, self._overlap, shape, self._clipped, _TWINS)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        found = self.hits(image, scan)
        rows = self.merits(found, image.shape)
        parts = [self._part_rows(row, found) for row in rows] if scan.part_boxes else []
        rows = scored(rows, self._curve)
        for own, row in zip(parts, rows):
            own["instance"], own["score"] = row["instance"], row["score"]
        return np.concatenate([rows, *parts])

    def _part_rows(self, row: np.ndarray, found: list[Hits]) -> np.ndarray:
        """The parts of the configuration that gave the row its merit."""
        sources = [(hits, i) for hits in found for i in np.flatnonzero(hits.scores == row["score"])]
        hits, i = max(sources, key=lambda s: boxes.overlaps(s[0].boxes()[[s[1]]], boxes_of(row[None])).item())
        placed = hits.level.to_image(hits.component.part_boxes(hits.places[i], hits.moves[i]))
        return box_rows(placed, np.zeros(len(placed)), self._classes + int(row["label"]))
