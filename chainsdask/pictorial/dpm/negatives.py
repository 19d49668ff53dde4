"""Where negatives come from: the parts of a training image that show no object of a component's class."""

import functools
from collections.abc import Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.features.hog import CELL
from chainsdask.features.pyramid import Pyramid, zooms_for
from chainsdask.features.views import view_of
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.scanning import (
    LEAST_PREFILTER_SCORE,
    FeatureTile,
    Placements,
    margin_for,
    placements_on,
    promising,
    window_size,
)
from chainsdask.pictorial.filters import window
from chainsdask.training.objects import IGNORED, LabelledBoxes

# A window that overlaps every object by less is a negative. More teaches tighter boxes, but calls half an object wrong.
_NEGATIVE_OVERLAP = 0.3
# A window with more of its area than this on a crowd or a difficult object is no negative.
_MOST_IGNORED_SHARE = 0.5
# Each level is searched this many of its pixels around one point, and levels are this ratio apart. Searching more of an
# image finds harder negatives, and is slower.
_MINED_RADIUS, _MINING_STEP = 200, 1.3


class Background:
    """A random piece of each level of one image's pyramid. Half are around an object, whose limbs are likely mistakes.

    Every scale is needed: with none of the enlarged levels, filters would learn that whatever is blurred is an object.
    """

    def __init__(
        self,
        grey: np.ndarray,
        labelled: LabelledBoxes,
        components: Sequence[Component],
        sizes: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        self._shape = grey.shape
        self._labelled = labelled
        self._components = components
        self._tiles = []
        pyramid = Pyramid(grey)
        extent = np.array(grey.shape[::-1])
        for regular_zoom in zooms_for(grey.shape, window_size(components), sizes, _MINING_STEP):
            zoom = regular_zoom * _MINING_STEP ** rng.uniform(-0.5, 0.5)
            if len(labelled.boxes) and rng.random() < 0.5:
                aim = boxes.centres(rng.choice(labelled.boxes))
            else:
                aim = rng.uniform(0, extent)
            inset = np.minimum(_MINED_RADIUS / zoom, extent / 2)
            centre = np.clip(aim, inset, extent - inset)
            margin = max(margin_for(components)) + rng.uniform(0, CELL)
            view = view_of(grey.shape, zoom, centre, _MINED_RADIUS + margin, margin=margin)
            self._tiles.append(FeatureTile.of(pyramid, view))

    def random_windows(self, component: Component, tries: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The flat root features of those of `tries` random windows that are off the objects."""
        windows = []
        for choice in rng.choice(len(self._tiles), tries):
            tile = self._tiles[choice]
            room = np.array(tile.features.shape[1::-1]) - component.size + 1
            x, y = rng.integers(room.clip(1))
            if room.min() > 0 and self._is_off_objects(tile, component, np.array([[x, y]])).item():
                windows.append(window(tile.features, y, x, component.shape).ravel())
        return windows

    def mistakes(self, quota: int) -> list[Placements]:
        """On each tile, about the `quota` most promising placements that are off the objects."""
        choose = functools.partial(self._promising_off_objects, quota)
        return [placements for tile in self._tiles for placements in placements_on(tile, self._components, choose)]

    def _promising_off_objects(
        self, quota: int, tile: FeatureTile, components: Sequence[Component], maps: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        masked = [scores.copy() for scores in maps]
        for component, scores in zip(components, masked):
            y, x = np.nonzero(scores > LEAST_PREFILTER_SCORE)
            on_object = ~self._is_off_objects(tile, component, np.column_stack([x, y]))
            scores[y[on_object], x[on_object]] = -np.inf
        return promising(tile, components, masked, quota=quota, sure=np.inf)

    def _is_off_objects(self, tile: FeatureTile, component: Component, places: np.ndarray) -> np.ndarray:
        """(m,) for roots at (m, 2) places."""
        windows = boxes.clipped(tile.to_image(component.boxes(places)), self._shape)
        overlaps = boxes.overlaps(windows, self._labelled.of_class(component.label)).max(1, initial=0)
        ignored_areas = boxes.intersections(windows, self._labelled.of_class(IGNORED)).max(1, initial=0)
        return (overlaps < _NEGATIVE_OVERLAP) & (ignored_areas <= _MOST_IGNORED_SHARE * boxes.areas(windows))
