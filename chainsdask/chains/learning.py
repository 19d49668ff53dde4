"""Fitting the encoder.

The network's learned half must say, through one linear layer, in which cell of a small grid each target lies from the
feature. The cells grow with distance, so features close to a target are told apart finely. That layer is then dropped.
"""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.encoder import LEARNED
from chainsdask.core.jit import kernel
from chainsdask.core.method import Bundle, stacked_of
from chainsdask.index.vectors import DIMENSIONS
from chainsdask.networks.perceptron import Trainee, course, sample_of, stored_small
from chainsdask.training.calibration import logistic

_SECOND_WIDTH = 128
# A unit vector's entries vary by 0.2: this brings them to the scale of the weights.
_OUTPUT_GAIN = np.float32(6)
_GRID = 7
_CELLS = _GRID * _GRID + 1


def lesson_of(descriptors: Sequence[np.ndarray], offsets: Sequence[np.ndarray], gates: Sequence[np.ndarray]) -> Bundle:
    """Features to learn from, with their (n, targets, 2) offsets (NaN if none) and (n, gates) truths, stored small."""
    return {
        "descriptors": stored_small(np.concatenate(descriptors)),
        "offsets": np.concatenate(offsets).astype(np.float16),
        "gates": np.concatenate(gates),
    }


def taught_rows(lessons: Sequence[Bundle], key: str, spared: Sequence[int]) -> np.ndarray:
    """The lessons' array `key`, end to end, without the rows whose `owners` are `spared`."""
    if not spared:
        return stacked_of(lessons, key).whole()
    return np.concatenate([lesson[key][~np.isin(lesson["owners"], spared)] for lesson in lessons])


def fit_encoder(
    lessons: Sequence[Bundle], steps: int, width: int, spared: Sequence[int] = (), dropout: float = 0.0
) -> Bundle:
    """The arrays of an `Encoder`. With no `steps`, it has no network."""
    descriptors = taught_rows(lessons, "descriptors", spared)
    sample = sample_of(descriptors)
    mean = sample.mean(0)
    sample -= mean
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    kept = DIMENSIONS - LEARNED if steps else DIMENSIONS
    components = axes[:, -kept:] / (np.abs(variances[-kept:]) + 1e-8) ** 0.25  # Half whitened.
    arrays = {"mean": mean, "components": components.astype(np.float32), "layers": 0}
    if not steps:
        return arrays
    places = cell_places(taught_rows(lessons, "offsets", spared).astype(np.float32))
    gates, rng = taught_rows(lessons, "gates", spared), np.random.default_rng(0)
    body, head = networks_for(descriptors.shape[1], width, places.shape[1], gates.shape[1], rng)
    for rows, signal, rate in course(descriptors, mean, steps, rng, dropout):
        differentiate(body, head, signal, places[rows], gates[rows])
        body.descend(rate)
        head.descend(rate)
    return {**arrays, **body.arrays(mean)}


def networks_for(
    inputs: int, width: int, targets: int, gates: int, rng: np.random.Generator
) -> tuple[Trainee, Trainee]:
    """The encoder's network, and the layer from its learned half to the cells."""
    body = Trainee((inputs, width, _SECOND_WIDTH, LEARNED + gates), rng)
    head = Trainee((LEARNED, targets * _CELLS), rng)
    head.weights[0] *= 0.2
    head.biases[0][_CELLS - 1 :: _CELLS] = 5  # Most targets are far from most features.
    return body, head


def differentiate(body: Trainee, head: Trainee, signal: np.ndarray, places: np.ndarray, gates: np.ndarray) -> None:
    """Set their `slopes` to the gradient of the batch's cross-entropy, over the cells and over the gates."""
    output = body.forward(signal)
    length = np.linalg.norm(output[:, :LEARNED], axis=1, keepdims=True) + np.float32(1e-6)
    direction = output[:, :LEARNED] / length
    errors = head.forward(direction * _OUTPUT_GAIN)
    np.exp(errors, out=errors)
    _cell_errors(errors.reshape(-1, _CELLS), places.reshape(-1, 2))
    head.backward(errors)
    slope = errors @ head.weights[0].T * _OUTPUT_GAIN
    slope = (slope - direction * np.einsum("ij,ij->i", slope, direction)[:, None]) / length
    body.backward(np.hstack([slope, logistic(output[:, LEARNED:]) - gates]))


def cell_places(offsets: np.ndarray) -> np.ndarray:
    """Offsets in units, as fractional grid cells: 0.25 units a cell at the centre, reaching 1.5 units out."""
    return np.arcsinh(offsets * np.float32(3.6)) * np.float32(1.25) + np.float32((_GRID - 1) / 2)


@kernel
def _cell_errors(odds: np.ndarray, places: np.ndarray) -> None:
    """Turn each row of odds into its softmax less the bilinearly spread truth. The last cell is "elsewhere"."""
    for i in range(len(odds)):
        total = np.float32(0)
        for cell in range(_CELLS):
            total += odds[i, cell]
        total = np.float32(1) / total
        for cell in range(_CELLS):
            odds[i, cell] *= total
        x, y, rest = places[i, 0], places[i, 1], 1.0
        if -1 < x < _GRID and -1 < y < _GRID:
            left, top = int(x + 1) - 1, int(y + 1) - 1
            for v in range(max(top, 0), min(top + 2, _GRID)):
                for u in range(max(left, 0), min(left + 2, _GRID)):
                    share = (1 - abs(x - u)) * (1 - abs(y - v))
                    odds[i, v * _GRID + u] -= share
                    rest -= share
        odds[i, _CELLS - 1] -= rest
