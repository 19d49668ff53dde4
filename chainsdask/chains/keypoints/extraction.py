"""Augmented views of subjects, and their features: samples for the encoder, and then the bank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from chainsdask.chains.bank_building import BankView
from chainsdask.chains.encoder import Encoder
from chainsdask.chains.encoder_training import LabelledFeatures
from chainsdask.chains.keypoints.features import KeypointFeaturizer, SubjectFeatures
from chainsdask.chains.selection import distance_to_limbs
from chainsdask.training.augmentation import relit
from chainsdask.training.subjects import Subject

# A feature within this many units of a part votes for it, and one as close to a limb is on the object. From further,
# votes still reach a part that is covered, but are less precise.
_VOTING_DISTANCE = 1.0
# A part's logit is taught to be high within this many units of it. Less spends the searches closer to the part.
_LOGIT_DISTANCE = 0.6
# About so many samples of a view are within this many units of a part, and so many are further. The near ones teach
# the embedding, and the far ones teach the logits what to pass over.
_SAMPLE_DISTANCE = 1.25
_NEAR_SAMPLES = 105
_FAR_SAMPLES = 45
# With no reference, a view shows this many units around the pose, and one more for each wider patch.
_UNITS_AROUND = 2


class Stream(IntEnum):
    """Each use of a subject has random numbers of its own."""

    ENCODER = 0
    BANK = 1
    LIMBS = 2


class Augmentation(NamedTuple):
    subject: Subject
    features: SubjectFeatures
    pose: np.ndarray
    """(parts, 2) among the features' positions."""
    labelled: np.ndarray
    """(parts,) `Subject.labelled`, with the sides swapped if the view is mirrored."""
    rng: np.random.Generator


@dataclass(frozen=True)
class AugmentedSubjects:
    """`count` augmentations of each of some subjects. It fits `learning.FeatureSource`."""

    subjects: Sequence[Subject]
    featurizer: KeypointFeaturizer
    count: int
    relight: bool

    def augmentations(self, stream: Stream) -> Iterator[Augmentation]:
        for subject in self.subjects:
            image = subject.read()
            rng = np.random.default_rng([stream.value, subject.seed])
            for number in range(self.count):
                yield self._augmentation(image, subject, number, rng)

    def _augmentation(self, image: np.ndarray, subject: Subject, number: int, rng: np.random.Generator) -> Augmentation:
        config = self.featurizer.config
        token_map = heading = None
        if subject.token_maps is not None:
            token_map, heading = subject.token_maps.for_augmentation(number)
        around = _UNITS_AROUND + config.context
        view, pose = config.augmentation(
            image.shape, subject, number, rng, config.sampling.unit, config.margin, around, heading
        )
        picture = view.render(image)
        if self.relight:
            picture = relit(picture, rng)
        features = self.featurizer.of_view(image, view, picture, subject.reference, token_map)
        labelled = config.in_part_order(subject.labelled, number)
        return Augmentation(subject, features, features.from_view(pose), labelled, rng)

    def labelled_features(self, miner: Encoder | None) -> Iterator[LabelledFeatures]:
        """A sample of each view's features, most of them near a part. Their owners are their subjects' seeds."""
        for subject, features, pose, labelled, rng in self.augmentations(Stream.ENCODER):
            is_near = distance_to_limbs(features.positions, pose, ()) < _SAMPLE_DISTANCE
            near_rate = _NEAR_SAMPLES / max(is_near.sum(), 1)
            far_rate = _FAR_SAMPLES / max((~is_near).sum(), 1)
            sampled = rng.random(len(is_near)) < np.where(is_near, near_rate, far_rate)
            positions = features.positions[sampled]
            offsets = pose - positions[:, None]
            near_part = np.linalg.norm(offsets, axis=-1) < _LOGIT_DISTANCE
            on_body = distance_to_limbs(positions, pose, self.featurizer.config.limbs) < _VOTING_DISTANCE
            descriptors = features.describe(features.points[sampled])
            yield LabelledFeatures(descriptors, offsets, np.column_stack([near_part, on_body]), labelled, subject.seed)

    def bank_views(self, encoder: Encoder) -> Iterator[BankView]:
        """The features of each view that detection would search for, on the object or not."""
        config = self.featurizer.config
        reach = _VOTING_DISTANCE if config.selection == "near" else np.inf
        for subject, features, pose, labelled, _ in self.augmentations(Stream.BANK):
            positions, vectors, logits = features.queries(encoder)
            on_object = distance_to_limbs(positions, pose, config.limbs) < reach
            voters = np.linalg.norm(pose - positions[:, None], axis=-1) < reach
            kept = np.ones(len(positions), bool)
            if encoder.network is not None:
                # What looks like an unlabelled part may be one, so it must not stand in the bank as background.
                kept = on_object | (logits[:, np.flatnonzero(~labelled)] < 0).all(1)
            yield BankView(
                vectors=vectors[kept],
                positions=positions[kept],
                on_object=on_object[kept],
                voters=voters[kept],
                targets=pose,
                log_extents=np.empty((len(pose), 0), np.float32),
                group=subject.group,
                example=subject.example,
            )
