"""Pictures that close in on the subjects of a frame, and still show where in it they are."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.report.colours import WHITE, individual_colour
from chainsdask.report.drawing import Canvas
from chainsdask.report.subjects import Style, draw_subjects, outlines

MOST_BESIDE = 6
# A close-up is this many times as wide as its subject, and at least this many pixels.
_ROOM, _NARROWEST = 1.6, 48
# Subjects share one close-up if together they are at most this many times as wide as the largest.
_TOGETHER = 3.5
_MOST_ON_A_TILE = 4
# A close-up that enlarges less than this is not worth losing the rest of the frame for.
_WORTHWHILE = 1.3
_LOCATOR_SHARE, _LOCATOR_COLOUR = 0.22, (255, 40, 40)
_GAP, _BACKGROUND = 2, 32


def _span(points: np.ndarray) -> float:
    return float(np.ptp(points, axis=0).max())


def _middle(points: np.ndarray) -> np.ndarray:
    return (points.min(0) + points.max(0)) / 2


def _width_for(points: np.ndarray, image: np.ndarray) -> float:
    """A single point says nothing of its subject's size."""
    return max(_ROOM * _span(points), _NARROWEST) if len(points) > 1 else min(image.shape[:2]) / 3


def _paste(picture: np.ndarray, pixels: np.ndarray, left: int, top: int) -> None:
    place = picture[top : top + pixels.shape[0], left : left + pixels.shape[1]]
    place[:] = pixels[: place.shape[0], : place.shape[1]]


def tile(image: np.ndarray, subjects: Sequence[np.ndarray], draw: Callable[[Canvas], None], side: int) -> Canvas:
    """A picture `side` pixels wide of the subjects, each given as (n, 2) points, of which the first matter most.

    Subjects that are far apart get a close-up each. With none, or large ones, it is the whole frame.
    """
    windows = [(_middle(points), _width_for(points, image)) for points in subjects]
    if len(subjects) > 1:
        everything = np.vstack(subjects)
        widest = max(width for _, width in windows)
        if _span(everything) <= _TOGETHER * widest / _ROOM:
            windows = [(_middle(everything), _span(everything) + widest * (1 - 1 / _ROOM))]
    windows = windows[:_MOST_ON_A_TILE]
    across = 1 if len(windows) == 1 else 2
    if not windows or _WORTHWHILE * across * max(width for _, width in windows) > max(image.shape[:2]):
        whole = Canvas(image, side / max(image.shape[:2]))
        draw(whole)
        return whole
    picture = np.full((side, side, 3), _BACKGROUND, np.uint8)
    cell = (side + _GAP) // across
    has_room = 1 < len(windows) < _MOST_ON_A_TILE
    locator = Canvas(image, (cell - _GAP if has_room else _LOCATOR_SHARE * side) / max(image.shape[:2]))
    for position, (middle, width) in enumerate(windows):
        close_up = Canvas.at(image, middle, width, cell - _GAP)
        draw(close_up)
        _paste(picture, close_up.pixels, position % across * cell, position // across * cell)
        locator.box(boxes.around(middle, np.full(2, width)), _LOCATOR_COLOUR, weight=1)
    framed = np.pad(locator.pixels, [(1, 1), (1, 1), (0, 0)], constant_values=max(WHITE))
    _paste(picture, framed, side - framed.shape[1], cell if has_room else 0)
    return Canvas(picture)


def subjects_in(rows: np.ndarray, threshold: float) -> list[np.ndarray]:
    """The points that hold each individual, the least sure first."""
    held = outlines(rows, threshold)
    return [held[one] for one in sorted(held, key=lambda one: rows["score"][rows["instance"] == one].mean())]


def with_close_ups(
    whole: np.ndarray, image: np.ndarray, rows: np.ndarray, style: Style, length: float, count: int
) -> np.ndarray:
    """The picture of the `whole` frame, and beside it `count` panels that follow subjects of about this `length`.

    Each individual keeps its panel, and each panel its zoom, so that a video of them is steady.
    """
    height = len(whole)
    columns = 1 if count <= 3 else 2
    down = math.ceil(count / columns)
    cell = height // down
    width = max(_ROOM * length, _NARROWEST) if length else min(image.shape[:2]) / 3
    if cell < width:
        return whole
    panels = np.full((height, columns * cell, 3), _BACKGROUND, np.uint8)
    held = outlines(rows, style.threshold)
    others = iter([instance for instance in held if instance >= count])
    for slot in range(count):
        instance = slot if slot in held else next(others, None)
        if instance is not None:
            close_up = Canvas.at(image, _middle(held[instance]), width, cell - _GAP)
            draw_subjects(close_up, rows, style)
            if style.has_identities and style.several:
                close_up.write(style.name_of(instance), 0, 0, individual_colour(instance))
            _paste(panels, close_up.pixels, slot // down * cell + _GAP, slot % down * cell)
    return np.hstack([whole, panels])
