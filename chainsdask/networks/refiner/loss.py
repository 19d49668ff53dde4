"""What the refiner is taught."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from chainsdask.networks.refiner.samples import Targets
from chainsdask.networks.refiner.sighting import PEAK_RADIUS
from chainsdask.networks.unet.architecture import cell_centres

# In the crop's pixels. A wider target is learned sooner, and a narrower one places parts more finely.
_TARGET_SPREAD = 2.2
_VISIBILITY_WEIGHT = 0.3
# For each pixel of error, by the end of training. It starts at 0, since polishing places slows the finding of parts.
_DISTANCE_WEIGHT = 0.4
# In pixels: it rounds off the distance near 0, where that has no gradient.
_SOFTENING = 0.2


def loss(maps: Any, targets: Targets, done: Any) -> Any:
    """From (batch, rows, columns, 2 parts) maps. Each part adds three terms.

    They are the cross-entropy of its map's softmax against a Gaussian at its place; the distance from there to the
    map's mean nearby, which is how it is read; and the cross-entropy of its being seen, at the map's peak.
    """
    count, rows, columns, _ = maps.shape
    placing, seeing = jnp.split(maps.reshape(count, rows * columns, -1), 2, axis=-1)
    across = jnp.tile(cell_centres(columns), rows)[:, None] - targets.points[:, None, :, 0]
    down = jnp.repeat(cell_centres(rows), columns)[:, None] - targets.points[:, None, :, 1]
    squared = across**2 + down**2

    log_shares = jax.nn.log_softmax(placing, axis=1)
    cross_entropy = -(jax.nn.softmax(-0.5 * squared / _TARGET_SPREAD**2, axis=1) * log_shares).sum(1)
    nearby = jax.nn.softmax(jnp.where(squared < (PEAK_RADIUS + 1) ** 2, placing, -1e4), axis=1)
    distance = jnp.sqrt((nearby * across).sum(1) ** 2 + (nearby * down).sum(1) ** 2 + _SOFTENING**2)
    seen_logits = (jax.lax.stop_gradient(jnp.exp(log_shares)) * seeing).sum(1)
    visibility = optax.sigmoid_binary_cross_entropy(seen_logits, targets.seen)
    misplacement = cross_entropy + _DISTANCE_WEIGHT * done * distance
    return (misplacement * targets.placed + _VISIBILITY_WEIGHT * visibility * targets.asked).mean()
