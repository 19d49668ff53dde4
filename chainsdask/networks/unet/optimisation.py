"""The U-Net's gradients and optimiser, in JAX and Optax. Only training imports this."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view

from chainsdask.networks.descent import Descent, State
from chainsdask.networks.unet.architecture import COLOURS, STRIDE, Design, Layer, Network, forward
from chainsdask.networks.unet.training import MapLoss, Minibatch

# Convolutions are trained by Muon (Jordan et al. 2024), which learns from far fewer pictures than Adam does. Higher
# rates learn more in few steps, until they diverge. More decay learns the labelled frames less by heart.
_MUON_RATE, _MUON_MOMENTUM, _WEIGHT_DECAY = 0.015, 0.8, 0.2
# For the last layer, and the gains, biases and places.
_ADAM_RATE = 8e-3
# The root mean square that Muon's updates are scaled to, which is about Adam's.
_UPDATE_SIZE = 0.2
_EPSILON = 1e-5


class _Operations:
    """On (batch, rows, columns, channels) arrays. With no parameters, it makes them as it goes."""

    def __init__(self, parameters: Sequence[Any] | None, rng: np.random.Generator | None = None) -> None:
        self.parameters = [] if parameters is None else parameters
        self.moments: list[tuple[Any, Any]] = []
        self.ranges: list[tuple[Any, Any]] = []
        self._rng = rng
        self._used = 0

    def _next(self, shape: tuple[int, ...], spread: float = 0.0, mean: float = 0.0) -> Any:
        if self._rng is not None:
            self.parameters = [*self.parameters, self._rng.normal(mean, spread, shape).astype(np.float32)]
        self._used += 1
        return self.parameters[self._used - 1]

    def embed(self, picture: Any, channels: int) -> Any:
        """The picture comes as `_windows`."""
        weights = self._weights(2 * STRIDE, COLOURS, channels).reshape(-1, channels)
        return self._result(self._normalised(picture @ weights), rectified=True)

    def convolve(self, signal: Any, channels: int, side: int = 3, stride: int = 1, rectified: bool = True) -> Any:
        weights = self._weights(side, signal.shape[-1], channels)
        if side == 1:
            signal = signal @ weights[0, 0]
        else:
            layout = ("NHWC", "HWIO", "NHWC")
            padding = [(side // 2, side // 2)] * 2
            signal = jax.lax.conv_general_dilated(signal, weights, (stride, stride), padding, dimension_numbers=layout)
        return self._result(self._normalised(signal), rectified)

    def _result(self, signal: Any, rectified: bool) -> Any:
        if rectified:
            signal = jax.nn.relu(signal)
        self.ranges.append((signal.min(), signal.max()))
        return signal

    def _weights(self, side: int, inputs: int, outputs: int) -> Any:
        return self._next((side, side, inputs, outputs), spread=(side * side * inputs) ** -0.5)

    def _normalised(self, signal: Any) -> Any:
        channels = signal.shape[-1]
        gains = self._next((channels,), mean=1.0)
        biases = self._next((channels,))
        # As matrix products, which XLA does faster on a CPU than it does means.
        rows = signal.reshape(-1, channels)
        shares = jnp.full(len(rows), 1 / len(rows))
        mean, square = shares @ rows, shares @ (rows * rows)
        self.moments.append((mean, square))
        factors = gains * jax.lax.rsqrt(jnp.maximum(square - mean * mean, 0) + _EPSILON)
        return signal * factors + (biases - mean * factors)

    def project(self, signal: Any, channels: int) -> Any:
        weights = self._next((1, 1, signal.shape[-1], channels), spread=0.05)
        return signal @ weights[0, 0] + self._next((channels,))

    def add_places(self, signal: Any) -> Any:
        return self._result(signal + self._next(signal.shape[1:]), rectified=False)

    def add(self, first: Any, second: Any) -> Any:
        return self._result(first + second, rectified=True)

    def enlarge(self, signal: Any) -> Any:
        return signal.repeat(2, 1).repeat(2, 2)


def _windows(pictures: np.ndarray) -> np.ndarray:
    """The pixels that the first layer sees at each cell, end to end. XLA is slow both to convolve and to copy these."""
    margin = (STRIDE // 2, STRIDE // 2)
    padded = np.pad(pictures, [(0, 0), margin, margin, (0, 0)])
    windows = sliding_window_view(padded, (2 * STRIDE, 2 * STRIDE, COLOURS), (1, 2, 3))[:, ::STRIDE, ::STRIDE, 0]
    return windows.reshape(*windows.shape[:3], -1)


def _initial_parameters(design: Design, seed: int) -> list[np.ndarray]:
    ops = _Operations(None, np.random.default_rng(seed))
    picture = _windows(np.zeros((1, *design.size[::-1], COLOURS), np.float32))
    jax.eval_shape(lambda pictures: forward(ops, pictures, design), picture)
    return list(ops.parameters)


def _optimiser(parameters: Sequence[np.ndarray]) -> optax.GradientTransformation:
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    last_layer = len(parameters) - 2
    return optax.contrib.muon(
        _MUON_RATE,
        beta=_MUON_MOMENTUM,
        weight_decay=_WEIGHT_DECAY,
        consistent_rms=_UPDATE_SIZE,
        adam_learning_rate=_ADAM_RATE,
        adam_b2=0.99,
        muon_weight_dimension_numbers=[
            as_matrix if one.ndim == 4 and number != last_layer else None for number, one in enumerate(parameters)
        ],
    )


class Trainer:
    """Its state is one vector: all the parameters, and the optimiser's moments, end to end."""

    def __init__(self, design: Design, loss: MapLoss) -> None:
        self._design = design
        self._map_loss = loss
        like = _initial_parameters(design, 0)
        self._descent = Descent(self._loss, _optimiser(like))
        self._leaves, self._structure = jax.tree.flatten(jax.eval_shape(self._descent.start, like))
        self._statistics = jax.jit(self._statistics_of)

    def initial_state(self, seed: int) -> np.ndarray:
        return _flat(self._descent.start(_initial_parameters(self._design, seed)))

    def train(self, state: np.ndarray, batches: Iterable[Minibatch], steps: range, total: int) -> np.ndarray:
        """The state after these of the `total` steps."""
        windowed = (batch._replace(pictures=_windows(batch.pictures)) for batch in batches)
        return _flat(self._descent.run(jax.device_put(self._unflattened(state)), windowed, steps, total))

    def _unflattened(self, state: np.ndarray) -> State:
        sections = np.split(state, np.cumsum([leaf.size for leaf in self._leaves])[:-1])
        leaves = [section.reshape(leaf.shape).astype(leaf.dtype) for section, leaf in zip(sections, self._leaves)]
        return jax.tree.unflatten(self._structure, leaves)

    def _loss(self, parameters: Sequence[Any], batch: Minibatch, done: Any) -> Any:
        return self._map_loss(forward(_Operations(parameters), batch.pictures, self._design), batch.targets, done)

    def _statistics_of(self, parameters: Sequence[Any], pictures: Any) -> tuple[list[Any], list[Any]]:
        ops = _Operations(parameters)
        forward(ops, pictures, self._design)
        return ops.moments, ops.ranges

    def finished(self, state: np.ndarray, batches: Iterable[Minibatch]) -> Network:
        """The network for inference, with its normalisations and its signals' ranges fixed by these batches."""
        parameters = self._unflattened(state).parameters
        moments, ranges = zip(*(self._statistics(parameters, _windows(batch.pictures)) for batch in batches))
        places = next((one for one in parameters if one.ndim == 3), None)
        parameters = [one for one in parameters if one is not places]
        layers = []
        for number, of_layer in enumerate(zip(*moments)):
            weights, gains, biases = parameters[3 * number : 3 * number + 3]
            mean, square = np.mean(of_layer, axis=0)
            factors = gains / np.sqrt(np.maximum(square - mean * mean, 0) + _EPSILON)
            layers.append(Layer(weights * factors, biases - mean * factors))
        return Network((*layers, Layer(*parameters[-2:])), places, np.mean(ranges, axis=0), self._design)


def _flat(state: State) -> np.ndarray:
    return np.concatenate([np.asarray(leaf, np.float32).ravel() for leaf in jax.tree.leaves(state)])


@functools.lru_cache(maxsize=2)
def trainer_for(design: Design, loss: MapLoss) -> Trainer:
    """Kept, since it takes seconds to compile. A worker takes turns at a refiner and a centroid network."""
    return Trainer(design, loss)
