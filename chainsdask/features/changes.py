"""Where a video's picture has changed since it was last searched."""

from collections.abc import Sequence

import cv2
import numpy as np

# More see a smaller piece of a subject arrive, and average less noise away.
_CELLS_A_LENGTH, _LEAST_CELL = 5, 4.0
# In grey levels. A subject that is fainter than this waits for the next whole search. Noise above it only costs time.
_LEAST_CHANGE = 6


class ChangeMap:
    """It divides frames into cells that are a fraction of a subject's `length`."""

    def __init__(self, image: np.ndarray, length: float) -> None:
        """The `image` has been searched all over."""
        self._shape = image.shape
        self._length = length
        extent = np.array(image.shape[1::-1])
        self._cells = np.ceil(extent / max(length / _CELLS_A_LENGTH, _LEAST_CELL)).astype(int)
        self._cell_size = extent / self._cells
        self._searched = self._means(image)

    def _means(self, image: np.ndarray) -> np.ndarray:
        """Each cell's, from 16 of its pixels. Reading them all would take longer than following a subject does."""
        samples = cv2.resize(image, (2 * self._cells).tolist(), interpolation=cv2.INTER_LINEAR)
        return cv2.resize(samples, self._cells.tolist(), interpolation=cv2.INTER_AREA)

    def _changed(self, means: np.ndarray) -> np.ndarray:
        """(rows, columns) bytes."""
        return ~cv2.inRange(cv2.absdiff(means, self._searched), (0,) * 3, (_LEAST_CHANGE,) * 3)

    def fits(self, image: np.ndarray) -> bool:
        """A video may change its size."""
        return image.shape == self._shape

    def is_unchanged(self, image: np.ndarray) -> bool:
        return self.fits(image) and not self._changed(self._means(image)).any()

    def regions(
        self, image: np.ndarray, places: np.ndarray, reach: float, bodies: Sequence[np.ndarray] = (), margin: float = 0
    ) -> np.ndarray:
        """The (n, 2, 2) corners of boxes that hold all within `reach` lengths of a change, or of the (m, 2) `places`.

        They count as searched from now on. A change is of no account within `margin` lengths of one of the `bodies`,
        which is the convex hull of some (k, 2) points.
        """
        means = self._means(image)
        explained = np.zeros(means.shape[:2], np.uint8)
        for points in bodies:
            cv2.fillConvexPoly(explained, cv2.convexHull(self._cells_at(points)), 255)
        cv2.copyTo(means, self._widened(explained, margin), self._searched)
        marks = self._changed(means)
        columns, rows = self._cells_at(places).T
        marks[rows, columns] = 255
        marks = self._widened(marks, reach)
        cv2.copyTo(means, marks, self._searched)
        outlines, _ = cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        found = np.reshape([cv2.boundingRect(outline) for outline in outlines], (-1, 2, 2))
        return found.cumsum(1) * self._cell_size

    def _cells_at(self, points: np.ndarray) -> np.ndarray:
        return (points / self._cell_size).clip(0, self._cells - 1).astype(np.int32)

    def _widened(self, marks: np.ndarray, lengths: float) -> np.ndarray:
        side = 2 * round(lengths * self._length / self._cell_size.min()) + 1
        return cv2.dilate(marks, np.ones((side, side), np.uint8))
