"""Scanning a pyramid with a mixture's components.

Every root is scored everywhere. Parts cost thirty times as much, so they are placed only around the best roots.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.features.hog import CELL, grey_of, hog
from chainsdask.features.pyramid import Pyramid, Tile, zooms_for
from chainsdask.features.views import View
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.filters import responses, window

# How far a part may stray beyond its root, in its own cells.
_ROAM = 4
LEAST_GATE = -1.35
_MOST_ROOTS_A_TILE, _SURE_GATE = 80, -0.3
# A window may hang over the border by this share of its size.
_OVERHANG = 0.25


class Level:
    """One tile's features. Places are counted in cells from their corner, which is a cell in from the tile's."""

    def __init__(self, pyramid: Pyramid, tile: Tile) -> None:
        self.pyramid, self.tile = pyramid, tile

    @classmethod
    def of(cls, pyramid: Pyramid, view: View) -> "Level":
        return cls(pyramid, Tile(view, pyramid.render(view), (-np.inf, -np.inf, np.inf, np.inf)))

    @cached_property
    def features(self) -> np.ndarray:
        return hog(self.tile.picture)

    def forget(self) -> None:
        """Let go of the pixels and features, keeping what places boxes."""
        self.tile = self.tile._replace(picture=self.tile.picture[:0].copy())
        del self.features

    def to_image(self, found: np.ndarray) -> np.ndarray:
        view = self.tile.view
        return np.hstack([view.to_image(found[:, :2] + CELL - 0.5) + 0.5, found[:, 2:] / view.zoom])

    def fine(self, corner: np.ndarray, extent: np.ndarray) -> np.ndarray:
        """Features at twice the resolution, over `extent` (x, y) cells from `corner`, and `_ROAM` beyond."""
        matrix = 2 * self.tile.view.matrix
        matrix[:, 2] += 0.5 - CELL * (2 * (corner + 1) - _ROAM - 1)
        width, height = (CELL * (2 * extent + 2 * _ROAM + 2)).tolist()
        return hog(self.pyramid.render(View(matrix, (width, height))))


class Hits(NamedTuple):
    """Places of one component on one level, with their scores and their parts' (m, n, 2) moves."""

    level: Level
    number: int
    component: Component
    places: np.ndarray
    scores: np.ndarray
    moves: np.ndarray
    fine: np.ndarray
    corners: np.ndarray
    """Of each root, in the `fine` features."""

    def boxes(self, predicted: bool = True) -> np.ndarray:
        return self.level.to_image(self.component.boxes(self.places, self.moves if predicted else None))

    def example(self, i: int) -> np.ndarray:
        root = window(self.level.features, self.places[i, 1], self.places[i, 0], self.component.shape)
        return self.component.example(root, self.fine, self.corners[i], self.moves[i])


def margin_for(components: Sequence[Component]) -> list[int]:
    """How far, in (x, y) pixels, a level must reach past the image for windows to hang over its border."""
    extent = np.max([component.extent for component in components], axis=0)
    cells = np.max([component.shape[::-1] for component in components], axis=0)
    return (CELL * np.ceil(1 + (cells - extent / CELL) / 2 + _OVERHANG * extent / CELL)).astype(int).tolist()


