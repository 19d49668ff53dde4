"""Whether an animal is in a zone, and when it enters."""

from typing import NamedTuple

import cv2
import numpy as np


class Visits(NamedTuple):
    is_inside: np.ndarray
    """(frames,). In a gap, it stays as it was."""
    is_entry: np.ndarray
    """(frames,). An animal that is inside when it is first seen has not entered."""


class ZoneTracker:
    """Follows one animal across one zone's edge.

    The animal changes sides only at a waypoint, and only once it is a margin past the edge. So neither sitting on the
    edge nor walking along it makes entries. The margin is the same both ways, so it adds no time to either side.
    """

    def __init__(self, corners: np.ndarray, min_move: float) -> None:
        """`corners` is (n,) points as x + iy."""
        self._contour = np.column_stack([corners.real, corners.imag]).astype(np.float32)
        half_width = cv2.contourArea(self._contour) / cv2.arcLength(self._contour, True)
        self._margin = min(min_move, half_width) / 2  # A narrow zone must still be possible to enter.
        self._is_inside: bool | None = None

    def advance(self, places: np.ndarray, waypoints: np.ndarray) -> Visits:
        """Take the next (frames,) places as x + iy, and the rising frames among them that are waypoints."""
        changes = np.zeros(len(places), int)
        is_entry = np.zeros(len(places), bool)
        was_inside = int(bool(self._is_inside))
        for frame, place in zip(waypoints.tolist(), places[waypoints].tolist()):
            depth = cv2.pointPolygonTest(self._contour, (place.real, place.imag), True)
            if self._is_inside is None:
                self._is_inside = depth >= 0
                changes[frame] = self._is_inside
            elif self._is_inside and depth < -self._margin:
                self._is_inside = False
                changes[frame] = -1
            elif not self._is_inside and depth >= self._margin:
                self._is_inside = True
                changes[frame] = 1
                is_entry[frame] = True
        return Visits(was_inside + changes.cumsum() > 0, is_entry)
