"""The tracker: a HOG filter for each object, and springs along a tree between them, after Zhang and van der Maaten.

It departs from the paper in these ways. A spring's rest vector is where the objects' velocities predict, so that
objects may drift apart. Each object is searched near its own prediction, and further off while it is hidden. Features
include colour. Sizes change slowly. An object that is behind another does not learn.
"""

import copy
import dataclasses
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from chainsdask.core import boxes
from chainsdask.core.poses import distances, spanning_tree
from chainsdask.core.records import box_rows
from chainsdask.core.settings import Fraction
from chainsdask.core.storable import Record, in_memory
from chainsdask.features.hog import CELL
from chainsdask.features.pyramid import Pyramid
from chainsdask.pictorial import online_filter
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import peak_offset, places_of, refined_peak, window
from chainsdask.pictorial.layout import COLOUR, FilterLayout, check_layout
from chainsdask.pictorial.online_filter import REACH
from chainsdask.pictorial.trees import MaxSum, rooted

# A hidden object is sought this many cells away, and needs this confidence there. Further or lower finds it again more
# often, and takes a look-alike for it more often.
_WIDE_REACH, _CONVINCING = 10, 0.6
# A place that overlaps an object in sight by this much is that object's.
_TAKEN_OVERLAP = 0.3
# A filter does not learn while more of its object than this is behind another.
_PARTLY_HIDDEN = 0.2
# A filter does better on the frame that it was fitted to than on any other, so it is held to this share of that.
_FIRST_USUAL = 0.6
# The share of each frame's evidence that is taken. Higher rates follow change sooner, and noise too.
_USUAL_RATE, _VELOCITY_RATE, _SCALE_RATE = 0.1, 0.07, 0.08
_SCALE_STEP = 1.08
# An object with no more of its box in the frame than this has left.
_LEAST_IN_VIEW = 0.1


@dataclasses.dataclass(frozen=True)
class Settings:
    springs: Annotated[float, Meta(ge=0)] = 0.06
    """The cost of stretching a spring by a cell. At 0, the objects are tracked independently."""
    structure: Literal["spanning", "star"] = "spanning"
    inertia: Annotated[float, Meta(ge=0)] = 0.02
    """The cost of being a cell from the predicted place."""
    threshold: Fraction = 0.4
    """Below this confidence an object counts as hidden: it coasts, and its filter is not updated."""
    scales: bool = True


@dataclasses.dataclass(frozen=True)
class TrackerLayout(FilterLayout):
    window_pixels: int


LAYOUT = TrackerLayout(**vars(COLOUR), window_pixels=online_filter.WINDOW)


@dataclasses.dataclass(frozen=True, eq=False)
class TrackerState(Record):
    """All that a tracker of n objects knows. Lengths are in the image's pixels."""

    layout: TrackerLayout
    identities: np.ndarray
    """(n,)"""
    filters: tuple[np.ndarray, ...]
    centres: np.ndarray
    """(n, 2)"""
    extents: np.ndarray
    """(n, 2) widths and heights."""
    velocities: np.ndarray
    """(n, 2) for each frame."""
    confidences: np.ndarray
    """(n,) from 0 to 1: the contrast at the object's place, as a share of its usual one."""
    usual_contrasts: np.ndarray
    """(n,) a running mean of how far the object outscores its surroundings."""
    sightings: np.ndarray
    """(n,) the frames after the first in which it was seen."""