def levels_of(
    image: np.ndarray, components: Sequence[Component], sizes: tuple[float, float], step: float, stride: int = CELL
) -> Iterator[Level]:
    """A stride below a cell repeats each level, shifted."""
    pyramid, size = Pyramid(grey_of(image)), math.sqrt(components[0].extent.prod())
    (across, down), longest = margin_for(components), max(max(component.shape) for component in components)
    for zoom in zooms_for(image.shape, size, sizes, step):
        for dx, dy in np.ndindex(*[max(CELL // stride, 1)] * 2):
            for tile in pyramid.tiles(zoom, (across + dx * stride, down + dy * stride), CELL * (longest + 4)):
                yield Level(pyramid, tile)


def confidence_maps(level: Level, components: Sequence[Component]) -> list[np.ndarray]:
    """Each component's score at each place of the level, by its root alone."""
    maps: dict[int, np.ndarray] = {}
    for shape in {component.shape for component in components}:
        alike = [i for i, component in enumerate(components) if component.shape == shape]
        scores = responses(level.features, np.array([components[i].gate for i in alike]))
        maps |= {i: own + np.float32(components[i].gate_bias) for i, own in zip(alike, scores)}
    return [maps[i] for i in range(len(components))]


def promising(
    level: Level,
    components: Sequence[Component],
    maps: Sequence[np.ndarray],
    stride: int = CELL,
    most: int = _MOST_ROOTS_A_TILE,
    sure: float = _SURE_GATE,
) -> list[np.ndarray]:
    """For each map, a mask of the places to go on with: about the best `most`, and in a crowd all above `sure`."""
    skip, masks = max(stride // CELL, 1), []
    for component, scores in zip(components, maps):
        left, top, right, bottom = (
            math.ceil(min(max(edge / CELL - 1 - length / 2, 0), scores.size))
            for edge, length in zip(level.tile.core, component.shape[::-1] * 2)
        )
        owned = np.s_[top + -top % skip : bottom : skip, left + -left % skip : right : skip]
        masks.append(np.zeros(scores.shape, bool))
        masks[-1][owned] = scores[owned] > LEAST_GATE
    passed = np.concatenate([scores[mask] for scores, mask in zip(maps, masks)])
    most *= 1 + level.features[..., 0].size // 8000
    if len(passed) <= most:
        return masks
    least = min(np.partition(passed, -most - 1)[-most - 1], sure)
    return [mask & (scores > least) for scores, mask in zip(maps, masks)]


Choose = Callable[[Level, Sequence[Component], Sequence[np.ndarray]], Sequence[np.ndarray]]


def hits_on(level: Level, components: Sequence[Component], choose: Choose = promising) -> Iterator[Hits]:
    """The full scores at the places that `choose` picks from the confidence maps."""
    maps = confidence_maps(level, components)
    places = [np.argwhere(mask)[:, ::-1] for mask in choose(level, components, maps)]
    if not len(components[0].parts):
        for number, (component, scores, own) in enumerate(zip(components, maps, places)):
            if len(own):
                moves = np.zeros((len(own), 0, 2), int)
                yield Hits(level, number, component, own, scores[own[:, 1], own[:, 0]], moves, scores, own)
        return
    # Places that lie together, of whatever component, share one patch of fine features.
    taken = np.zeros(level.features.shape[:2], np.uint8)
    for own in places:
        taken[own[:, 1], own[:, 0]] = 1
    count, regions = cv2.connectedComponents(cv2.dilate(taken, np.ones((3, 3), np.uint8)))
    homes = [regions[own[:, 1], own[:, 0]] for own in places]
    for region in range(1, count):
        present = {
            number: own[home == region] for number, (own, home) in enumerate(zip(places, homes)) if region in home
        }
        corner = np.min([own.min(0) for own in present.values()], 0)
        end = np.max([own.max(0) + components[number].shape[::-1] for number, own in present.items()], 0)
        fine = level.fine(corner, end - corner)
        for number, own in present.items():
            yield _with_parts(level, number, components[number], own, fine, corner)


def _with_parts(
    level: Level, number: int, component: Component, places: np.ndarray, fine: np.ndarray, origin: np.ndarray
) -> Hits:
    """`fine` are the features that `Level.fine` gives from the place `origin`."""
    corner = places.min(0)
    (x, y), (left, top) = (places - corner).T, 2 * (corner - origin)
    rows, columns = y.max() + component.shape[0], x.max() + component.shape[1]
    fine = window(fine, top, left, (2 * (rows + _ROAM), 2 * (columns + _ROAM)))
    roots = responses(window(level.features, corner[1], corner[0], (rows, columns)), component.root[None])[0]
    gains, moves = component.sprung_parts(fine, np.full(2, _ROAM), roots.shape)
    scores = (roots + gains)[y, x] + np.float32(component.bias)
    return Hits(
        level, number, component, places, scores, moves[:, y, x].swapaxes(0, 1), fine, 2 * (places - corner) + _ROAM
    )
