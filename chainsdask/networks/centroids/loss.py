"""What the centroid network is taught."""

from typing import Any

import jax.numpy as jnp
import optax

from chainsdask.networks.centroids.model import CENTRE_BIAS, OFFSET_UNIT
from chainsdask.networks.centroids.samples import Targets

# Of the offsets, in lengths, against the centres. More gives better rough poses, and misses more subjects.
_OFFSET_WEIGHT = 30.0
# In the picture's pixels: it rounds off the distance near 0, where that has no gradient.
_SOFTENING = 0.5


def loss(maps: Any, targets: Targets, done: Any) -> Any:
    """From (batch, rows, columns, 1 + 2 parts) maps: the centres' cross-entropy, and each offset's distance.

    A distance, unlike its square, leads an offset to one end of a subject where it is unsure which end is the head.
    """
    logits = maps[..., 0] + CENTRE_BIAS
    centres = optax.sigmoid_binary_cross_entropy(logits, targets.centres) * targets.centre_weights
    errors = OFFSET_UNIT * maps[..., 1:].reshape(targets.offsets.shape) - targets.offsets
    distances = jnp.sqrt((errors**2).sum(-1) + _SOFTENING**2) * targets.offset_weights
    return (centres.sum() + _OFFSET_WEIGHT * distances.mean(-1).sum()) / len(maps)
