"""Gradient descent, in JAX and Optax. Only training imports this, and it does so before it computes with JAX."""

import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# XLA sizes its thread pool by this, and a worker has one core.
os.environ.setdefault("NPROC", "1")

import jax
import numpy as np
import optax

from chainsdask.core.jit import compiled_mark

# Compiling a network takes seconds, and the labelling loop trains the same one again and again.
jax.config.update("jax_compilation_cache_dir", str(compiled_mark("XLA")))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

# The share of the steps over which the learning rate rises. With fewer, a high rate diverges at the start.
_WARM_SHARE = 0.06

Loss = Callable[[Any, Any, Any], Any]
"""Of the parameters, a minibatch, and the share of training that is done."""


class State(NamedTuple):
    parameters: Any
    moments: Any
    """The optimiser's own."""


class Descent:
    """The learning rate rises to the optimiser's own, and then falls evenly to 0. It compiles once for each shape."""

    def __init__(self, loss: Loss, optimiser: optax.GradientTransformation) -> None:
        self._loss = loss
        self._optimiser = optimiser
        self._start = jax.jit(optimiser.init)
        self._step = jax.jit(self._stepped, donate_argnums=0)

    def start(self, parameters: Any) -> State:
        return State(jax.device_put(parameters), self._start(parameters))

    def run(self, state: State, batches: Iterable[Any], steps: range, total: int) -> State:
        """The state after these of the `total` steps. The one that is given is used up."""
        for step, batch in zip(steps, batches):
            rate = min((step + 1) / (_WARM_SHARE * total + 1), (1 - step / total) / (1 - _WARM_SHARE))
            # Waiting keeps the next minibatch from being made on a second core meanwhile.
            state = jax.block_until_ready(self._step(state, batch, np.float32(rate), np.float32(step / total)))
        return state

    def _stepped(self, state: State, batch: Any, rate: Any, done: Any) -> State:
        gradients = jax.grad(self._loss)(state.parameters, batch, done)
        updates, moments = self._optimiser.update(gradients, state.moments, state.parameters)
        return State(optax.apply_updates(state.parameters, optax.tree.scale(rate, updates)), moments)
