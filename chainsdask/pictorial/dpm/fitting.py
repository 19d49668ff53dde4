"""The tasks that fit one component to its examples."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core.storable import Record, in_memory
from chainsdask.features.hog import mirrored, whitened
from chainsdask.pictorial.dpm.component import PART_SIDE, Component, regression_inputs
from chainsdask.pictorial.dpm.examples import ComponentExamples
from chainsdask.pictorial.filters import responses, window
from chainsdask.pictorial.svm import fit_svm

# The SVM's time and memory grow with the square of their sum.
_MOST_POSITIVES, _MOST_NEGATIVES = 1500, 3500
# A positive counts as this many negatives. More misses fewer objects, and lets more clutter through.
_POSITIVE_WEIGHT = 2.0
# A negative that scores above this, a little beyond the margin, is kept for the next round.
_LEAST_KEPT_SCORE = -1.15
# A new part's spring, and its filter as a share of the enlarged root, which has four times the root's cells.
_FIRST_STIFFNESS, _FIRST_PART_WEIGHT = 0.1, np.float32(0.25)
# The share of the root's energy that is left under a part for later ones. More lets parts overlap more.
_COVERED_ENERGY = 0.05
# The bias rises by this when parts are added, so that they hide no mistake from the first round of mining.
_UNTRAINED_PARTS_BIAS = 2
# The penalties of box prediction. Higher ones keep a box nearer its root's, where examples are few.
_MOVE_RIDGE, _CONSTANT_RIDGE = 30.0, 1.0


@dataclasses.dataclass(frozen=True)
class Prior:
    """Which filters the SVM prefers. A `symmetric` one is its own mirror image."""

    cost: float
    whitening: float
    symmetric: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Fit(Record):
    """A component in training."""

    component: Component
    hard_negatives: np.ndarray
    """(q, weights) those near its margin, which the next round's SVM is given again."""


def fit_first(component: Component, gathered: Sequence[ComponentExamples], prior: Prior, align: bool) -> Fit:
    """From warped boxes. With `align`, some are first mirrored so that they all face one way."""
    length = component.root.size
    positives = _thinned([some.positives for some in gathered], length, _MOST_POSITIVES)
    negatives = _thinned([some.negatives for some in gathered], length, _MOST_NEGATIVES)
    if align and len(positives):
        flipped = _mirrored_roots(component, positives)
        asymmetries = positives - flipped
        # The way in which examples most differ from their mirror images is which way they face.
        _, eigenvectors = np.linalg.eigh(asymmetries @ asymmetries.T)
        facings = eigenvectors[:, -1]
        positives = np.where(facings[:, None] > 0, positives, flipped)
    return _fitted(component, positives, negatives, prior)


def fit_again(earlier: Fit, gathered: Sequence[ComponentExamples], prior: Prior) -> Fit:
    """From latent positives, new mistakes, and the hard negatives that were kept."""
    earlier = in_memory(earlier)
    component = earlier.component
    length = len(component.weights)
    positives = _thinned([some.positives for some in gathered], length, _MOST_POSITIVES)
    mined = _thinned([some.negatives for some in gathered], length, 2 * _MOST_NEGATIVES)
    negatives = np.vstack([earlier.hard_negatives, mined])
    hardest = np.argsort(-(negatives @ component.weights), kind="stable")[:_MOST_NEGATIVES]
    fit = _fitted(component, positives, negatives[hardest], prior)
    has_trained_parts = component.has_parts and len(earlier.hard_negatives) > 0
    if not has_trained_parts:
        return fit
    # Each round sees other placements of the parts, and the mean of two is steadier than either.
    mean_weights = (component.weights + fit.component.weights) / 2
    mean_bias = (component.bias + fit.component.bias) / 2
    return Fit(component.with_weights(mean_weights, mean_bias), fit.hard_negatives)


def _thinned(batches: Sequence[np.ndarray], length: int, most: int) -> np.ndarray:
    """About `most` at most of the batches' rows, which have this `length`."""
    filled = [rows for rows in batches if len(rows)]
    skip = sum(map(len, filled)) // (most + 1) + 1
    return np.concatenate([np.zeros((0, length), np.float32), *(rows[::skip] for rows in filled)])


