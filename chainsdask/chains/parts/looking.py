"""Looking at a subject: its view, the edge features in it, and their vectors."""

import math
from dataclasses import dataclass

import numpy as np

from chainsdask import boxes
from chainsdask.chains.encoder import Encoder, strongest
from chainsdask.chains.jitter import relit
from chainsdask.chains.parts.recipe import Recipe, Subject
from chainsdask.features.lattice import UNIT, Lattice
from chainsdask.features.views import View, view_of

_SPACING = UNIT / 4
_POSITION_WEIGHT = 0.15
_MARGIN = 6
_GATED_A_PART, _GATED_ON_BODY = 32, 64


@dataclass(frozen=True)
class Look:
    """A view's edge features. Their `positions` are in units, from the reference if there is one."""

    recipe: Recipe
    view: View
    origin: np.ndarray
    lattice: Lattice
    points: np.ndarray
    positions: np.ndarray

    def from_image(self, points: np.ndarray) -> np.ndarray:
        return ((self.view.from_image(points) - self.origin) / UNIT).astype(np.float32)

    def to_image(self, positions: np.ndarray) -> np.ndarray:
        return self.view.to_image(positions * UNIT + self.origin)

    def describe(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        referenced = self.recipe.radius is not None
        descriptors = self.lattice.describe(self.points[which], self.recipe.context, not self.recipe.paper, 2 * referenced)
        if referenced:
            descriptors[:, -2:] = self.positions[which] * _POSITION_WEIGHT
        return descriptors

    def encode(self, encoder: Encoder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions, vectors and gates of the features that are worth a search."""
        descriptors = self.describe()
        learned, gates = encoder.respond(descriptors)
        chosen = np.arange(len(descriptors))
        if gates.shape[1]:
            chosen = strongest(gates, np.array([_GATED_A_PART] * (gates.shape[1] - 1) + [_GATED_ON_BODY]))
        return self.positions[chosen], encoder.vectors(descriptors[chosen], learned[chosen]), gates[chosen]


def gated_features(parts: int) -> int:
    """About how many features of a view pass the gates."""
    return (_GATED_A_PART * parts + _GATED_ON_BODY) * 2 // 3


def look_at(image: np.ndarray, reference: np.ndarray | None, recipe: Recipe) -> Look:
    """The features that detection uses."""
    zoom, centre, radius = _framing(reference, recipe)
    view = view_of(image.shape, zoom, centre, radius, margin=_MARGIN)
    return _look(view.render(image), image.shape, view, centre, radius, recipe)


def look_at_copy(
    image: np.ndarray, subject: Subject, recipe: Recipe, copy: int, rng: np.random.Generator, relight: bool = False
) -> tuple[Look, np.ndarray]:
    """A turned, resized and perhaps mirrored copy of a subject, and its pose there. Copy 0 is unchanged."""
    zoom, centre, radius = _framing(subject.reference, recipe)
    mirrored = recipe.mirror is not None and copy % 2 == 1
    degrees, middle, shown = 0.0, centre, radius
    if copy:
        zoom, degrees = zoom * math.exp(rng.uniform(-1, 1) * recipe.size_jitter), rng.uniform(-1, 1) * recipe.rotation
    if centre is None and copy % 4 and np.isfinite(subject.points).any():
        # The background is the same in every copy, so most copies need only the subject's surroundings.
        low, high = np.nanmin(subject.points, 0), np.nanmax(subject.points, 0)
        middle, shown = (low + high) / 2, zoom * math.dist(low, high) / 2 + (2 + recipe.context) * UNIT
    elif centre is None:
        degrees = 0.0
    margin = _MARGIN + rng.uniform(0, _SPACING)
    view = view_of(image.shape, zoom, middle, shown + margin, degrees=degrees, mirrored=mirrored, margin=margin)
    picture = view.render(image)
    look = _look(relit(picture, rng) if relight else picture, image.shape, view, centre, radius, recipe)
    pose = look.from_image(subject.points)
    return look, pose[list(recipe.mirror or ())] if mirrored else pose


def _framing(reference: np.ndarray | None, recipe: Recipe) -> tuple[float, np.ndarray | None, float]:
    """The view's zoom, its centre in the image, and its radius in its own pixels."""
    if reference is None or recipe.radius is None:
        return UNIT / recipe.scale, None, math.inf
    return UNIT / (recipe.scale * reference[2]), boxes.centres(reference), UNIT * recipe.radius / recipe.scale


def _look(
    picture: np.ndarray, shape: tuple[int, ...], view: View, centre: np.ndarray | None, radius: float, recipe: Recipe
) -> Look:
    lattice = Lattice(picture, step=1 if recipe.paper else 3)
    points = lattice.edge_points(min(0.2 * UNIT, 4 * view.zoom) if recipe.paper else _SPACING)
    origin = np.zeros(2) if centre is None else view.from_image(centre)
    (x, y), (across, down) = view.to_image(points).T, (points - origin).T
    kept = (x > -2) & (y > -2) & (x < shape[1] + 1) & (y < shape[0] + 1) & (across**2 + down**2 <= radius**2)
    return Look(recipe, view, origin, lattice, points[kept], ((points[kept] - origin) / UNIT).astype(np.float32))
