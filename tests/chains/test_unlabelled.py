"""A part that a label file has no column for is not taught as hidden."""

import dataclasses

import numpy as np
import pytest

from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.keypoints.extraction import AugmentedSubjects
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.references.anchors import Anchor
from chainsdask.core.labels import Instance
from chainsdask.core.method import Example, InlineRunner, Scan, TrainingSet
from chainsdask.core.records import points_of
from chainsdask.core.storable import Packed
from chainsdask.features.extractor import StoredExtractor
from chainsdask.pipeline.methods import fit, load_detector
from chainsdask.training import synthetic
from chainsdask.training.subjects import subjects_of
from tests.support import SMALL_PARTS

HEAD, HAND = 0, 1


def training_set_of(unlabelled):
    """Two frames in three give no place for the hand, though it shows in all."""
    rng = np.random.default_rng(0)
    examples = []
    for number in range(48):
        scene = synthetic.people(rng, decoys=0)
        instance = Instance(points=scene.poses[0])
        if number % 3:
            instance = Instance(points=np.array([scene.poses[0, HEAD], [np.nan, np.nan]]), unlabelled=unlabelled)
        examples.append(Example(scene.image.copy, scene.image.shape[:2], [instance], number))
    return TrainingSet(examples, ["head", "hand"], [], "star", settings=SMALL_PARTS | {"scale": 24, "rows": 10_000})


@pytest.fixture(scope="module")
def detectors():
    """Of the same labels: with the hand unlabelled, and with it hidden."""
    models = [fit(training_set_of(unlabelled), None, InlineRunner()).trained.model for unlabelled in ((HAND,), ())]
    return [load_detector("star", "parts", model) for model in models]


@pytest.fixture
def scenes():
    rng = np.random.default_rng(1)
    return [synthetic.people(rng, decoys=0) for _ in range(10)]


def test_an_unlabelled_part_is_found_and_trusted(detectors, scenes):
    unlabelled, hidden = ([one.detect(scene.image, None, Scan()) for scene in scenes] for one in detectors)
    np.testing.assert_allclose(list(map(points_of, unlabelled)), [scene.poses[0] for scene in scenes], atol=5)
    assert np.median([rows["score"][HAND] for rows in unlabelled]) > 0.75
    assert np.median([rows["score"][HAND] for rows in hidden]) < 0.6


def test_the_encoder_is_not_taught_against_an_unlabelled_part(detectors, scenes):
    unlabelled, hidden = (
        np.median([one.examine(scene.image, None).evidence.logits[:, HAND].max() for scene in scenes])
        for one in detectors
    )
    assert unlabelled > hidden + 2


def test_an_unlabelled_part_is_not_banked_as_background(detectors, scenes):
    def voting_share(detector, scene):
        features, evidence, _ = detector.examine(scene.image, None)
        on_hand = np.linalg.norm(evidence.positions - features.from_image(scene.poses[0, HAND]), axis=1) < 0.4
        return detector.model.bank.voters[evidence.neighbours.rows[on_hand], HAND].mean()

    unlabelled, hidden = (np.mean([voting_share(one, scene) for scene in scenes]) for one in detectors)
    assert unlabelled > 0.9 > 0.7 > hidden


def test_a_mirror_swaps_which_side_is_unlabelled():
    subject = subjects_of(training_set_of((HAND,)).examples, 2)[1]
    config = KeypointFeatureConfig(scale=24.0, radius=None, rotation=0.0, mirror=(1, 0), limbs=())
    featurizer = KeypointFeaturizer(config, (StoredExtractor("sift", Packed({})),))
    views = list(AugmentedSubjects([subject], featurizer, 2, relight=False).labelled_features(None))
    assert [view.labelled.tolist() for view in views] == [[True, False], [False, True]]
    assert [np.isfinite(view.offsets[0]).all(1).tolist() for view in views] == [[True, False], [False, True]]


def test_a_part_with_a_place_is_labelled_whatever_other_instances_lack():
    subject = subjects_of(training_set_of((HAND,)).examples, 2)[0]
    assert dataclasses.replace(subject, unlabelled=(HAND,)).labelled.all()


@pytest.mark.parametrize(("unlabelled", "frames"), [((HAND,), 16), ((), 48)])
def test_an_unlabelled_anchor_is_not_background_to_its_detector(unlabelled, frames):
    training_set = training_set_of(unlabelled)
    points = np.array([example.instances[0].points for example in training_set.examples])
    examples = Anchor.at(HAND, points).detector_training_set(training_set, points, {}).examples
    assert (len(examples), sum(len(example.instances) for example in examples)) == (frames, 16)