def _mirrored_roots(component: Component, vectors: np.ndarray) -> np.ndarray:
    """The (m, weights) feature vectors of a component with no parts, as they are for the mirrored picture."""
    return mirrored(vectors.reshape(-1, *component.root.shape)).reshape(vectors.shape)


def _whitened(component: Component, vectors: np.ndarray, shared: float) -> np.ndarray:
    """(m, weights) vectors as the SVM sees them. The map is symmetric, so it also turns its weights into plain ones."""
    count = len(vectors)
    ends = [component.root.size, component.root.size + component.parts.size]
    roots, parts, deformations = np.split(vectors, ends, axis=1)
    roots = whitened(roots.reshape(count, *component.root.shape), shared)
    parts = whitened(parts.reshape(count, *component.parts.shape), shared)
    return np.hstack([roots.reshape(count, -1), parts.reshape(count, -1), deformations])


def _fitted(component: Component, positives: np.ndarray, negatives: np.ndarray, prior: Prior) -> Fit:
    # A blank window is never the object, and is a negative even where the labels leave no background.
    negatives = np.vstack([negatives, np.zeros((1, len(component.weights)), np.float32)])
    if prior.symmetric:
        # A filter that is its own mirror image sees only the symmetric half of an example.
        positives = (positives + _mirrored_roots(component, positives)) / 2
        negatives = (negatives + _mirrored_roots(component, negatives)) / 2
    if len(positives):
        white_positives = _whitened(component, positives, prior.whitening)
        white_negatives = _whitened(component, negatives, prior.whitening)
        svm = fit_svm(white_positives, white_negatives, prior.cost, _POSITIVE_WEIGHT)
        (weights,) = _whitened(component, svm.weights[None], prior.whitening)
        component = component.with_weights(weights, svm.bias)
    scores = negatives @ component.weights + component.bias
    return Fit(component, negatives[scores > _LEAST_KEPT_SCORE])


def add_parts(component: Component, count: int) -> Fit:
    """Cut part filters from the enlarged root, one by one, where its positive weights are strongest."""
    part_shape = (PART_SIDE, PART_SIDE)
    enlarged = cv2.resize(component.root, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    energy = (enlarged.clip(0) ** 2).sum(2, keepdims=True)
    anchors = []
    for _ in range(count):
        covered = responses(energy, np.ones((1, *part_shape, 1), np.float32))[0]
        y, x = divmod(int(covered.argmax()), covered.shape[1])
        window(energy, y, x, part_shape)[:] *= _COVERED_ENERGY
        anchors.append((x, y))
    grown = dataclasses.replace(
        component,
        bias=component.bias + _UNTRAINED_PARTS_BIAS,
        parts=np.array([window(enlarged, y, x, part_shape) for x, y in anchors]) * _FIRST_PART_WEIGHT,
        anchors=np.array(anchors),
        linear_costs=np.zeros((count, 2)),
        quadratic_costs=np.full((count, 2), _FIRST_STIFFNESS),
        box_regression=np.zeros((2 * count + 1, 4)),
    )
    return Fit(grown, np.zeros((0, len(grown.weights)), np.float32))


def fit_boxes(component: Component, gathered: Sequence[ComponentExamples], symmetric: bool) -> Component:
    """Box prediction, by ridge regression: (X'X + penalties)^-1 X'Y, from the parts' moves X to the boxes' errors Y."""
    part_count = len(component.parts)
    errors = np.concatenate([some.box_errors.reshape(-1, 4) for some in gathered])
    moves = np.concatenate([some.moves.reshape(len(some.box_errors), part_count, 2) for some in gathered])
    inputs = regression_inputs(moves)
    penalties = np.diag(np.append(np.full(2 * part_count, _MOVE_RIDGE), _CONSTANT_RIDGE))
    regression = np.linalg.solve(inputs.T @ inputs + penalties, inputs.T @ errors)
    if symmetric:
        shift_x, *_ = regression.T
        shift_x[:] = 0  # A filter that is its own mirror image cannot err more to one side.
    return dataclasses.replace(component, box_regression=regression)
