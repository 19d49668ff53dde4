"""Views: windows of an image, resampled so that the model's unit of length is a fixed number of pixels.

Coordinates are (x, y), with (0, 0) at the centre of the top-left pixel, in images and in views alike.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class View:
    """A similarity transform from an image to a picture of `size` (width, height) pixels."""

    matrix: np.ndarray
    size: tuple[int, int]

    @property
    def zoom(self) -> float:
        return math.hypot(*self.matrix[0, :2])

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self.matrix[:, 2]) @ self.matrix[:, :2] / self.zoom**2

    def shows_image(self, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Which of the view's points are on an image of `shape`, and not past its border."""
        x, y = self.to_image(points).T
        return (x > -2) & (y > -2) & (x < shape[1] + 1) & (y < shape[0] + 1)

    def render(self, image: np.ndarray) -> np.ndarray:
        """The view's pixels. Beyond the image's border, the border's colour continues."""
        # In plain floats: a pyramid renders hundreds of small views.
        (a, b, x), (c, d, y) = self.matrix.tolist()
        squared, (width, height), limits = a * a + b * b, self.size, []
        for across, down, length in ((a, c, image.shape[1]), (b, d, image.shape[0])):
            middle = (across * (width / 2 - x) + down * (height / 2 - y)) / squared
            reach = (abs(across) * width + abs(down) * height) / 2 / squared + 2 + 2 / squared**0.5
            limits += [int(min(max(middle + way * reach, 0), length - 1)) for way in (-1, 1)]
        left, right, top, bottom = limits
        image = image[top : bottom + 1, left : right + 1]
        matrix = np.array([[a, b, x + a * left + b * top], [c, d, y + c * left + d * top]])
        # Bilinear sampling skips pixels below half size, so halve first.
        while math.hypot(*matrix[0, :2]) < 0.55 and min(image.shape[:2]) >= 2:
            height, width = image.shape[0] // 2, image.shape[1] // 2
            image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
            matrix[:, 2] += matrix[:, :2] @ (0.5, 0.5)
            matrix[:, :2] *= 2
        return cv2.warpAffine(image, matrix, self.size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def corners(size: tuple[int, ...]) -> np.ndarray:
    """The centres of the four corner pixels of a picture of `size` (width, height)."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * (np.array(size) - 1)


def view_of(
    shape: tuple[int, ...],
    zoom: float,
    centre: np.ndarray | None = None,
    radius: float = math.inf,
    *,
    degrees: float = 0.0,
    mirrored: bool = False,
    margin: float = 0.0,
) -> View:
    """The view of an image of `shape` that reaches `radius` view pixels from `centre`.

    It stops `margin` view pixels past the image's border.
    """
    cos, sin = zoom * math.cos(math.radians(degrees)), zoom * math.sin(math.radians(degrees))
    linear = np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)
    spread = corners(shape[1::-1]) @ linear.T
    low, high = spread.min(0) - margin, spread.max(0) + margin
    if centre is not None:
        middle = linear @ centre
        low, high = np.maximum(low, middle - radius), np.minimum(high, middle + radius)
    width, height = np.maximum(np.ceil(high - low) + 1, 1).astype(int).tolist()
    return View(np.column_stack([linear, -low]), (width, height))
