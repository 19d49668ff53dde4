"""The tasks that fit one component to its examples."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core.method import Bundle
from chainsdask.features.hog import mirrored, whitened
from chainsdask.pictorial.dpm.component import FIRST_STIFFNESS, PART_SIDE, Component
from chainsdask.pictorial.filters import responses
from chainsdask.pictorial.svm import fit_svms

_MOST_POSITIVES, _MOST_NEGATIVES = 1500, 3500
_BALANCE = 2.0
_RIDGE = 30.0


@dataclasses.dataclass(frozen=True)
class Prior:
    """Which filters the SVM prefers. A `symmetric` one is its own mirror image."""

    cost: float
    whitening: float
    symmetric: bool


def _rows(bundles: Sequence[Bundle], key: str, length: int, most: int) -> np.ndarray:
    found = [rows for rows in (bundle[key] for bundle in bundles) if len(rows)]
    skip = sum(map(len, found)) // (most + 1) + 1
    return np.concatenate([np.zeros((0, length), np.float32), *(rows[::skip] for rows in found)])


def _whitened(component: Component, rows: np.ndarray, shared: float) -> np.ndarray:
    """Examples as the SVM sees them. The map is symmetric, so it also turns the SVM's weights into plain ones."""
    root, parts, moves = np.split(rows, [component.root.size, component.root.size + component.parts.size], axis=1)
    blocks = root.reshape(len(rows), *component.root.shape), parts.reshape(len(rows), *component.parts.shape)
    return np.hstack([*(whitened(block, shared).reshape(len(rows), -1) for block in blocks), moves])


def _fitted(component: Component, positives: np.ndarray, negatives: np.ndarray, prior: Prior) -> Bundle:
    """The component's arrays, and the negatives `kept` for the next round: those near its margin."""
    # A blank window is never the object, and is a negative even where the labels leave no background.
    negatives = np.vstack([negatives, np.zeros((1, len(component.weights)), np.float32)])
    if prior.symmetric:
        # A filter that is its own mirror image sees only the symmetric half of an example.
        positives, negatives = (
            (rows + mirrored(rows.reshape(-1, *component.root.shape)).reshape(rows.shape)) / 2
            for rows in (positives, negatives)
        )
    if len(positives):
        objects, others = (_whitened(component, rows, prior.whitening) for rows in (positives, negatives))
        weights, bias = next(fit_svms([objects], others, prior.cost, _BALANCE))
        component = component.with_weights(_whitened(component, weights[None], prior.whitening)[0], bias)
    return vars(component) | {"kept": negatives[negatives @ component.weights + component.bias > -1.15]}


def _component(arrays: Bundle) -> Component:
    return Component.from_arrays({key: arrays[key] for key in arrays if key != "kept"})


def fit_first(arrays: Bundle, number: int, gathered: Sequence[Bundle], prior: Prior, facing: bool) -> Bundle:
    """From warped boxes. With `facing`, they are first mirrored so that they all face one way."""
    component = _component(arrays)
    positives = _rows(gathered, f"positives{number}", component.root.size, _MOST_POSITIVES)
    if facing and len(positives):
        flipped = mirrored(positives.reshape(-1, *component.root.shape)).reshape(positives.shape)
        lopsided = positives - flipped
        # The way in which examples most differ from their mirror images is which way they face.
        sides = np.linalg.eigh(lopsided @ lopsided.T)[1][:, -1]
        positives = np.where(sides[:, None] > 0, positives, flipped)
    negatives = _rows(gathered, f"negatives{number}", component.root.size, _MOST_NEGATIVES)
    return _fitted(component, positives, negatives, prior)


def fit_again(arrays: Bundle, number: int, mined: Sequence[Bundle], prior: Prior) -> Bundle:
    """From latent positives, new mistakes, and the negatives that were kept."""
    component = _component(arrays)
    length = len(component.weights)
    negatives = np.vstack([arrays["kept"], _rows(mined, f"negatives{number}", length, 2 * _MOST_NEGATIVES)])
    hardest = np.argsort(-(negatives @ component.weights), kind="stable")[:_MOST_NEGATIVES]
    positives = _rows(mined, f"positives{number}", length, _MOST_POSITIVES)
    fitted = _fitted(component, positives, negatives[hardest], prior)
    if not (len(component.parts) and len(arrays["kept"])):
        return fitted
    # Each round sees other placements of the parts, and the mean of two is steadier than either.
    latest = _component(fitted)
    mean = component.with_weights((component.weights + latest.weights) / 2, (component.bias + latest.bias) / 2)
    return {**fitted, **vars(mean)}


def add_parts(arrays: Bundle, count: int) -> Bundle:
    """Cut part filters from the enlarged root, where its positive weights are strongest."""
    component = _component(arrays)
    enlarged = cv2.resize(component.root, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    energy, anchors = (enlarged.clip(0) ** 2).sum(2, keepdims=True), []
    for _ in range(count):
        covered = responses(energy, np.ones((1, PART_SIDE, PART_SIDE, 1), np.float32))[0]
        y, x = np.unravel_index(covered.argmax(), covered.shape)
        energy[y : y + PART_SIDE, x : x + PART_SIDE] *= 0.05
        anchors.append((x, y))
    parts = np.array([enlarged[y : y + PART_SIDE, x : x + PART_SIDE] for x, y in anchors]) * np.float32(0.25)
    costs = np.tile([0, 0, FIRST_STIFFNESS, FIRST_STIFFNESS], (count, 1))
    grown = dataclasses.replace(
        component, parts=parts, anchors=np.array(anchors), costs=costs, corrections=np.zeros((2 * count + 1, 4))
    )
    # The bias rises, so that the untrained parts hide no mistake from the first round of mining.
    return vars(dataclasses.replace(grown, bias=component.bias + 2)) | {
        "kept": np.zeros((0, len(grown.weights)), np.float32)
    }


def fit_boxes(arrays: Bundle, number: int, mined: Sequence[Bundle], symmetric: bool) -> Bundle:
    """Box prediction: ridge regression from the parts' moves."""
    component = _component(arrays)
    changes = _rows(mined, f"changes{number}", 4, 10**9)
    moves = np.column_stack([_rows(mined, f"moves{number}", 2 * len(component.parts), 10**9), np.ones(len(changes))])
    penalty = np.diag([_RIDGE] * (moves.shape[1] - 1) + [1.0])
    corrections = np.linalg.solve(moves.T @ moves + penalty, moves.T @ changes) * (not symmetric, 1, 1, 1)
    return vars(dataclasses.replace(component, corrections=corrections))
