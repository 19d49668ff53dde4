"""Training a region proposer, where one would save time."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.chains.encoder_training import EncoderConfig, fit_encoder
from chainsdask.chains.keypoints.extraction import AugmentedSubjects
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.learning import extract_samples
from chainsdask.core.sequences import evenly
from chainsdask.core.storable import Record
from chainsdask.training.subjects import Subject

# It need only find the body, so it is trained briefly, within one task.
_VIEWS = 500
_FEWEST_VIEWS_PER_SUBJECT = 4
_ENCODER = EncoderConfig(steps=600, width=128)
# The body's length in the proposer's units. Fewer make its pass cheaper, and its windows less exact.
_BODY_LENGTH = 1.6
# Room around the pose, in the part model's units, for the patches of the features that vote.
_ROOM = 1.75
# The first pass pays for itself only if it is this much coarser than the second, and leaves this share of the frame.
_LEAST_COARSENING = 2.0
_MOST_AREA = 0.4


@dataclasses.dataclass(frozen=True, eq=False)
class ProposerFit(Record):
    proposer: RegionProposer | None
    """None if it would save little, as when it misplaces a held-out subject."""


def fit_proposer(
    fitted: Sequence[Subject], held: Sequence[Subject], featurizer: KeypointFeaturizer, shape: tuple[int, int]
) -> ProposerFit:
    """For the part model that has this `featurizer`, and frames of this `shape`."""
    config = featurizer.config
    poses = [subject.points[subject.visible] for subject in (*fitted, *held) if subject.visible.any()]
    extent = max(float(np.linalg.norm(np.ptp(pose, axis=0))) for pose in poses)
    room = (_ROOM + config.context) * config.scale
    most_area = _MOST_AREA * shape[0] * shape[1]
    if (extent + 2 * room) ** 2 > most_area:
        return ProposerFit(None)

    scale = max(extent / _BODY_LENGTH, _LEAST_COARSENING * config.scale)
    # It learns every heading, so that the chains know where to try other headings than the labelled ones.
    coarse_config = dataclasses.replace(config, scale=scale, context=0, rotation=180.0)
    coarse = KeypointFeaturizer(coarse_config, featurizer.extractors)
    subjects = evenly(fitted, _VIEWS // _FEWEST_VIEWS_PER_SUBJECT)
    samples = extract_samples(AugmentedSubjects(subjects, coarse, _VIEWS // len(subjects), relight=True), None)
    proposer = RegionProposer(coarse, fit_encoder([samples], _ENCODER), _BODY_LENGTH, radius=0.0)

    reach = extent / 2
    for subject in held:
        if subject.visible.any():
            window = proposer.window(subject.read())
            if window is None:
                return ProposerFit(None)
            reach = max(reach, float(np.nanmax(np.abs(subject.points - window.centre))))
    radius = reach + room
    if (2 * radius) ** 2 > most_area:
        return ProposerFit(None)
    return ProposerFit(dataclasses.replace(proposer, radius=radius))
