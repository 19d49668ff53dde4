"""The tasks that turn subjects into features: a lesson for the encoder, then the pieces of the model's memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import piece_of
from chainsdask.chains.keypoints.features import Look, look_at_copy
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.learning import lesson_of
from chainsdask.chains.selection import distance_to_limbs
from chainsdask.core.method import Bundle
from chainsdask.training.subjects import Subject

VOTING_DISTANCE = 1.0
"""A feature within this many units of a part votes for it, and one as close to a limb is on the object."""
_GATE_DISTANCE = 0.6
_LESSON_DISTANCE = 1.25
_NEAR_A_VIEW, _FAR_A_VIEW = 105, 45


@dataclass(frozen=True)
class Copies:
    """`count` copies of each of some subjects."""

    subjects: Sequence[Subject]
    recipe: Recipe
    count: int

    def looks(self, stream: int, relight: bool) -> Iterator[tuple[Subject, Look, np.ndarray, np.random.Generator]]:
        """Each copy's subject, features and pose, and the random numbers that are that subject's own."""
        for subject in self.subjects:
            image, rng = subject.read(), np.random.default_rng([stream, subject.seed])
            for copy in range(self.count):
                yield subject, *look_at_copy(image, subject, self.recipe, copy, rng, relight), rng


def extract_lesson(copies: Copies) -> Bundle:
    """A sample of each copy's features, most of them near a part. Their `owners` are their subjects' seeds."""
    descriptors, offsets, gates, owners = [], [], [], []
    for subject, look, pose, rng in copies.looks(stream=0, relight=not copies.recipe.paper):
        near = distance_to_limbs(look.positions, pose, ()) < _LESSON_DISTANCE
        chance = np.where(near, _NEAR_A_VIEW / max(near.sum(), 1), _FAR_A_VIEW / max((~near).sum(), 1))
        which = np.flatnonzero(rng.random(len(near)) < chance)
        descriptors.append(look.describe(which))
        offsets.append(pose - look.positions[which, None])
        to_body = distance_to_limbs(look.positions[which], pose, copies.recipe.limbs)
        gates.append(
            np.column_stack([np.linalg.norm(offsets[-1], axis=-1) < _GATE_DISTANCE, to_body < VOTING_DISTANCE])
        )
        owners.append(np.full(len(which), subject.seed, np.uint32))
    return {**lesson_of(descriptors, offsets, gates), "owners": np.concatenate(owners)}


def extract_piece(copies: Copies, encoder_arrays: Bundle) -> Bundle:
    """The features of each copy that detection would search for, on the object or not."""
    encoder, recipe, views = Encoder(encoder_arrays), copies.recipe, []
    reach = VOTING_DISTANCE if recipe.selection == "near" else np.inf
    for subject, look, pose, _ in copies.looks(stream=1, relight=False):
        positions, vectors, _ = look.encode(encoder)
        views.append(
            {
                "vectors": vectors,
                "positions": positions,
                "on_object": distance_to_limbs(positions, pose, recipe.limbs) < reach,
                "voters": np.linalg.norm(pose - positions[:, None], axis=-1) < reach,
                "targets": pose,
                "run": subject.group,
                "example": subject.example,
            }
        )
    return piece_of(views)
