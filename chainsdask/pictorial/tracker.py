"""The tracker: a HOG filter for each object, and springs along a tree between them.

It departs from the paper in these ways. A spring's rest vector is where the objects' velocities predict, so that
objects may drift apart. Each object is searched near its own prediction, and further off while it is hidden. Features
include colour. Sizes change slowly. An object that is behind another does not learn.
"""

import dataclasses
import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from chainsdask.core import boxes
from chainsdask.core.method import Bundle
from chainsdask.core.poses import distances, spanning_tree
from chainsdask.core.records import box_rows
from chainsdask.core.settings import Fraction
from chainsdask.features.hog import CELL, CHANNELS, COLOUR_CHANNELS, hog_and_colour
from chainsdask.features.pyramid import Pyramid
from chainsdask.features.views import View
from chainsdask.pictorial.distance import distance_transform
from chainsdask.pictorial.filters import places_of, refined, responses, window
from chainsdask.pictorial.svm import fit_svms
from chainsdask.pictorial.trees import MaxSum, rooted

_WINDOW = 80
_REACH, _WIDE_REACH = 4, 10
_CONVINCING = 0.6
_FIRST_NEGATIVES = 50
_USUAL_RATE = 0.1
# The paper's 1 / (2 K), far larger here: features are not of unit length, and small steps drift less.
_CAUTION = 300.0
# A filter does not learn while more of its object than this is behind another.
_PARTLY_HIDDEN = 0.2
# A filter does better on the frame that it was fitted to than on any other.
_FIRST_USUAL = 0.6
_SCALE_STEP, _SCALE_RATE = 1.08, 0.08
_VELOCITY_RATE = 0.07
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


