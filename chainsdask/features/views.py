"""Views: windows of an image, resampled so that the model's unit of length is a fixed number of pixels.

Coordinates are (x, y), with (0, 0) at the centre of the top-left pixel, in images and in views alike.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

# Bilinear sampling skips pixels below a zoom of a half, and aliases just above, so there an image is halved first.
_LEAST_ZOOM = 0.55


@dataclass(frozen=True)
class View:
    """A similarity transform from an image to a picture of `size` (width, height) pixels.

    The (2, 3) `matrix` takes an image's point p to `matrix @ (p, 1)` in the picture.
    """

    matrix: np.ndarray
    size: tuple[int, int]

    @property
    def zoom(self) -> float:
        return math.hypot(*self.matrix[0, :2])

    @property
    def _linear(self) -> np.ndarray:
        return self.matrix[:, :2]

    @property
    def _shift(self) -> np.ndarray:
        return self.matrix[:, 2]

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return points @ self._linear.T + self._shift

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return (points - self._shift) @ self._linear / self.zoom**2

    def after(self, first: "View") -> "View":
        """This view of the picture that the `first` gives, as a view of the image."""
        return View(composed(self.matrix, first.matrix), self.size)

    def shows_image(self, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Which of the view's points are on an image of `shape`, and not past its border."""
        x, y = self.to_image(points).T
        return (x > -2) & (y > -2) & (x < shape[1] + 1) & (y < shape[0] + 1)

    def render(self, image: np.ndarray) -> np.ndarray:
        """The view's pixels. Beyond the image's border, the border's colour continues."""
        # Only what the view shows is halved. This is in plain floats, since a pyramid renders hundreds of small views.
        (a, b, x), (c, d, y) = self.matrix.tolist()
        width, height = self.size
        zoom_squared = a * a + b * b

        def shown(across: float, down: float, length: int) -> tuple[int, int]:
            """The first and last pixel that are needed along the image's axis that goes (across, down) in the view."""
            middle = (across * (width / 2 - x) + down * (height / 2 - y)) / zoom_squared
            half_span = (abs(across) * width + abs(down) * height) / 2 / zoom_squared
            reach = half_span + 2 + 2 / zoom_squared**0.5  # Two more pixels of the image, and two of the view.
            return int(min(max(middle - reach, 0), length - 1)), int(min(max(middle + reach, 0), length - 1))

        left, right = shown(a, c, image.shape[1])
        top, bottom = shown(b, d, image.shape[0])
        image = image[top : bottom + 1, left : right + 1]
        matrix = np.array([[a, b, x + a * left + b * top], [c, d, y + c * left + d * top]])
        zoom = math.hypot(a, b)
        while needs_halving(image, zoom):
            image = halved(image)
            zoom *= 2
            matrix[:, 2] += matrix[:, :2] @ (0.5, 0.5)
            matrix[:, :2] *= 2
        return cv2.warpAffine(image, matrix, self.size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def composed(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Of two (2, 3) affine transforms."""
    return second @ np.vstack([first, (0, 0, 1)])


def needs_halving(image: np.ndarray, zoom: float) -> bool:
    return zoom < _LEAST_ZOOM and min(image.shape[:2]) >= 2


def halved(image: np.ndarray) -> np.ndarray:
    """The next octave: the mean of each 2 x 2 block. Its point p is the image's 2 p + 0.5."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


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
    cos = zoom * math.cos(math.radians(degrees))
    sin = zoom * math.sin(math.radians(degrees))
    linear = np.array([[cos, -sin], [sin, cos]])
    if mirrored:
        linear *= (-1, 1)
    image_corners = corners(shape[1::-1]) @ linear.T
    low = image_corners.min(0) - margin
    high = image_corners.max(0) + margin
    if centre is not None:
        middle = linear @ centre
        low = np.maximum(low, middle - radius)
        high = np.minimum(high, middle + radius)
    width, height = np.maximum(np.ceil(high - low) + 1, 1).astype(int).tolist()
    return View(np.column_stack([linear, -low]), (width, height))
