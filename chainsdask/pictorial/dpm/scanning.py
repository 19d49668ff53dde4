"""Scanning a pyramid with a mixture's components.

Every root is scored everywhere. Parts cost thirty times as much, so they are placed only around the best roots.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.features.hog import CELL, CHANNELS, grey_of, hog
from chainsdask.features.pyramid import Pyramid, Tile, zooms_for
from chainsdask.features.views import View
from chainsdask.pictorial.dpm.component import ROAM, Component
from chainsdask.pictorial.dpm.patches import covering_patches
from chainsdask.pictorial.filters import responses, responses_at, window

LEAST_PREFILTER_SCORE = -1.35
"""A little beyond the SVM's margin. Lower finds more of the objects that only their parts reveal, and is slower."""
# Parts are placed around this many roots for each `_CELLS_A_QUOTA` of a tile, and around all that score `_SURE`.
_ROOT_QUOTA, _CELLS_A_QUOTA, _SURE = 80, 8000, -0.3
# A window may hang over the border by this share of its size. More finds objects that are cut off, at a cost in time.
_OVERHANG = 0.25


class FeatureTile:
    """The HOG of one tile of a pyramid. Places count in cells from its corner, which is a cell in from the tile's."""

    def __init__(self, pyramid: Pyramid, tile: Tile) -> None:
        self._pyramid = pyramid
        self._picture = tile.picture
        self.view = tile.view
        self.core = tile.core

    @classmethod
    def of(cls, pyramid: Pyramid, view: View) -> "FeatureTile":
        """A tile that has no neighbours."""
        return cls(pyramid, Tile(view, pyramid.render(view), (-np.inf, -np.inf, np.inf, np.inf)))

    @cached_property
    def features(self) -> np.ndarray:
        return hog(self._picture)

    def forget(self) -> None:
        """Let go of the pixels and features, keeping what places boxes."""
        del self._picture, self.features

    def to_image(self, found: np.ndarray) -> np.ndarray:
        """(m, 4) boxes in the image, from those in pixels from the features' corner."""
        corners = self.view.to_image(boxes.top_lefts(found) + CELL - 0.5) + 0.5
        return np.hstack([corners, boxes.extents(found) / self.view.zoom])

    def fine_features(self, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Features at twice the resolution, over `size` (x, y) cells from `corner`, and `ROAM` fine cells beyond."""
        # HOG drops the outermost cells, of the tile and of this patch alike.
        first_cell = 2 * (corner + 1) - ROAM - 1
        matrix = 2 * self.view.matrix
        matrix[:, 2] += 0.5 - CELL * first_cell
        width, height = (CELL * (2 * size + 2 * ROAM + 2)).tolist()
        return hog(self._pyramid.render(View(matrix, (width, height))))

    def sparse_fine_features(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The whole tile's `fine_features`, but undefined beyond the rectangles from (m, 2) `starts` to `stops`."""
        rows, columns, _ = self.features.shape
        fine = np.empty((2 * (rows + ROAM), 2 * (columns + ROAM), CHANNELS), np.float32)
        # A patch has `ROAM` fine cells on each side, and one that HOG drops.
        for start, stop in zip(*covering_patches(starts, stops, padding=ROAM + 1)):
            patch = self.fine_features(start, stop - start)
            left, top = 2 * start
            window(fine, top, left, patch.shape)[:] = patch
        return fine


class Placements(NamedTuple):
    """m places of one component on one tile, each with its n parts where they score best."""

    tile: FeatureTile
    number: int
    """The component's position among those that were scanned."""
    component: Component
    places: np.ndarray
    """(m, 2) the root's (x, y)."""
    scores: np.ndarray
    """(m,)"""
    moves: np.ndarray
    """(m, n, 2)"""
    fine: np.ndarray
    """The features that the parts lie on."""
    fine_corners: np.ndarray
    """(m, 2) each root's corner in those."""

    def boxes(self, predicted: bool = True) -> np.ndarray:
        """(m, 4) in the image: those predicted from the parts' moves, or else the root's."""
        return self.tile.to_image(self.component.boxes(self.places, self.moves if predicted else None))

    def feature_vector(self, i: int) -> np.ndarray:
        x, y = self.places[i]
        coarse = window(self.tile.features, y, x, self.component.shape)
        return self.component.feature_vector(coarse, self.fine, self.fine_corners[i], self.moves[i])


NO_FEATURES = np.zeros((0, 0, 0), np.float32)

Choose = Callable[[FeatureTile, Sequence[Component], Sequence[np.ndarray]], Sequence[np.ndarray]]
"""From each component's map of prefilter scores to a mask of the places to go on with."""


def window_size(components: Sequence[Component]) -> float:
    """The square root of the area that objects are resized to, which is the same for every component."""
    return math.sqrt(components[0].extent.prod())


def margin_for(components: Sequence[Component]) -> list[int]:
    """How far, in (x, y) pixels, a pyramid's level must reach past the image for windows to hang over its border."""
    extent = np.max([component.extent for component in components], axis=0)
    size = np.max([component.size for component in components], axis=0)
    surroundings = (size - extent / CELL) / 2
    cells = np.ceil(1 + surroundings + _OVERHANG * extent / CELL)
    return (CELL * cells).astype(int).tolist()


def feature_tiles(
    image: np.ndarray, components: Sequence[Component], sizes: tuple[float, float], step: float, stride: int = CELL
) -> Iterator[FeatureTile]:
    """The tiles of every level. A stride below a cell repeats each level, shifted."""
    pyramid = Pyramid(grey_of(image))
    across, down = margin_for(components)
    longest = max(max(component.shape) for component in components)
    overlap = CELL * (longest + 4)
    shifts = range(0, CELL, stride)
    for zoom in zooms_for(image.shape, window_size(components), sizes, step):
        for dx, dy in itertools.product(shifts, shifts):
            for tile in pyramid.tiles(zoom, (across + dx, down + dy), overlap):
                yield FeatureTile(pyramid, tile)


def prefilter_maps(tile: FeatureTile, components: Sequence[Component]) -> list[np.ndarray]:
    """Each component's score at each place of the tile, by its prefilter. Those of one shape are scored together."""
    maps: dict[int, np.ndarray] = {}
    for shape in {component.shape for component in components}:
        alike = [i for i, component in enumerate(components) if component.shape == shape]
        scored = responses(tile.features, np.array([components[i].prefilter for i in alike]))
        for i, scores in zip(alike, scored):
            maps[i] = scores + np.float32(components[i].prefilter_bias)
    return [maps[i] for i in range(len(components))]


def promising(
    tile: FeatureTile,
    components: Sequence[Component],
    maps: Sequence[np.ndarray],
    stride: int = CELL,
    quota: int = _ROOT_QUOTA,
    sure: float = _SURE,
) -> list[np.ndarray]:
    """The usual `Choose`: about the best `quota` places, and in a crowd all that score above `sure`."""
    masks = []
    for component, scores in zip(components, maps):
        scanned = _scanned_places(tile, component, scores.size, max(stride // CELL, 1))
        mask = np.zeros(scores.shape, bool)
        mask[scanned] = scores[scanned] > LEAST_PREFILTER_SCORE
        masks.append(mask)
    passed = np.concatenate([scores[mask] for scores, mask in zip(maps, masks)])
    rows, columns, _ = tile.features.shape
    most = quota * (1 + rows * columns // _CELLS_A_QUOTA)
    if len(passed) <= most:
        return masks
    best_left_out = np.partition(passed, -most - 1)[-most - 1]
    return [mask & (scores > min(best_left_out, sure)) for scores, mask in zip(maps, masks)]


def _scanned_places(tile: FeatureTile, component: Component, limit: int, skip: int) -> tuple[slice, slice]:
    """Every `skip`th of the rows and columns, below `limit`, at which the root's centre is in the tile's core."""

    def between(low: float, high: float, length: int) -> slice:
        first, stop = (math.ceil(min(max(edge / CELL - 1 - length / 2, 0), limit)) for edge in (low, high))
        return slice(first + -first % skip, stop, skip)

    left, top, right, bottom = tile.core
    rows, columns = component.shape
    return between(top, bottom, rows), between(left, right, columns)


def placements_on(
    tile: FeatureTile, components: Sequence[Component], choose: Choose = promising, sparse: bool = False
) -> Iterator[Placements]:
    """The full scores at the places that `choose` picks.

    Parts are scored on a grid around each cluster of places, or if `sparse` at the places alone, which is quicker.
    """
    maps = prefilter_maps(tile, components)
    chosen = [np.argwhere(mask)[:, ::-1] for mask in choose(tile, components, maps)]
    if components[0].has_parts:
        yield from (_sparse_placements if sparse else _grid_placements)(tile, components, chosen)
        return
    for number, (component, scores, places) in enumerate(zip(components, maps, chosen)):
        if len(places):
            x, y = places.T
            no_moves = np.zeros((len(places), 0, 2), int)
            yield Placements(tile, number, component, places, scores[y, x], no_moves, NO_FEATURES, places)


def _sparse_placements(
    tile: FeatureTile, components: Sequence[Component], chosen: Sequence[np.ndarray]
) -> Iterator[Placements]:
    starts = []
    stops = []
    for component, places in zip(components, chosen):
        start, stop = component.part_span
        starts.append(places + start)
        stops.append(places + stop)
    fine = tile.sparse_fine_features(np.concatenate(starts), np.concatenate(stops))
    for number, (component, places) in enumerate(zip(components, chosen)):
        if not len(places):
            continue
        cells = places @ (1, tile.features.shape[1])
        (root_scores,) = responses_at(tile.features, component.root[None], np.zeros((1, 2), int), cells)
        fine_corners = 2 * places + ROAM
        part_scores, moves = component.best_parts_at(fine, fine_corners)
        scores = root_scores + part_scores + np.float32(component.bias)
        yield Placements(tile, number, component, places, scores, moves, fine, fine_corners)


def _grid_placements(
    tile: FeatureTile, components: Sequence[Component], chosen: Sequence[np.ndarray]
) -> Iterator[Placements]:
    """Places that lie together, of whatever component, share one patch of fine features."""
    is_chosen = np.zeros(tile.features.shape[:2], np.uint8)
    for x, y in (places.T for places in chosen):
        is_chosen[y, x] = 1
    region_count, region_map = cv2.connectedComponents(cv2.dilate(is_chosen, np.ones((3, 3), np.uint8)))
    regions = [region_map[y, x] for x, y in (places.T for places in chosen)]
    for region in range(1, region_count):
        inside = {i: chosen[i][regions[i] == region] for i in range(len(components)) if region in regions[i]}
        corner = np.min([places.min(0) for places in inside.values()], 0)
        end = np.max([places.max(0) + components[i].size for i, places in inside.items()], 0)
        fine = tile.fine_features(corner, end - corner)
        for i, places in inside.items():
            yield _with_parts(tile, i, components[i], places, fine, corner)


def _with_parts(
    tile: FeatureTile, number: int, component: Component, places: np.ndarray, patch: np.ndarray, origin: np.ndarray
) -> Placements:
    """`patch` is the fine features from the place `origin`. The grid that just holds the `places` is scored."""
    corner = places.min(0)
    in_grid = places - corner
    x, y = in_grid.T
    rows = y.max() + component.shape[0]
    columns = x.max() + component.shape[1]

    left, top = corner
    coarse = window(tile.features, top, left, (rows, columns))
    root_scores = responses(coarse, component.root[None])[0]

    part_scores, moves = component.best_parts(patch, 2 * (corner - origin) + ROAM, root_scores.shape)

    scores = (root_scores + part_scores)[y, x] + np.float32(component.bias)
    fine_corners = 2 * (places - origin) + ROAM
    return Placements(tile, number, component, places, scores, moves[:, y, x].swapaxes(0, 1), patch, fine_corners)
