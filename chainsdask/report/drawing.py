"""Detections drawn on their frames."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.sequences import batches
from chainsdask.io.outputs import Outputs
from chainsdask.report.colours import BLACK, WHITE, Colour, colour_of
from chainsdask.report.subjects import Style, draw_subjects, is_several

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_FRACTION_BITS = 4
# A black edge would leave nothing of a smaller dot's colour.
_SMALLEST_EDGED = 2.5
_TEXT_SCALE = 0.4
# In pixels at a weight of 1, down from the top of a line of text.
_BASELINE, _LINE_HEIGHT = 11, 14


def heat_colours(shares: np.ndarray) -> np.ndarray:
    """RGB from blue at 0 to red at 1."""
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, :, ::-1]
    return ramp[(25 + 205 * shares.clip(0, 1)).astype(int)]


class Canvas:
    """A copy of an RGB image, `zoom` times its size, that is drawn on in the image's own coordinates."""

    def __init__(self, image: np.ndarray, zoom: float = 1.0, corner: tuple[int, int] = (0, 0)) -> None:
        size = [max(round(length * zoom), 1) for length in image.shape[1::-1]]
        self.pixels = cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        self.zoom = zoom
        self._corner = corner
        self.weight = max(round(max(size) / 700), 1)

    @classmethod
    def around(cls, image: np.ndarray, points: np.ndarray, side: int) -> "Canvas":
        """Of the square part of the image that holds the points, with room to spare, or of all of it with no points."""
        extent = np.array(image.shape[1::-1])
        if not len(points):
            return cls(image, side / extent.max())
        width = max(1.3 * np.ptp(points, axis=0).max(), extent.min() / 3)
        return cls.at(image, (points.min(0) + points.max(0)) / 2, width, side)

    @classmethod
    def at(cls, image: np.ndarray, middle: np.ndarray, width: float, side: int) -> "Canvas":
        """Of a square of the image, `width` pixels across, that is as near to the `middle` as the borders allow."""
        extent = np.array(image.shape[1::-1])
        size = np.minimum(round(max(width, 1)), extent)
        left, top = np.clip(middle - size / 2, 0, extent - size).astype(int).tolist()
        return cls(image[top : top + size[1], left : left + size[0]], side / size.max(), (left, top))

    def _on_canvas(self, points: Sequence[float] | np.ndarray) -> np.ndarray:
        return (np.clip(points, -1e5, 1e5) - self._corner + 0.5) * self.zoom - 0.5

    def _fixed(self, point: Sequence[float] | np.ndarray) -> list[int]:
        return np.rint(self._on_canvas(point) * 2**_FRACTION_BITS).astype(int).tolist()

    def glow(self, shares: np.ndarray) -> None:
        """Lay a map from 0 to 1, of the canvas's size, over it."""
        opacity = np.sqrt(shares.clip(0, 1))[..., None] * 0.85
        self.pixels[:] = self.pixels * (1 - opacity) + heat_colours(shares) * opacity

    def splat(self, points: np.ndarray, weights: np.ndarray, bandwidth: float) -> None:
        """Glow with the density of weighted points, square-rooted so that weak rivals show."""
        across, down = self._on_canvas(points).T
        edges = [np.arange(length + 1) - 0.5 for length in self.pixels.shape[:2]]
        totals, _, _ = np.histogram2d(down, across, edges, weights=weights)
        density = cv2.GaussianBlur(totals, (0, 0), bandwidth * self.zoom)
        self.glow(np.sqrt(density / density.max(initial=1e-300)))

    def dot(
        self, point: Sequence[float] | np.ndarray, colour: Colour, radius: float = 3.5, filled: bool = True
    ) -> None:
        size = round(radius * self.weight * 2**_FRACTION_BITS)
        thickness = cv2.FILLED if filled else self.weight
        cv2.circle(self.pixels, self._fixed(point), size, colour, thickness, cv2.LINE_AA, _FRACTION_BITS)
        if filled and radius >= _SMALLEST_EDGED:
            cv2.circle(self.pixels, self._fixed(point), size, BLACK, 1, cv2.LINE_AA, _FRACTION_BITS)

    def line(self, start: np.ndarray, end: np.ndarray, colour: Colour, weight: float = 1) -> None:
        thickness = max(round(weight * self.weight), 1)
        cv2.line(self.pixels, self._fixed(start), self._fixed(end), colour, thickness, cv2.LINE_AA, _FRACTION_BITS)

    def box(self, box: Sequence[float] | np.ndarray, colour: Colour, text: str = "", weight: int = 2) -> None:
        low, high = self._fixed(np.subtract(box[:2], 0.5)), self._fixed(np.add(box[:2], box[2:]) - 0.5)
        cv2.rectangle(self.pixels, low, high, colour, weight * self.weight, cv2.LINE_AA, _FRACTION_BITS)
        if text:
            self.write(text, max(low[0] >> _FRACTION_BITS, 0), max(low[1] >> _FRACTION_BITS, 0), colour)

    def _text_width(self, text: str) -> int:
        printable = text.encode(errors="replace").decode()
        return cv2.getTextSize(printable, cv2.FONT_HERSHEY_SIMPLEX, _TEXT_SCALE * self.weight, 1)[0][0]

    def write(self, text: str, left: int, top: int, colour: Colour = WHITE) -> None:
        """Text on a black plate, at a place in the canvas's own pixels."""
        text = text.encode(errors="replace").decode()
        scale = _TEXT_SCALE * self.weight
        width = self._text_width(text)
        cv2.rectangle(self.pixels, (left, top), (left + width + 4, top + _LINE_HEIGHT * self.weight), BLACK, -1)
        cv2.putText(
            self.pixels,
            text,
            (left + 2, top + _BASELINE * self.weight),
            cv2.FONT_HERSHEY_SIMPLEX,
            scale,
            colour,
            1,
            cv2.LINE_AA,
        )

    def tag(self, points: np.ndarray, text: str, colour: Colour) -> None:
        """A name just above the (n, 2) points, where it hides none of them. Nothing, if they are out of view."""
        shown = self._on_canvas(points)
        height, width, _ = self.pixels.shape
        if (shown.max(0) < 0).any() or (shown.min(0) >= (width, height)).any():
            return
        across, top = shown[shown[:, 1].argmin()] if len(points) > 2 else shown.min(0)
        length = self._text_width(text) + 4
        left = np.clip(across - (length / 2 if len(points) > 2 else 0), 0, max(width - length, 0))
        self.write(text, round(left), round(max(top - 19 * self.weight, 0)), colour)

    def caption(self, text: str) -> None:
        self.write(text, 0, len(self.pixels) - _LINE_HEIGHT * self.weight)

    def legend(self, names: Sequence[str]) -> None:
        for number, name in enumerate(names[: len(self.pixels) // (_LINE_HEIGHT * self.weight) - 1]):
            self.write(name, 0, _LINE_HEIGHT * self.weight * number, colour_of(number))


def draw_rows(
    image: np.ndarray, rows: np.ndarray, names: Sequence[str], threshold: float, caption: str, side: int
) -> np.ndarray:
    """A picture `side` pixels along its longer side."""
    canvas = Canvas(image, side / max(image.shape[:2]))
    draw_subjects(canvas, rows, Style(names, threshold, several=is_several(rows)))
    canvas.caption(caption)
    return canvas.pixels


def encoded(picture: np.ndarray, suffix: str = ".jpg") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"{path}: a picture's name must end in {' or '.join(PICTURE_SUFFIXES)}")


def save_picture(picture: np.ndarray, path: Path, outputs: Outputs) -> Path:
    check_picture_name(path)
    outputs.draft(path, is_drawing=True).write_bytes(encoded(picture, path.suffix))
    return path


def sheet(pictures: Sequence[np.ndarray], columns: int, gap: int = 4) -> np.ndarray:
    """The pictures in a grid, each row as high as its highest."""
    width = max(picture.shape[1] for picture in pictures) + gap
    tops = np.cumsum([0, *(max(map(len, row)) + gap for row in batches(pictures, columns))])
    grid = np.full((tops[-1] - gap, min(columns, len(pictures)) * width - gap, 3), 255, np.uint8)
    for i, picture in enumerate(pictures):
        top, left = tops[i // columns], i % columns * width
        grid[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return grid
