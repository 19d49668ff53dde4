"""Limbs: links that look at the picture between their ends.

The parts' candidates are a chain's waypoints, and each part hangs from its parent in the tree of springs. A perceptron
judges the strip between a candidate of the parent and one of the part. A strip turns with its limb, so what is learned
from an arm in one pose holds in every other.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.keypoints.features import SubjectFeatures
from chainsdask.core.storable import Record
from chainsdask.networks.perceptron import Perceptron
from chainsdask.training.calibration import logistic

ABSENT = -8.0
"""The logit of a limb with no candidate at one end."""
# However wrong one limb looks, it cannot outweigh all else.
_LEAST_LOGIT = 3 * ABSENT


def _ring(radius: float, count: int) -> np.ndarray:
    angles = np.arange(count) * 2 * np.pi / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


# The steps, in units, that a part may take from its peak, and how likely each is before its limb is seen. A wider prior
# mends larger errors, and disturbs more of the parts that were right.
_STEPS = np.vstack([_ring(0.0, 1), _ring(0.22, 6), _ring(0.45, 10), _ring(0.7, 12)])
_STEP_PRIOR = np.exp(-0.5 * (_STEPS**2).sum(1) / 0.3**2)


@dataclass(frozen=True)
class LimbDescriptor:
    """The factors that bring a limb's geometry, in units, to the scale of its strip's entries."""

    length_weight: float = 0.2
    direction_weight: float = 0.3
    direction_softening: float = 0.1
    """Added to a limb's length, since a very short one has no direction to speak of."""
    position_weight: float = 0.15

    def describe(self, features: SubjectFeatures, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """(n, length) for limbs between (n, 2) positions: each one's strip, and how it lies.

        With a reference: where it lies, too, and its colours as they differ from the reference's.
        """
        config = features.config
        spans = ends - starts
        lengths = np.linalg.norm(spans, axis=1, keepdims=True)
        tint = features.lattice.colour_at(features.origin) if config.referenced else np.zeros(3, np.float32)
        sections = [
            features.lattice.strips(features.to_view(starts), features.to_view(ends), tint, config.sampling.unit),
            self.length_weight * lengths,
            self.length_weight * spans,
            self.direction_weight * spans / (lengths + self.direction_softening),
        ]
        if config.referenced:
            sections += [self.position_weight * starts, self.position_weight * ends, np.tile(tint, (len(spans), 1))]
        return np.hstack(sections, dtype=np.float32)


class LimbPairs(NamedTuple):
    """m possible limbs. Together the fields index a (parts, parent's candidate, part's candidate) table."""

    parts: np.ndarray
    parent_candidates: np.ndarray
    part_candidates: np.ndarray


@dataclass(frozen=True, eq=False)
class LimbClassifier(Record):
    network: Perceptron
    """With an output for each part's limb."""
    descriptor: LimbDescriptor
    parents: list[int]
    """-1 for the root."""

    def pairs(self, places: np.ndarray) -> LimbPairs:
        """Every limb that (parts, candidates, 2) places allow."""
        present = np.isfinite(places).all(-1)
        has_parent = np.array(self.parents) >= 0
        return LimbPairs(*np.nonzero(present[self.parents][:, :, None] & present[:, None] & has_parent[:, None, None]))

    def ends(self, places: np.ndarray, pairs: LimbPairs) -> tuple[np.ndarray, np.ndarray]:
        """The (m, 2) places of the parents, and of the parts."""
        return places[self.parents][pairs.parts, pairs.parent_candidates], places[pairs.parts, pairs.part_candidates]

    def logits(self, features: SubjectFeatures, places: np.ndarray) -> np.ndarray:
        """(parts, parent's candidate, part's candidate): that the two are the ends of the part's limb."""
        parts, candidates, _ = places.shape
        table = np.full((parts, candidates, candidates), ABSENT)
        pairs = self.pairs(places)
        if len(pairs.parts):
            table[pairs] = self._logits(features, pairs.parts, *self.ends(places, pairs))
        return table

    def settling_steps(self, features: SubjectFeatures, pose: np.ndarray) -> np.ndarray:
        """(parts, 2): the mean of the small steps from each part, weighted by how likely its limb is to end there."""
        steps = np.zeros_like(pose)
        parts = whole_limbs(pose, self.parents)
        if len(parts):
            starts = pose[self.parents][parts].repeat(len(_STEPS), 0)
            ends = (pose[parts, None] + _STEPS).reshape(-1, 2)
            logits = self._logits(features, parts.repeat(len(_STEPS)), starts, ends)
            weights = _STEP_PRIOR * logistic(logits.astype(float)).reshape(len(parts), len(_STEPS))
            steps[parts] = weights @ _STEPS / weights.sum(1, keepdims=True)
        return steps

    def _logits(self, features: SubjectFeatures, parts: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        outputs = self.network(self.descriptor.describe(features, starts, ends))
        return outputs[np.arange(len(parts)), parts].clip(_LEAST_LOGIT)


def whole_limbs(pose: np.ndarray, parents: list[int]) -> np.ndarray:
    """The parts of a (parts, 2) pose that have a place, and a parent with one."""
    present = np.isfinite(pose).all(1)
    return np.flatnonzero((np.array(parents) >= 0) & present & present[parents])


def best_limb_logits(logits: np.ndarray, parents: list[int], chosen: np.ndarray) -> np.ndarray:
    """(parts, candidates): the logit of each candidate's best limb, when the other parts take their `chosen` ones."""
    best = np.full(logits.shape[:2], ABSENT)
    for part, parent in enumerate(parents):
        if parent >= 0:
            best[part] = np.maximum(best[part], logits[part, chosen[parent]])
            best[parent] = np.maximum(best[parent], logits[part, :, chosen[part]])
    return best
