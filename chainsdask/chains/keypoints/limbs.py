"""Limbs: links that look at the picture between their ends.

The parts' candidates are a chain's waypoints, and each part hangs from its parent in the tree of springs. A perceptron
judges the strip between a candidate of the parent and one of the part. A strip turns with its limb, so what is learned
from an arm in one pose holds in every other.
"""

import numpy as np

from chainsdask.chains.keypoints.features import Look
from chainsdask.core.method import Bundle
from chainsdask.networks.perceptron import Perceptron

ABSENT = -8.0
"""The log odds of a limb with no candidate at one end."""

# The steps, in units, that a part may take from its peak, and how likely each is before its limb is seen.
_RINGS = {0.0: 1, 0.22: 6, 0.45: 10, 0.7: 12}
_STEPS = np.vstack(
    [r * np.column_stack([f(np.arange(n) * 2 * np.pi / n) for f in (np.cos, np.sin)]) for r, n in _RINGS.items()]
)
_STEP_CHANCES = np.exp(-0.5 * (_STEPS**2).sum(1) / 0.3**2)


def describe_limbs(look: Look, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each strip, and how it lies. With a reference: where, too, and its colours as they differ from that one's."""
    referenced, spans = look.recipe.radius is not None, ends - starts
    lengths = np.linalg.norm(spans, axis=1, keepdims=True)
    tint = look.lattice.colour_at(look.origin) if referenced else np.zeros(3, np.float32)
    columns = [look.lattice.strips(look.to_view(starts), look.to_view(ends), tint), 0.2 * lengths]
    columns += [0.2 * spans, 0.3 * spans / (lengths + 0.1)]
    columns += [0.15 * starts, 0.15 * ends, np.tile(tint, (len(spans), 1))] if referenced else []
    return np.hstack(columns, dtype=np.float32)


class Limbs:
    """The arrays from `limb_learning.fit_limbs`."""

    def __init__(self, arrays: Bundle) -> None:
        self._network, self.parents = Perceptron(arrays), np.array(arrays["parents"])

    def pairs(self, candidates: np.ndarray) -> tuple[np.ndarray, ...]:
        """The part, its parent's candidate and its own, for each limb that the candidates allow."""
        present = np.isfinite(candidates[..., 0])
        return np.nonzero(present[self.parents][:, :, None] & present[:, None] & (self.parents >= 0)[:, None, None])

    def log_odds(self, look: Look, candidates: np.ndarray) -> np.ndarray:
        """(parts, parent's candidate, own candidate): that the two are the ends of the part's limb."""
        places, (part, start, end) = candidates[..., :2], self.pairs(candidates)
        table = np.full((*places.shape[:2], places.shape[1]), ABSENT)
        if len(part):
            output = self._network(describe_limbs(look, places[self.parents[part], start], places[part, end]))
            table[part, start, end] = output[np.arange(len(part)), part].clip(3 * ABSENT)
        return table

    def settling(self, look: Look, places: np.ndarray) -> np.ndarray:
        """(parts, 2): the mean of the small steps from each place, weighted by the chance that its limb ends there."""
        steps = np.zeros_like(places)
        parts = np.flatnonzero((self.parents >= 0) & np.isfinite(places + places[self.parents])[:, 0])
        if len(parts):
            starts, ends = places[self.parents[parts]].repeat(len(_STEPS), 0), places[parts, None] + _STEPS
            output = self._network(describe_limbs(look, starts, ends.reshape(-1, 2)))
            log_odds = output.reshape(*ends.shape[:2], -1)[np.arange(len(parts)), :, parts]
            weights = _STEP_CHANCES / (1 + np.exp(-log_odds.clip(3 * ABSENT)))
            steps[parts] = weights @ _STEPS / weights.sum(1, keepdims=True)
        return steps


def support(log_odds: np.ndarray, parents: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(parts, candidates): the log odds of each candidate's best limb, when the other parts are where they were put."""
    best = np.full(log_odds.shape[:2], ABSENT)
    for part in np.flatnonzero(parents >= 0):
        parent = parents[part]
        best[part] = np.maximum(best[part], log_odds[part, chosen[parent]])
        best[parent] = np.maximum(best[parent], log_odds[part, :, chosen[part]])
    return best
