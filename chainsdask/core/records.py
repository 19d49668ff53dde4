"""The values that pass between the layers: labels going in, and detections coming out.

A point is (x, y), with (0, 0) at the centre of the top-left pixel. A box is (left, top, width, height) as in COCO, with
(0, 0) at that pixel's outer corner.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Box = tuple[float, float, float, float]

KEYS = ("instance", "label")
VALUES = ("x", "y", "width", "height", "score", "tolerance")
DETECTION = np.dtype([(name, "i4") for name in KEYS] + [(name, "f4") for name in VALUES])
"""One row of a result. `label` indexes the model's names. A point's size is NaN, and so is the place of no guess.

A point's `score` is the chance that it is within `tolerance` pixels of the truth.
"""

SAMPLE = np.dtype([(name, "i8") for name in ("frame", *KEYS)] + [(name, "f8") for name in ("time", "x", "y", "score")])
"""A point, or the centre of a box, on a path over time."""


class Frame(NamedTuple):
    """A resolved path, and a position in decoding order (0 for a still image)."""

    source: str
    number: int = 0

    def __str__(self) -> str:
        return f"{self.source}, frame {self.number}" if self.number else self.source


class FrameResult(NamedTuple):
    number: int
    time: float
    size: tuple[int, int]
    rows: np.ndarray


@dataclass(frozen=True)
class Results:
    """Some frames of one source. Frame i has `rows[offsets[i]:offsets[i + 1]]`. `faults` lists unreadable frames."""

    numbers: np.ndarray
    times: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray
    rows: np.ndarray
    faults: Sequence[tuple[int, str]]

    def __iter__(self) -> Iterator[FrameResult]:
        for i, (number, time, size) in enumerate(zip(self.numbers.tolist(), self.times.tolist(), self.sizes.tolist())):
            yield FrameResult(number, time, tuple(size), self.rows[self.offsets[i] : self.offsets[i + 1]])

    def for_each_row(self, values: np.ndarray) -> np.ndarray:
        """One value a frame, repeated for each of its rows."""
        return np.repeat(values, np.diff(self.offsets), axis=0)


def point_rows(instance: int, points: np.ndarray, scores: np.ndarray, tolerance: float) -> np.ndarray:
    """The rows for one instance's (parts, 2) points."""
    rows = np.empty(len(points), DETECTION)
    rows["instance"] = instance
    rows["label"] = np.arange(len(points))
    rows["x"], rows["y"] = points[:, 0], points[:, 1]
    rows["width"] = rows["height"] = np.nan
    rows["score"] = scores
    rows["tolerance"] = tolerance
    return rows


def no_guess(parts: int) -> np.ndarray:
    """The rows for a frame in which nothing was found."""
    return point_rows(0, np.full((parts, 2), np.nan), np.zeros(parts), np.nan)


def box_rows(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray | int = 0) -> np.ndarray:
    """The rows for (n, 4) boxes, each its own instance."""
    rows = np.empty(len(boxes), DETECTION)
    rows["instance"] = np.arange(len(boxes))
    rows["label"] = labels
    rows["x"], rows["y"], rows["width"], rows["height"] = np.reshape(boxes, (-1, 4)).T
    rows["score"] = scores
    rows["tolerance"] = np.nan
    return rows


def points_of(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows["x"], rows["y"]]).astype(float)


def boxes_of(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows["x"], rows["y"], rows["width"], rows["height"]]).astype(float)