class Tracker:
    """Each step changes the arrays of its `state`, from which another tracker resumes exactly."""

    def __init__(self, state: TrackerState, settings: Settings) -> None:
        check_layout(state.layout, LAYOUT)
        self.state = copy.deepcopy(in_memory(state))
        self._settings = settings

    @classmethod
    def start(cls, image: np.ndarray, found: np.ndarray, identities: np.ndarray, settings: Settings) -> "Tracker":
        """From the objects' (n, 4) boxes in an RGB image."""
        count = len(found)
        state = TrackerState(
            layout=LAYOUT,
            identities=np.array(identities),
            filters=tuple(online_filter.blank_filter(box) for box in found),
            centres=boxes.centres(found),
            extents=found[:, 2:].astype(float),
            velocities=np.zeros((count, 2)),
            confidences=np.ones(count),
            usual_contrasts=np.ones(count),
            sightings=np.zeros(count),
        )
        tracker = cls(state, settings)
        pyramid = Pyramid(image)
        for i in range(count):
            tracker._fit_first_filter(pyramid, i)
        return tracker

    def step(self, image: np.ndarray) -> None:
        """Follow the objects into the next RGB frame."""
        state = self.state
        pyramid = Pyramid(image)
        was_in_sight = state.confidences >= self._settings.threshold
        state.centres[:] += state.velocities
        state.confidences[:] = 0
        in_view = self._share_in_view(image.shape) > _LEAST_IN_VIEW
        # An object that has left stays gone: its filter would only latch on to whoever passes next.
        state.velocities[~in_view] = 0

        present = np.flatnonzero(in_view).tolist()
        maps = [self._confidence_map(pyramid, i, REACH) for i in present]
        places = self._best_places(present, maps)
        covered_shares = self._covered_shares(present)
        for i, confidences, (row, column), covered in zip(present, maps, places, covered_shares):
            confidence = np.clip(confidences[row, column], 0, 1)
            state.confidences[i] = confidence
            if confidence < self._settings.threshold:
                self._look_around(pyramid, i, was_in_sight)
                continue
            self._move(i, (refined_peak(confidences, row, column) - REACH) * self._cell(i))
            if covered < _PARTLY_HIDDEN:
                self._learn(pyramid, i, confidences[row, column])

    def rows(self, shape: tuple[int, ...], labels: np.ndarray) -> np.ndarray:
        """A row for each object, in a frame of `shape`. One that has left the frame has no box."""
        gone = self._share_in_view(shape) <= _LEAST_IN_VIEW
        found = np.where(gone[:, None], np.nan, self._boxes())
        rows = box_rows(found, np.where(gone, 0, self.state.confidences), labels)
        rows["instance"] = self.state.identities
        return rows

    def _boxes(self) -> np.ndarray:
        return boxes.around(self.state.centres, self.state.extents)

    def _share_in_view(self, shape: tuple[int, ...]) -> np.ndarray:
        found = self._boxes()
        return boxes.areas(boxes.clipped(found, shape)) / boxes.areas(found)

    def _covered_shares(self, present: list[int]) -> np.ndarray:
        """The share of each object that is behind another. On the ground, the lower in the frame is the nearer."""
        found = self._boxes()[present]
        _, tops, _, heights = found.T
        feet = tops + heights
        is_nearer = feet > feet[:, None]
        return np.where(is_nearer, boxes.intersections(found, found), 0).max(1, initial=0) / boxes.areas(found)

    def _cell(self, i: int) -> float:
        return online_filter.cell_length(self.state.extents[i])

    def _features(self, pyramid: Pyramid, i: int, reach: int, scale: float = 1.0) -> np.ndarray:
        """Around object i, as if it were `scale` times its size."""
        zoom = CELL / self._cell(i) / scale
        return online_filter.features_around(pyramid, self.state.filters[i], self.state.centres[i], zoom, reach)

    def _confidence_map(self, pyramid: Pyramid, i: int, reach: int) -> np.ndarray:
        contrasts = online_filter.contrasts(self.state.filters[i], self._features(pyramid, i, reach))
        return contrasts / self.state.usual_contrasts[i]

    def _fit_first_filter(self, pyramid: Pyramid, i: int) -> None:
        weights = self.state.filters[i]
        features = self._features(pyramid, i, 2 * REACH)
        online_filter.fit_first(weights, features, 2 * REACH)
        within_reach = window(features, REACH, REACH, tuple(np.add(weights.shape, 2 * REACH)))
        contrast = online_filter.contrasts(weights, within_reach)[REACH, REACH]
        self.state.usual_contrasts[i] = max(_FIRST_USUAL * contrast, 1e-3)

    def _move(self, i: int, surprise: np.ndarray) -> None:
        """Correct the place and the velocity of an object that was seen `surprise` from its prediction."""
        state = self.state
        state.centres[i] += surprise
        state.sightings[i] += 1
        state.velocities[i] += max(_VELOCITY_RATE, 1 / state.sightings[i]) * surprise

    def _learn(self, pyramid: Pyramid, i: int, share_of_usual: float) -> None:
        self.state.usual_contrasts[i] *= 1 + _USUAL_RATE * (share_of_usual - 1)
        if self._settings.scales:
            self._resize(pyramid, i)
        online_filter.update(self.state.filters[i], self._features(pyramid, i, REACH))

    def _resize(self, pyramid: Pyramid, i: int) -> None:
        """Move the size a little way toward the best of a smaller, the same and a larger one."""
        resized = [self._features(pyramid, i, 0, _SCALE_STEP**steps) for steps in (-1, 0, 1)]
        scores = np.array([np.vdot(features, self.state.filters[i]) for features in resized])
        best = int(scores.argmax())
        best_steps = best + peak_offset(scores, best) - 1
        self.state.extents[i] *= _SCALE_STEP ** (_SCALE_RATE * best_steps)

    def _look_around(self, pyramid: Pyramid, i: int, in_sight: np.ndarray) -> None:
        """Move a hidden object to a convincing place further off, unless another object is in sight there."""
        state = self.state
        confidences = self._confidence_map(pyramid, i, _WIDE_REACH)
        places = state.centres[i] + (places_of(confidences.shape).reshape(-1, 2) - _WIDE_REACH) * self._cell(i)
        others = self._boxes()[in_sight & (np.arange(len(in_sight)) != i)]
        overlaps = boxes.overlaps(boxes.around(places, state.extents[i]), others)
        free = np.where(overlaps.max(1, initial=0) >= _TAKEN_OVERLAP, 0, confidences.ravel())
        if free.max() > _CONVINCING:
            state.centres[i] = places[free.argmax()]

    def _best_places(self, present: list[int], maps: list[np.ndarray]) -> list[tuple[int, int]]:
        """The row and column in each object's confidence map that make the best configuration.

        With m_i object i's move from its prediction, in its cells, that maximises
        sum_i max(confidence_i(m_i), threshold) - inertia |m_i|^2 - springs |m_i - m_parent(i)|^2.
        """
        settings = self._settings
        side = 2 * REACH + 1
        squared = (np.arange(side) - REACH) ** 2
        inertia = settings.inertia * (squared[:, None] + squared)
        # Below the threshold all places are alike, so a hidden object goes where its springs and velocity take it.
        scores = [np.maximum(confidences, settings.threshold) - inertia for confidences in maps]
        if not settings.springs or len(present) < 2:
            return [divmod(int(score.argmax()), side) for score in scores]
        parents = self._tree(present)

        def message(child: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Every map is centred on its object's prediction, so a spring at rest joins equal moves in pixels.
            ratio = self._cell(present[parents[child]]) / self._cell(present[child])
            stiffness = np.full((1, 2), settings.springs)
            anchor = np.full((1, 2), REACH * (1 - ratio))
            best, where = distance_transform(totals[None], stiffness, anchor, (side, side), step=ratio)
            return best[0], where[0]

        return [divmod(state, side) for state in MaxSum(parents, scores, message).states()]

    def _tree(self, present: list[int]) -> list[int]:
        """Each present object's parent, in a tree whose root is the most central one."""
        gaps = distances(self.state.centres[present][None])[0]
        root = int(gaps.sum(1).argmin())
        if self._settings.structure == "star":
            return rooted([(root, i) for i in range(len(present))], len(present), root)
        return rooted(spanning_tree(gaps), len(present), root)
