"""Looking at a subject: its view, the edge features in it, and their vectors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.gating import Gated, sparse_first, strongest
from chainsdask.chains.keypoints.network import impression_for
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.core import boxes
from chainsdask.features.lattice import UNIT, Lattice
from chainsdask.features.views import View, view_of
from chainsdask.networks.token_maps import Impression
from chainsdask.training.augmentation import relit
from chainsdask.training.subjects import Subject

_SPACING = UNIT // 4
_POSITION_WEIGHT = 0.15
_MARGIN = 6
_GATED_A_PART, _GATED_ON_BODY = 32, 64


class Window(NamedTuple):
    """A square of an image, in its pixels."""

    centre: np.ndarray
    radius: float


@dataclass(frozen=True)
class Look:
    """A view's edge features. Their `positions` are in units, from the reference if there is one."""

    recipe: Recipe
    view: View
    origin: np.ndarray
    lattice: Lattice
    points: np.ndarray
    positions: np.ndarray
    impression: Impression | None

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return ((self.view.from_image(points) - self.origin) / UNIT).astype(np.float32)

    def to_view(self, positions: np.ndarray) -> np.ndarray:
        return positions * UNIT + self.origin

    def to_image(self, positions: np.ndarray) -> np.ndarray:
        return self.view.to_image(self.to_view(positions))

    def describe(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        referenced = self.recipe.radius is not None
        descriptors = self.lattice.describe(
            self.points[which], self.recipe.context, not self.recipe.paper, 2 * referenced
        )
        if referenced:
            descriptors[:, -2:] = self.positions[which] * _POSITION_WEIGHT
        if self.impression is None:
            return descriptors
        return np.hstack([self.impression.at(self.view.to_image(self.points[which])), descriptors])

    def encode(self, encoder: Encoder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions, vectors and gates of the features that are worth a search."""

        def respond(which: np.ndarray | slice) -> Gated:
            descriptors = self.describe(which)
            return Gated(self.positions[which], descriptors, *encoder.respond(descriptors))

        if self.recipe.paper:
            found = respond(slice(None))
        else:
            counts = np.array([_GATED_A_PART] * (encoder.gates - 1) + [_on_body(self.recipe)])
            found = sparse_first(self.points, _SPACING, respond, lambda gates: strongest(gates, counts // 2))
            found = found.only(strongest(found.gates, counts))
        return found.points, encoder.vectors(found.descriptors, found.learned), found.gates


def _on_body(recipe: Recipe) -> int:
    """Chains from a reference need unbroken runs of features along the limbs."""
    return _GATED_ON_BODY * (2 if recipe.radius else 1)


def gated_features(parts: int, recipe: Recipe) -> int:
    """About how many features of a view pass the gates."""
    return (_GATED_A_PART * parts + _on_body(recipe)) * 2 // 3


def look_at(
    image: np.ndarray,
    reference: np.ndarray | None,
    recipe: Recipe,
    window: Window | None = None,
    impression: Impression | None = None,
) -> Look:
    """The features that detection uses."""
    view = recipe.view(image.shape, reference, UNIT, _MARGIN)
    if window is not None:
        view = view_of(image.shape, view.zoom, window.centre, window.radius * view.zoom, margin=_MARGIN)
    return _look(view.render(image), image.shape, view, reference, recipe, impression)


def look_at_copy(
    image: np.ndarray, subject: Subject, recipe: Recipe, copy: int, rng: np.random.Generator, relight: bool
) -> tuple[Look, np.ndarray]:
    """The features of a training copy, and its pose among them."""
    impression, heading = impression_for(subject, copy)
    view, pose = recipe.copy(image.shape, subject, copy, rng, UNIT, _MARGIN, 2 + recipe.context, heading)
    picture = view.render(image)
    look = _look(relit(picture, rng) if relight else picture, image.shape, view, subject.reference, recipe, impression)
    return look, ((pose - look.origin) / UNIT).astype(np.float32)


def _look(
    picture: np.ndarray,
    shape: tuple[int, ...],
    view: View,
    reference: np.ndarray | None,
    recipe: Recipe,
    impression: Impression | None,
) -> Look:
    lattice = Lattice(picture, step=1 if recipe.paper else 3)
    points = lattice.edge_points(min(0.2 * UNIT, 4 * view.zoom) if recipe.paper else _SPACING)
    origin = np.zeros(2) if reference is None else view.from_image(boxes.centres(reference))
    positions = ((points - origin) / UNIT).astype(np.float32)
    kept = view.shows_image(points, shape)
    if recipe.radius is not None:
        kept &= positions[:, 0] ** 2 + positions[:, 1] ** 2 <= (recipe.radius / recipe.scale) ** 2
    if impression is not None:
        kept &= impression.covers(view.to_image(points))
    return Look(recipe, view, origin, lattice, points[kept], positions[kept], impression)