class Tracker:
    """Its `state` is plain arrays, from which it resumes exactly."""

    def __init__(self, state: Bundle, settings: Settings) -> None:
        self.state = {key: np.array(value) for key, value in state.items()}
        self._settings = settings

    @classmethod
    def start(cls, image: np.ndarray, found: np.ndarray, identities: np.ndarray, settings: Settings) -> "Tracker":
        count = len(found)
        cells = np.rint(found[:, :1:-1] / boxes.sizes(found)[:, None] * _WINDOW / CELL).clip(2, 32).astype(int)
        state = {
            f"filter{i}": np.zeros((*shape, CHANNELS + COLOUR_CHANNELS), np.float32) for i, shape in enumerate(cells)
        }
        state |= {"centres": boxes.centres(found), "extents": found[:, 2:].astype(float), "identities": identities}
        state |= {
            "velocities": np.zeros((count, 2)),
            "confidences": np.ones(count),
            "usual": np.ones(count),
            "sightings": np.zeros(count),
        }
        tracker, pyramid = cls(state, settings), Pyramid(image)
        for i in range(count):
            tracker._first_filter(pyramid, i)
        return tracker

    def _cell(self, i: int) -> float:
        return float(CELL * math.sqrt(self.state["extents"][i].prod()) / _WINDOW)

    def _features(self, pyramid: Pyramid, i: int, centre: np.ndarray, reach: int, scale: float = 1.0) -> np.ndarray:
        """Features for placing the object's filter up to `reach` cells either way from `centre`."""
        size = CELL * (np.array(self.state[f"filter{i}"].shape[1::-1]) + 2 * reach + 2)
        zoom = CELL / self._cell(i) / scale
        view = View(np.column_stack([zoom * np.eye(2), (size - 1) / 2 - zoom * centre]), (int(size[0]), int(size[1])))
        return hog_and_colour(pyramid.render(view))

    def _first_filter(self, pyramid: Pyramid, i: int) -> None:
        """An SVM of the marked box against random windows around it."""
        weights, wide = self.state[f"filter{i}"], 2 * _REACH
        features, rng = self._features(pyramid, i, self.state["centres"][i], wide), np.random.default_rng(0)
        places = [place for place in np.ndindex(2 * wide + 1, 2 * wide + 1) if math.dist(place, (wide, wide)) > 1.5]
        taught = [(wide, wide), *rng.permutation(places)[:_FIRST_NEGATIVES]]
        windows = np.array([window(features, row, column, weights.shape).ravel() for row, column in taught])
        weights[:] = next(fit_svms([windows[:1]], windows[1:], 1.0, _FIRST_NEGATIVES))[0].reshape(weights.shape) / 2
        near = window(features, wide - _REACH, wide - _REACH, tuple(np.add(weights.shape, 2 * _REACH)))
        self.state["usual"][i] = max(_FIRST_USUAL * self._contrasts(i, near)[_REACH, _REACH], 1e-3)

    def _scores(self, i: int, features: np.ndarray) -> np.ndarray:
        return responses(features, self.state[f"filter{i}"][None])[0]

    def _contrasts(self, i: int, features: np.ndarray) -> np.ndarray:
        """Updates fix only differences between places, so a score counts from the map's median."""
        scores = self._scores(i, features)
        return scores - np.median(scores)

    def _update(self, i: int, features: np.ndarray) -> None:
        """A passive-aggressive step: the middle place should outscore each other by one less their overlap."""
        weights, scores = self.state[f"filter{i}"], self._scores(i, features)
        away = np.abs(np.arange(-_REACH, _REACH + 1))
        overlap = np.outer(*((1 - away / length).clip(0) for length in weights.shape[:2]))
        losses = scores - scores[_REACH, _REACH] + 1 - overlap / (2 - overlap)
        worst = divmod(int(losses.argmax()), losses.shape[1])
        step = window(features, _REACH, _REACH, weights.shape) - window(features, worst[0], worst[1], weights.shape)
        weights += np.float32(losses[worst] / ((step**2).sum() + _CAUTION)) * step

    def step(self, image: np.ndarray) -> None:
        state, pyramid = self.state, Pyramid(image)
        state["centres"] += state["velocities"]
        in_sight = state["confidences"] >= self._settings.threshold
        state["confidences"][:] = 0
        present = np.flatnonzero(self._share_in_view(image.shape) > _LEAST_IN_VIEW).tolist()
        # An object that has left stays gone: its filter would only latch on to whoever passes next.
        state["velocities"][np.setdiff1d(np.arange(len(state["centres"])), present)] = 0
        features = [self._features(pyramid, i, state["centres"][i], _REACH) for i in present]
        scores = [self._contrasts(i, own) / state["usual"][i] for i, own in zip(present, features)]
        covered = self._covered(present)
        for i, scored, share, (row, column) in zip(present, scores, covered, self._best_places(present, scores)):
            confidence = state["confidences"][i] = np.clip(scored[row, column], 0, 1)
            if confidence < self._settings.threshold:
                self._look_around(pyramid, i, in_sight)
                continue
            move = (refined(scored, row, column) - _REACH) * self._cell(i)
            state["centres"][i] += move
            state["sightings"][i] += 1
            state["velocities"][i] += max(_VELOCITY_RATE, 1 / state["sightings"][i]) * move
            if share < _PARTLY_HIDDEN:
                state["usual"][i] *= 1 + _USUAL_RATE * (scored[row, column] - 1)
                if self._settings.scales:
                    self._resize(pyramid, i)
                self._update(i, self._features(pyramid, i, state["centres"][i], _REACH))

    def _look_around(self, pyramid: Pyramid, i: int, in_sight: np.ndarray) -> None:
        """Move a hidden object to a convincing place further off, unless another object is in sight there."""
        state = self.state
        scores = self._contrasts(i, self._features(pyramid, i, state["centres"][i], _WIDE_REACH)) / state["usual"][i]
        places = state["centres"][i] + (places_of(scores.shape).reshape(-1, 2) - _WIDE_REACH) * self._cell(i)
        others = boxes.around(state["centres"], state["extents"])[in_sight & (np.arange(len(in_sight)) != i)]
        taken = boxes.overlaps(boxes.around(places, state["extents"][i]), others).max(1, initial=0) >= 0.3
        free = scores.ravel() * ~taken
        if free.max() > _CONVINCING:
            state["centres"][i] = places[free.argmax()]

    def _covered(self, present: list[int]) -> np.ndarray:
        """The share of each object that is behind another. On the ground, the lower in the frame is the nearer."""
        found = boxes.around(self.state["centres"][present], self.state["extents"][present])
        feet = found[:, 1] + found[:, 3]
        return (boxes.intersections(found, found) * (feet > feet[:, None])).max(1, initial=0) / boxes.areas(found)

    def _resize(self, pyramid: Pyramid, i: int) -> None:
        features = [self._features(pyramid, i, self.state["centres"][i], 0, _SCALE_STEP**k) for k in (-1, 0, 1)]
        tried = np.array([[np.vdot(own, self.state[f"filter{i}"]) for own in features]])
        self.state["extents"][i] *= _SCALE_STEP ** (_SCALE_RATE * (refined(tried, 0, int(tried.argmax()))[0] - 1))

    def _best_places(self, present: list[int], scores: list[np.ndarray]) -> list[tuple[int, int]]:
        """The row and column in each object's map that make the best configuration."""
        side, settings = 2 * _REACH + 1, self._settings
        away = (np.arange(side) - _REACH) ** 2
        # Below the threshold all places are alike, so a hidden object goes where its springs and velocity take it.
        totals = [np.maximum(own, settings.threshold) - settings.inertia * (away[:, None] + away) for own in scores]
        if not settings.springs or len(present) < 2:
            return [divmod(int(total.argmax()), side) for total in totals]
        gaps = distances(self.state["centres"][present][None])[0]
        root = int(gaps.sum(1).argmin())
        edges = [(root, i) for i in range(len(present))] if settings.structure == "star" else spanning_tree(gaps)
        parents = rooted(edges, len(present), root)

        def message(child: int, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Every map is centred on its object's prediction, so a spring at rest joins equal moves in pixels.
            ratio = self._cell(present[parents[child]]) / self._cell(present[child])
            springs = np.full((1, 2), settings.springs), np.full((1, 2), _REACH * (1 - ratio))
            best, where = distance_transform(own[None], *springs, (side, side), step=ratio)
            return best[0], where[0]

        return [divmod(state, side) for state in MaxSum(parents, totals, message).states()]

    def _share_in_view(self, shape: tuple[int, ...]) -> np.ndarray:
        found = boxes.around(self.state["centres"], self.state["extents"])
        return boxes.areas(boxes.clipped(found, shape)) / boxes.areas(found)

    def rows(self, shape: tuple[int, ...], kinds: np.ndarray) -> np.ndarray:
        """A row for each object. One that has left the frame has no box."""
        found = boxes.around(self.state["centres"], self.state["extents"])
        gone = self._share_in_view(shape) <= _LEAST_IN_VIEW
        rows = box_rows(np.where(gone[:, None], np.nan, found), self.state["confidences"] * ~gone, kinds)
        rows["instance"] = self.state["identities"]
        return rows
