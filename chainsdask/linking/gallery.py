"""What a model's labels say of its individuals: their usual pose, and how each labelled identity looks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from chainsdask.core import poses
from chainsdask.core.labels import Instance
from chainsdask.core.method import Example
from chainsdask.core.records import box_rows, point_rows
from chainsdask.core.storable import Record
from chainsdask.linking.appearance import shrunk_covariance
from chainsdask.linking.looks import Body, body_of, describe
from chainsdask.linking.sightings import sightings_of

_MOST_FRAMES, _MOST_POSES = 200, 1000
# Labels with more identities than this are of passers-by, who will not be met again.
_MOST_IDENTITIES = 64
_FEWEST_LOOKS = 4
# Each label is described this many times, with its points moved by this share of its length, as a detector's are.
_AUGMENTATIONS, _JITTER = 6, 0.03
_FOLDS = 4
# The share of the way from guessing to always right, on held-out frames, at which identities count as told apart. In
# many projects, individuals' names are only slots, and are given in any order.
_LEAST_SKILL = 0.6
# An individual is recognised within this share of the way from a labelled one to the most similar other.
_RECOGNISED = 0.7


@dataclass(frozen=True, eq=False)
class Gallery(Record):
    identities: list[int]
    """As the labels number them."""
    means: np.ndarray
    """(identities, bytes) looks."""
    within: np.ndarray
    """(bytes, bytes) the covariance of one individual's looks."""

    def distances(self, looks: np.ndarray) -> np.ndarray:
        """(n, identities) squared Mahalanobis distances."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.within)).T
        return cdist(looks @ whitening, self.means @ whitening, "sqeuclidean")

    def match(self, looks: np.ndarray, entries: Sequence[int]) -> list["Match"]:
        """Pair individuals, by their (n, bytes) mean looks, with these entries. Each is used once at most."""
        distances = self.distances(looks)
        to_most_similar = np.sort(self.distances(self.means), 1)[:, 1]
        is_recognised = distances < _RECOGNISED**2 * to_most_similar
        pairs = zip(*linear_sum_assignment(distances[:, list(entries)]))
        return [Match(int(i), entries[k], bool(is_recognised[i, entries[k]])) for i, k in pairs]


@dataclass(frozen=True)
class Match:
    individual: int
    entry: int
    """A position in the gallery."""
    is_recognised: bool


@dataclass(frozen=True, eq=False)
class Likeness(Record):
    body: Body | None
    """None for boxes, and for poses of one part."""
    gallery: Gallery | None
    """None unless the labels have identities that can be told apart."""


def learn_likeness(examples: Sequence[Example], finds_parts: bool) -> Likeness:
    labelled = [pose for example in examples for pose in poses.posed(example.instances)] if finds_parts else []
    body = body_of(np.array(_spread(labelled, _MOST_POSES))) if labelled else None
    identified = [example for example in examples if _identified(example, finds_parts)]
    everyone = {one.identity for example in identified for one in _identified(example, finds_parts)}
    if not 2 <= len(everyone) <= _MOST_IDENTITIES:
        return Likeness(body, None)
    rng = np.random.default_rng(0)
    looks, identities, groups = [], [], []
    for example in _spread(identified, _MOST_FRAMES):
        instances = _identified(example, finds_parts) * _AUGMENTATIONS
        rows = np.array([_rows(one, finds_parts) for one in instances])
        seen = sightings_of(rows, np.zeros(len(rows), int), not finds_parts)
        jitter = poses.as_complex(rng.normal(0, _JITTER, (*seen.points.shape, 2))) * seen.lengths[:, None]
        looks.append(describe(example.read(), seen._replace(points=seen.points + jitter), body))
        identities += [one.identity for one in instances]
        groups += [example.group] * len(instances)
    return Likeness(body, _validated(np.concatenate(looks).astype(float), np.array(identities), np.array(groups)))


def _spread(items: Sequence, most: int) -> Sequence:
    return items[:: (len(items) - 1) // most + 1]


def _identified(example: Example, finds_parts: bool) -> list[Instance]:
    named = [one for one in example.instances if one.identity is not None and not one.crowd and not one.difficult]
    return [one for one in named if (poses.posed([one]) if finds_parts else one.box)]


def _rows(one: Instance, finds_parts: bool) -> np.ndarray:
    if finds_parts and one.points is not None:
        return point_rows(0, one.points, np.ones(len(one.points)), np.nan)
    return box_rows(np.array([one.box]), np.ones(1))


def _gallery_of(looks: np.ndarray, identities: np.ndarray) -> Gallery:
    present, entries = np.unique(identities, return_inverse=True)
    means = np.array([looks[identities == identity].mean(0) for identity in present])
    rests = looks - means[entries]
    within = shrunk_covariance(rests.T @ rests / len(rests), len(rests) / _AUGMENTATIONS)
    return Gallery(present.tolist(), means, within)


def _validated(looks: np.ndarray, identities: np.ndarray, groups: np.ndarray) -> Gallery | None:
    """The gallery, if it knows the individuals in frames that it did not learn from."""
    _, entries, counts = np.unique(identities, return_inverse=True, return_counts=True)
    is_common = counts[entries] >= _FEWEST_LOOKS * _AUGMENTATIONS
    looks, identities, groups = looks[is_common], identities[is_common], groups[is_common]
    count = len(set(identities.tolist()))
    if count < 2:
        return None
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    right = 0
    for fold in range(_FOLDS):
        is_held_out = folds == fold
        if is_held_out.any() and not is_held_out.all():
            gallery = _gallery_of(looks[~is_held_out], identities[~is_held_out])
            guesses = np.array(gallery.identities)[gallery.distances(looks[is_held_out]).argmin(1)]
            right += np.sum(guesses == identities[is_held_out])
    skill = (right / len(looks) - 1 / count) / (1 - 1 / count)
    return _gallery_of(looks, identities) if skill >= _LEAST_SKILL else None
