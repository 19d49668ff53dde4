"""The tracker: a HOG filter for each object, and springs along a tree between them, after Zhang and van der Maaten.

It departs from the paper in these ways. A spring's rest vector is where the objects' velocities predict, so that
objects may drift apart. Each object is searched near its own prediction, and further off while it is hidden. Features
include colour. Sizes change slowly. A filter learns only from a clear view, so it cannot come to know what hides it.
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
from chainsdask.pictorial.portraits import could_be, portrait
from chainsdask.pictorial.trees import MaxSum, rooted

# A hidden object is sought this many cells from where it should be, and needs this confidence there. Further or lower
# finds it again more often, and takes a look-alike for it more often.
_WIDE_REACH, _CONVINCING = 10, 0.6
# Every so many frames it is also sought around where it was last seen, a cell further for each frame up to a limit,
# and needs more confidence there. More often finds it sooner, and is slower.
_SWEEP_EVERY, _WIDEST_REACH, _CONVINCING_AFAR = 5, 30, 0.7
# A place that overlaps an object in sight by this much is that object's.
_TAKEN_OVERLAP = 0.3
# A filter does not learn while more of its object than the first share is behind another, or outside the frame. Past
# the second share behind another, what it sees is that other.
_PARTLY_HIDDEN, _WHOLLY_HIDDEN = 0.2, 0.8
# Nor does it learn below this share of its best usual contrast. Higher learns less of a sign that its object is
# slipping behind, and less of an object that turns.
_CLEAR_VIEW = 0.6
# A filter does better on the frame that it was fitted to than on any other, so it is held to this share of that.
_FIRST_USUAL = 0.6
# The share of each frame's evidence that is taken. Higher rates follow change sooner, and noise too.
_USUAL_RATE, _VELOCITY_RATE, _SCALE_RATE = 0.1, 0.07, 0.08
_SCALE_STEP = 1.08
# An object that is found off its course learns a new velocity, as if it had stood still for this many frames.
_FRESH_SIGHTINGS = 3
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
    portraits: np.ndarray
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
    best_contrasts: np.ndarray
    """(n,) the highest usual contrast that a clear view has borne out. The first frame may not have been one."""
    sightings: np.ndarray
    """(n,) the frames that its velocity is from."""
    last_seen: np.ndarray
    """(n, 2) its centre when it was last in sight."""
    unseen: np.ndarray
    """(n,) the frames since then."""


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
        pyramid = Pyramid(image)
        state = TrackerState(
            layout=LAYOUT,
            identities=np.array(identities),
            filters=tuple(online_filter.blank_filter(box) for box in found),
            portraits=np.array([portrait(pyramid, boxes.centres(box), boxes.extents(box)) for box in found]),
            centres=boxes.centres(found),
            extents=found[:, 2:].astype(float),
            velocities=np.zeros((count, 2)),
            confidences=np.ones(count),
            usual_contrasts=np.ones(count),
            best_contrasts=np.zeros(count),
            sightings=np.zeros(count),
            last_seen=boxes.centres(found),
            unseen=np.zeros(count, int),
        )
        tracker = cls(state, settings)
        for i in range(count):
            tracker._fit_first_filter(pyramid, i)
        return tracker

    def step(self, image: np.ndarray) -> None:
        """Follow the objects into the next RGB frame."""
        state = self.state
        pyramid = Pyramid(image)
        was_in_sight = state.confidences >= self._settings.threshold
        self._coast(image.shape)
        state.confidences[:] = 0
        state.unseen[:] += 1
        shares_in_view = self._share_in_view(image.shape, state.centres)
        in_view = shares_in_view > _LEAST_IN_VIEW
        # An object that has left stays gone: its filter would only latch on to whoever passes next.
        state.velocities[~in_view] = 0

        present = np.flatnonzero(in_view).tolist()
        maps = [self._confidence_map(pyramid, i, REACH, state.centres[i]) for i in present]
        places = self._best_places(present, maps)
        covered_shares = self._covered_shares(present, was_in_sight)
        for i, confidences, (row, column), covered in zip(present, maps, places, covered_shares):
            confidence = confidences[row, column]
            if covered > _WHOLLY_HIDDEN:
                confidence *= 1 - covered
            move = (refined_peak(confidences, row, column) - REACH) * self._cell(i)
            if not self._has_its_colours(pyramid, i, state.centres[i] + move):
                confidence = 0
            state.confidences[i] = np.clip(confidence, 0, 1)
            if state.confidences[i] < self._settings.threshold:
                self._look_around(pyramid, i, was_in_sight, image.shape)
                continue
            self._move(i, move)
            is_clear = confidence * state.usual_contrasts[i] > _CLEAR_VIEW * state.best_contrasts[i]
            if is_clear and max(covered, 1 - shares_in_view[i]) < _PARTLY_HIDDEN:
                self._learn(pyramid, i, confidence)

    def rows(self, shape: tuple[int, ...], labels: np.ndarray) -> np.ndarray:
        """A row for each object, in a frame of `shape`. One that has left the frame has no box."""
        gone = self._share_in_view(shape, self.state.centres) <= _LEAST_IN_VIEW
        found = np.where(gone[:, None], np.nan, self._boxes())
        rows = box_rows(found, np.where(gone, 0, self.state.confidences), labels)
        rows["instance"] = self.state.identities
        return rows

    def _boxes(self) -> np.ndarray:
        return boxes.around(self.state.centres, self.state.extents)

    def _share_in_view(self, shape: tuple[int, ...], centres: np.ndarray) -> np.ndarray:
        found = boxes.around(centres, self.state.extents)
        return boxes.areas(boxes.clipped(found, shape)) / boxes.areas(found)

    def _coast(self, shape: tuple[int, ...]) -> None:
        """Move each object on. One that was lost well inside the frame may have stopped, so it stays inside."""
        state = self.state
        is_leaving = self._share_in_view(shape, state.centres + state.velocities) < 1 - _PARTLY_HIDDEN
        is_far = np.abs(state.centres - state.last_seen) > state.extents
        state.velocities[is_leaving & (state.unseen > 0) & is_far.any(1)] = 0
        state.centres[:] += state.velocities

    def _covered_shares(self, present: list[int], in_sight: np.ndarray) -> np.ndarray:
        """The share of each object that is behind another. On the ground, the lower in the frame is the nearer."""
        found = self._boxes()[present]
        _, tops, _, heights = found.T
        feet = tops + heights
        is_nearer = (feet > feet[:, None]) & in_sight[present]
        return np.where(is_nearer, boxes.intersections(found, found), 0).max(1, initial=0) / boxes.areas(found)

    def _cell(self, i: int) -> float:
        return online_filter.cell_length(self.state.extents[i])

    def _features(self, pyramid: Pyramid, i: int, reach: int, scale: float = 1.0) -> np.ndarray:
        """Around object i, as if it were `scale` times its size."""
        zoom = CELL / self._cell(i) / scale
        return online_filter.features_around(pyramid, self.state.filters[i], self.state.centres[i], zoom, reach)

    def _confidence_map(self, pyramid: Pyramid, i: int, reach: int, centre: np.ndarray) -> np.ndarray:
        weights = self.state.filters[i]
        features = online_filter.features_around(pyramid, weights, centre, CELL / self._cell(i), reach)
        return online_filter.contrasts(weights, features) / self.state.usual_contrasts[i]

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
        state.last_seen[i] = state.centres[i]
        state.unseen[i] = 0
        state.sightings[i] += 1
        state.velocities[i] += max(_VELOCITY_RATE, 1 / state.sightings[i]) * surprise

    def _learn(self, pyramid: Pyramid, i: int, share_of_usual: float) -> None:
        state = self.state
        state.best_contrasts[i] = max(state.best_contrasts[i], min(share_of_usual, 1) * state.usual_contrasts[i])
        state.usual_contrasts[i] *= 1 + _USUAL_RATE * (share_of_usual - 1)
        state.portraits[i] += _USUAL_RATE * (portrait(pyramid, state.centres[i], state.extents[i]) - state.portraits[i])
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

    def _look_around(self, pyramid: Pyramid, i: int, in_sight: np.ndarray, shape: tuple[int, ...]) -> None:
        """Move a hidden object to a convincing place further off, unless another object is in sight there."""
        state = self.state
        others = self._boxes()[in_sight & (np.arange(len(in_sight)) != i)]
        searches = [(state.centres[i], _WIDE_REACH, _CONVINCING)]
        if state.unseen[i] % _SWEEP_EVERY == 0:
            searches.append(
                (state.last_seen[i], min(_WIDE_REACH + int(state.unseen[i]), _WIDEST_REACH), _CONVINCING_AFAR)
            )
        for centre, reach, least in searches:
            confidences = self._confidence_map(pyramid, i, reach, centre)
            places = centre + (places_of(confidences.shape).reshape(-1, 2) - reach) * self._cell(i)
            found = boxes.around(places, state.extents[i])
            is_free = boxes.overlaps(found, others).max(1, initial=0) < _TAKEN_OVERLAP
            is_inside = boxes.areas(boxes.clipped(found, shape)) > (1 - _PARTLY_HIDDEN) * boxes.areas(found)
            free = np.where(is_free & is_inside, confidences.ravel(), 0)
            place = places[free.argmax()]
            if free.max() > least and self._has_its_colours(pyramid, i, place):
                if np.abs(place - state.centres[i]).max() > REACH * self._cell(i):
                    # It has not kept to its course.
                    state.velocities[i] = 0
                    state.sightings[i] = _FRESH_SIGHTINGS
                state.centres[i] = place
                return

    def _has_its_colours(self, pyramid: Pyramid, i: int, place: np.ndarray) -> bool:
        state = self.state
        return could_be(portrait(pyramid, place, state.extents[i]), state.portraits, i, was_hidden=state.unseen[i] > 1)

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
