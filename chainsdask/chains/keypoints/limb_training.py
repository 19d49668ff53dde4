"""Training the limb classifier: on true limbs, and ones with an end where the encoder or another pose would put it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.keypoints.extraction import Augmentation, AugmentedSubjects, Stream
from chainsdask.chains.keypoints.limbs import LimbClassifier, LimbDescriptor, whole_limbs
from chainsdask.core.storable import Record, in_memory, stacked
from chainsdask.networks.descriptor_samples import (
    Samples,
    as_bytes,
    for_plain_descriptors,
    minibatches,
    rows_for_moments,
    training_rows,
)

# Wider layers tell limbs apart better, and cost time on every pair of candidates.
_HIDDEN_WIDTHS = (128, 64)
_LIMBS_PER_VIEW = 72
# In units: how far a true end is jittered, as a good candidate's would be; and how far off one is half right.
_JITTER = 0.12
_HALF_RIGHT = 0.45
# Which ends of a sample are moved, and how often. More true limbs leave fewer kinds of mistake seen.
_START_MOVED = np.array([False, True, False, True])
_END_MOVED = np.array([False, False, True, True])
_MOVE_PROBABILITIES = (0.25, 0.18, 0.38, 0.19)
# The shares of moved ends that go to a look-alike feature, and to another part. The rest follow another pose.
_TO_A_FEATURE = 0.45
_TO_A_PART = 0.12
_DESCRIPTOR = LimbDescriptor()


@dataclasses.dataclass(frozen=True, eq=False)
class LimbSamples(Samples):
    parts: np.ndarray
    """(n,) whose limb each is meant to be."""
    truths: np.ndarray
    """(n,) how right it is: 1 / (1 + (e / half right)^6), where e is the error of its worse end."""


@dataclasses.dataclass(frozen=True, eq=False)
class ExtractedLimbs(Record):
    samples: LimbSamples | None
    """None if the subjects have no whole limb."""


def extract_limbs(source: AugmentedSubjects, encoder: Encoder, bank: FeatureBank, parents: list[int]) -> ExtractedLimbs:
    """The poses in the `bank` show where else an end could plausibly lie."""
    encoder = in_memory(encoder)
    known_poses = bank.targets
    views = [
        _samples_of(augmentation, encoder, known_poses, parents)
        for augmentation in source.augmentations(Stream.LIMBS)
        if len(whole_limbs(augmentation.pose, parents)) and len(augmentation.features.points)
    ]
    if not views:
        return ExtractedLimbs(None)
    samples = LimbSamples(
        descriptors=stacked(views, "descriptors"),
        owners=stacked(views, "owners"),
        parts=stacked(views, "parts"),
        truths=stacked(views, "truths"),
    )
    return ExtractedLimbs(samples)


def _samples_of(
    augmentation: Augmentation, encoder: Encoder, known_poses: np.ndarray, parents: list[int]
) -> LimbSamples:
    subject, features, pose, _, rng = augmentation
    parts = rng.choice(whole_limbs(pose, parents), _LIMBS_PER_VIEW)
    parent_parts = np.take(parents, parts)
    starts, ends = pose[parent_parts], pose[parts]
    logits = features.encode(features.points, encoder).logits

    others = rng.integers(len(known_poses), size=len(parts))
    other_spans = np.nan_to_num(known_poses[others, parts] - known_poses[others, parent_parts])
    moves = rng.choice(len(_MOVE_PROBABILITIES), len(parts), p=_MOVE_PROBABILITIES)
    wrong_starts = _wrong_places(augmentation, logits, parent_parts, ends - other_spans)
    wrong_ends = _wrong_places(augmentation, logits, parts, starts + other_spans)
    tried_starts = np.where(_START_MOVED[moves, None], wrong_starts, starts) + rng.normal(0, _JITTER, starts.shape)
    tried_ends = np.where(_END_MOVED[moves, None], wrong_ends, ends) + rng.normal(0, _JITTER, ends.shape)

    errors = np.maximum(np.linalg.norm(tried_starts - starts, axis=1), np.linalg.norm(tried_ends - ends, axis=1))
    return LimbSamples(
        descriptors=as_bytes(_DESCRIPTOR.describe(features, tried_starts, tried_ends)),
        owners=np.full(len(parts), subject.seed),
        parts=parts,
        truths=1 / (1 + (errors / _HALF_RIGHT) ** 6),
    )


def _wrong_places(
    augmentation: Augmentation, logits: np.ndarray, parts: np.ndarray, plausible: np.ndarray
) -> np.ndarray:
    """(n, 2) for (n,) `parts`: a far feature that passes for the part, another part, or its `plausible` place."""
    _, features, pose, _, rng = augmentation
    look_alikes = np.empty_like(plausible)
    for part in np.unique(parts):
        is_far = np.linalg.norm(features.positions - pose[part], axis=1) > 1.3 * _HALF_RIGHT
        likeness = np.exp((logits[:, part] - logits[:, part].max()) / 2, dtype=float)
        weights = np.where(is_far, likeness, 0) + 1e-30
        look_alikes[parts == part] = rng.choice(features.positions, (parts == part).sum(), p=weights / weights.sum())
    draws = rng.random((len(parts), 1))
    jittered = plausible + rng.normal(0, _JITTER, plausible.shape)
    other_parts = rng.choice(pose[np.isfinite(pose).all(1)], len(parts))
    return np.select([draws < _TO_A_FEATURE, draws > 1 - _TO_A_PART], [look_alikes, other_parts], jittered)


def fit_limbs(
    samples: Sequence[LimbSamples], parents: list[int], steps: int, left_out: Sequence[int]
) -> LimbClassifier:
    """By binary cross-entropy at each sample's own output, on those whose owners are not `left_out`."""
    from chainsdask.networks.perceptron_training import fitted, own_output_loss, random_layers

    descriptors = training_rows([some.descriptors for some in samples], samples, left_out)
    parts = training_rows([some.parts for some in samples], samples, left_out)
    truths = training_rows([some.truths for some in samples], samples, left_out)
    mean = rows_for_moments(descriptors).mean(0)
    rng = np.random.default_rng(0)
    start = random_layers((descriptors.shape[1], *_HIDDEN_WIDTHS, len(parents)), rng)
    batches = ((inputs, parts[rows], truths[rows]) for rows, inputs in minibatches(descriptors, mean, rng))
    network = for_plain_descriptors(fitted(start, own_output_loss, batches, steps), mean)
    return LimbClassifier(network, _DESCRIPTOR, parents)
