"""The network's gradients and optimiser, in JAX and Optax. Only training imports this."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

# XLA sizes its thread pool by this, and a worker has one core.
os.environ.setdefault("NPROC", "1")

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from numpy.lib.stride_tricks import sliding_window_view

from chainsdask.networks.refiner.architecture import STRIDE, Layer, Network, cell_centres, forward
from chainsdask.networks.refiner.samples import Minibatch

_PEAK_RATE, _WEIGHT_DECAY, _WARM_SHARE = 8e-3, 0.05, 0.08
# In the crop's pixels. A wider target is learned sooner, and a narrower one places parts more finely.
_TARGET_SPREAD = 2.5
_VISIBILITY_WEIGHT = 0.3
_EPSILON = 1e-5
_COLOURS = 3


class Shape(NamedTuple):
    size: tuple[int, int]
    parts: int
    width: int


class _Operations:
    """On (batch, rows, columns, channels) arrays. With no parameters, it makes them as it goes."""

    def __init__(self, parameters: Sequence[Any] | None, rng: np.random.Generator | None = None) -> None:
        self.parameters = [] if parameters is None else parameters
        self.moments: list[tuple[Any, Any]] = []
        self._rng = rng
        self._used = 0

    def _next(self, shape: tuple[int, ...], spread: float = 0.0, mean: float = 0.0) -> Any:
        if self._rng is not None:
            self.parameters = [*self.parameters, self._rng.normal(mean, spread, shape).astype(np.float32)]
        self._used += 1
        return self.parameters[self._used - 1]

    def embed(self, crop: Any, channels: int) -> Any:
        """The crop comes as `_windows`."""
        return self._normalised(crop @ self._weights(2 * STRIDE, _COLOURS, channels).reshape(-1, channels))

    def convolve(self, signal: Any, channels: int, side: int = 3, stride: int = 1) -> Any:
        weights = self._weights(side, signal.shape[-1], channels)
        if side == 1:
            return self._normalised(signal @ weights[0, 0])
        layout = ("NHWC", "HWIO", "NHWC")
        padding = [(side // 2, side // 2)] * 2
        return self._normalised(
            jax.lax.conv_general_dilated(signal, weights, (stride, stride), padding, dimension_numbers=layout)
        )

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
        return signal + self._next(signal.shape[1:])

    def rectify(self, signal: Any) -> Any:
        return jax.nn.relu(signal)

    def add(self, first: Any, second: Any) -> Any:
        return first + second

    def enlarge(self, signal: Any) -> Any:
        return signal.repeat(2, 1).repeat(2, 2)


def _windows(crops: np.ndarray) -> np.ndarray:
    """The pixels that the first layer sees at each cell, end to end. XLA is slow both to convolve and to copy these."""
    margin = (STRIDE // 2, STRIDE // 2)
    padded = np.pad(crops, [(0, 0), margin, margin, (0, 0)])
    windows = sliding_window_view(padded, (2 * STRIDE, 2 * STRIDE, _COLOURS), (1, 2, 3))[:, ::STRIDE, ::STRIDE, 0]
    return windows.reshape(*windows.shape[:3], -1)


def _initial_parameters(shape: Shape, seed: int) -> list[np.ndarray]:
    ops = _Operations(None, np.random.default_rng(seed))
    crop = _windows(np.zeros((1, *shape.size[::-1], _COLOURS), np.float32))
    jax.eval_shape(lambda crops: forward(ops, crops, shape.parts, shape.width), crop)
    return list(ops.parameters)


def _loss(parameters: Sequence[Any], batch: Minibatch, shape: Shape) -> Any:
    """Cross-entropy of each map's softmax against a Gaussian at its part, and of the part's being seen at its peak."""
    maps = forward(_Operations(parameters), batch.crops, shape.parts, shape.width)
    count, rows, columns, _ = maps.shape
    maps = maps.reshape(count, rows * columns, 2 * shape.parts)
    log_shares = jax.nn.log_softmax(maps[..., : shape.parts], axis=1)

    def profile(cells: int, places: Any) -> Any:
        return jax.nn.softmax(-0.5 * ((cell_centres(cells)[:, None] - places[:, None]) / _TARGET_SPREAD) ** 2, axis=1)

    across, down = profile(columns, batch.points[..., 0]), profile(rows, batch.points[..., 1])
    targets = (down[:, :, None] * across[:, None]).reshape(log_shares.shape)
    placing = -(targets * log_shares).sum(1) * batch.placed
    seen_logits = (jax.lax.stop_gradient(jnp.exp(log_shares)) * maps[..., shape.parts :]).sum(1)
    seeing = optax.sigmoid_binary_cross_entropy(seen_logits, batch.seen) * batch.asked
    return (placing + _VISIBILITY_WEIGHT * seeing).mean()


class Trainer:
    """Its state is a (3, n) array: all parameters end to end, and AdamW's two moments of each."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        like = _initial_parameters(shape, 0)
        _, self._unravel = ravel_pytree(like)
        # Gains, biases and places are not decayed.
        self._decays = np.concatenate([np.full(one.size, _WEIGHT_DECAY * (one.ndim == 4), np.float32) for one in like])
        self._step = jax.jit(self._stepped, donate_argnums=0)
        self._moments = jax.jit(self._moments_of)

    def initial_state(self, seed: int) -> np.ndarray:
        values = np.concatenate([one.ravel() for one in _initial_parameters(self._shape, seed)])
        return np.stack([values, np.zeros_like(values), np.zeros_like(values)])

    def train(self, state: np.ndarray, batches: Iterable[Minibatch], steps: range, total: int) -> np.ndarray:
        """The state after these of the `total` steps. The rate rises, and then falls evenly to 0."""
        current = tuple(jnp.array(row) for row in state)
        for step, batch in zip(steps, batches):
            rate = _PEAK_RATE * min((step + 1) / (_WARM_SHARE * total + 1), (1 - step / total) / (1 - _WARM_SHARE))
            batch = batch._replace(crops=_windows(batch.crops))
            current = jax.block_until_ready(self._step(current, batch, np.int32(step), np.float32(rate)))
        return np.stack(current)

    def _stepped(self, state: tuple[Any, ...], batch: Minibatch, step: Any, rate: Any) -> tuple[Any, ...]:
        values, means, squares = state
        gradients = jax.grad(lambda parameters: _loss(parameters, batch, self._shape))(self._unravel(values))
        moments = optax.ScaleByAdamState(step, means, squares)
        direction, moments = optax.scale_by_adam(b2=0.99).update(ravel_pytree(gradients)[0], moments)
        return values - rate * (direction + self._decays * values), moments.mu, moments.nu

    def _moments_of(self, values: Any, crops: Any) -> list[tuple[Any, Any]]:
        ops = _Operations(self._unravel(values))
        forward(ops, crops, self._shape.parts, self._shape.width)
        return ops.moments

    def finished(self, state: np.ndarray, batches: Iterable[Minibatch]) -> Network:
        """The network for inference, with each normalisation fixed at the moments of these batches."""
        moments = [self._moments(state[0], _windows(batch.crops)) for batch in batches]
        parameters = [np.asarray(one) for one in self._unravel(state[0])]
        (position,) = (i for i, one in enumerate(parameters) if one.ndim == 3)
        places = parameters.pop(position)
        layers = []
        for number, of_layer in enumerate(zip(*moments)):
            weights, gains, biases = parameters[3 * number : 3 * number + 3]
            mean, square = np.mean(of_layer, axis=0)
            factors = gains / np.sqrt(np.maximum(square - mean * mean, 0) + _EPSILON)
            layers.append(Layer(weights * factors, biases - mean * factors))
        return Network((*layers, Layer(*parameters[-2:])), places, self._shape.width)


@functools.lru_cache(maxsize=1)
def trainer_for(shape: Shape) -> Trainer:
    """Kept, since it takes seconds to compile."""
    return Trainer(shape)
