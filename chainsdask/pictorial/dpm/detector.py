"""A trained HOG detector or deformable part model, at work."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import box_rows, boxes_of
from chainsdask.core.storable import in_memory
from chainsdask.core.suppression import PIXELS_A_QUOTA, final_rows
from chainsdask.features.hog import CELL
from chainsdask.pictorial.dpm.model import LAYOUT, TemplateModel
from chainsdask.pictorial.dpm.scanning import (
    NO_FEATURES,
    Placements,
    feature_tiles,
    placements_on,
    prefilter_maps,
    promising,
)
from chainsdask.pictorial.layout import check_layout
from chainsdask.training.objects import scored

# Boxes that go into suppression, for each `PIXELS_A_QUOTA`. More keeps fainter objects, and takes longer.
_CANDIDATE_QUOTA = 1000
# Windows lie a whole cell apart, which is much of a narrow object. The mean of those that overlap by `_TWINS` places
# it better. Each counts exp(_SHARPNESS * score), so a higher sharpness trusts the best window more.
_SHARPNESS, _TWINS = 2.0, 0.45
# Far below any SVM's score, for the pixels that no window is centred on.
_NO_WINDOW = -5.0


class TemplateDetector:
    def __init__(self, model: TemplateModel) -> None:
        check_layout(model.layout, LAYOUT)
        self.model = in_memory(model)
        self._components = self.model.scanned_components()

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        found = self._placements(image, scan)
        rows = self._suppressed(found, image.shape)
        part_rows = [self._part_rows(row, found) for row in rows] if scan.part_boxes else []
        rows = scored(rows, self.model.curve)
        for parts, row in zip(part_rows, rows):
            parts["instance"] = row["instance"]
            parts["score"] = row["score"]
        return np.concatenate([rows, *part_rows])

    def raw_rows(self, image: np.ndarray, scan: Scan) -> np.ndarray:
        """Rows whose scores are the SVMs'."""
        return self._suppressed(self._placements(image, scan), image.shape)

    def confidence_map(self, image: np.ndarray) -> np.ndarray:
        """At each pixel, the best prefilter score, over components and scales, of a window centred there."""
        best = np.full(image.shape[:2], -np.inf, np.float32)
        for tile in feature_tiles(image, self._components, self.model.sizes, self.model.scale_step):
            for component, scores in zip(self._components, prefilter_maps(tile, self._components)):
                if not scores.size:
                    continue
                first_centre = boxes.centres(tile.to_image(component.boxes(np.zeros((1, 2)))))[0]
                to_image = np.column_stack([np.eye(2) * CELL / tile.view.zoom, first_centre])
                best = np.maximum(best, cv2.warpAffine(scores, to_image, image.shape[1::-1], borderValue=_NO_WINDOW))
        return best

    def _placements(self, image: np.ndarray, scan: Scan) -> list[Placements]:
        """The promising placements over the whole pyramid. They keep no features, so that memory stays small."""
        stride = scan.stride or CELL
        if CELL % stride and stride % CELL:
            raise UsageError(
                f"--stride {stride}: HOG cells are {CELL} pixels, so give a divisor or a multiple of {CELL}"
            )
        sizes = scan.sizes or self.model.sizes
        scale_step = scan.scale_step or self.model.scale_step
        choose = functools.partial(promising, stride=stride)
        found = []
        for tile in feature_tiles(image, self._components, sizes, scale_step, stride):
            placed = placements_on(tile, self._components, choose, sparse=True)
            found += [some._replace(fine=NO_FEATURES) for some in placed]
            tile.forget()
        return found

    def _suppressed(self, found: Sequence[Placements], shape: tuple[int, ...]) -> np.ndarray:
        placed = np.vstack([np.zeros((0, 4)), *(some.boxes() for some in found)])
        scores = np.concatenate([[], *(some.scores for some in found)])
        labels = np.repeat([some.component.label for some in found], [len(some.scores) for some in found]).astype(int)
        most = _CANDIDATE_QUOTA * (1 + shape[0] * shape[1] // PIXELS_A_QUOTA)
        best = np.argsort(-scores, kind="stable")[:most]
        weights = np.exp(_SHARPNESS * scores[best])
        model = self.model
        return final_rows(
            placed[best], scores[best], labels[best], weights, model.overlap, shape, model.clipped, _TWINS
        )

    def _part_rows(self, row: np.ndarray, found: Sequence[Placements]) -> np.ndarray:
        """The parts of the placement that gave the row its raw score. Of several that tie, it is the nearest."""
        tied = [(some, i) for some in found for i in np.flatnonzero(some.scores == row["score"])]
        overlaps = boxes.overlaps(np.array([some.boxes()[i] for some, i in tied]), boxes_of(row[None]))
        source, i = tied[int(overlaps.argmax())]
        placed = source.tile.to_image(source.component.part_boxes(source.places[i], source.moves[i]))
        return box_rows(placed, np.zeros(len(placed)), self.model.class_count + int(row["label"]))
