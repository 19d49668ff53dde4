"""How `detect` searches each frame."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import DETECTION, no_guess
from chainsdask.pipeline.model import Model

Crop = tuple[int, int, int, int]


@dataclasses.dataclass(frozen=True)
class Search:
    scan: Scan
    crop: Crop | None

    def rows(self, model: Model, image: np.ndarray, references: np.ndarray | None) -> np.ndarray:
        if self.crop is None:
            return model.rows(image, references, self.scan)
        image, (left, top) = self._cropped(image), self.crop[:2]
        if not image.size:
            return no_guess(len(model.names)) if model.finds == "parts" else np.empty(0, DETECTION)
        rows = model.rows(image, None if references is None else references - (left, top, 0, 0), self.scan)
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


def check_search(
    crop: Sequence[int] | str | None,
    scale_step: float | None,
    stride: int | None,
    sizes: Sequence[float] | str | None,
    part_boxes: bool,
) -> Search:
    window, span = _numbers("--crop", crop, "X,Y,W,H"), _numbers("--sizes", sizes, "LEAST,MOST")
    if window and (min(window[2:]) < 1 or any(value % 1 for value in window)):
        raise UsageError(f"--crop {crop}: expected whole pixels, and a width and a height above 0")
    if span and not 4 <= span[0] <= span[1]:
        raise UsageError(f"--sizes {sizes}: expected the least and the most size in pixels, from 4")
    if scale_step is not None and not 1.02 <= scale_step <= 2:
        raise UsageError(f"--scale-step {scale_step}: give a ratio from 1.02 to 2")
    if stride is not None and not 1 <= stride <= 64:
        raise UsageError(f"--stride {stride}: give 1 to 64 pixels")
    scan = Scan(scale_step, stride, (span[0], span[1]) if span else None, part_boxes)
    return Search(scan, (int(window[0]), int(window[1]), int(window[2]), int(window[3])) if window else None)


def _numbers(option: str, given: Sequence[float] | str | None, form: str) -> list[float]:
    if given is None:
        return []
    try:
        values = [float(value) for value in (given.split(",") if isinstance(given, str) else given)]
    except ValueError:
        values = []
    if len(values) != form.count(",") + 1 or not all(0 <= value < 1e9 for value in values):
        raise UsageError(f"{option} {given}: expected {form}, in pixels")
    return values
