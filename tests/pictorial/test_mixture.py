import dataclasses

import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance
from chainsdask.core.method import Example, InlineRunner, Scan, TrainingSet
from chainsdask.core.storable import Packed
from chainsdask.pictorial.mixture import method
from chainsdask.pictorial.mixture.examples import gather_windows
from chainsdask.pictorial.mixture.model import LAYOUT, MixtureModel
from chainsdask.pictorial.mixture.structure import Tree, fit_springs, plan_tree
from chainsdask.training import synthetic
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject

PAIR = Tree([-1, 0], np.eye(2))


def test_a_long_limb_gets_evenly_spaced_nodes():
    shape = np.array([[0, 0], [1, 0], [1, 3.3]])
    tree = plan_tree(shape[None], star=False, referenced=True)
    assert tree.parents == [-1, 0, 4, 1, 3]
    np.testing.assert_allclose(tree.nodes_of(shape)[3:], [[1, 1.1], [1, 2.2]])


def test_types_are_a_limb_s_directions_and_springs_their_spreads(rng):
    rests = np.array([[-2.0, 0], [2, 0]])
    limbs = np.repeat(rests, 2000, axis=0) + rng.normal(0, (0.1, 0.4), (4000, 2))
    springs = fit_springs(PAIR, np.stack([np.zeros_like(limbs), limbs], axis=1), 2)
    np.testing.assert_allclose(sorted(springs.rests[1].tolist()), rests, atol=0.03)
    np.testing.assert_allclose(springs.stiffness[1], [0.5 / (np.array([0.1, 0.4]) ** 2 + 0.12**2)] * 2, rtol=0.1)
    assert (np.exp(springs.type_log_probabilities[1]).max(1) > 0.99).all()


@pytest.mark.filterwarnings("error")
def test_more_types_than_poses_give_finite_springs():
    springs = fit_springs(PAIR, np.array([[[0, 0], [1.0, 0]], [[0, 0], [np.nan, np.nan]]]), 4)
    assert all(np.isfinite(values).all() for values in vars(springs).values())


@pytest.mark.parametrize(("unlabelled", "negatives"), [((), [4, 4]), ((1,), [2, 2])], ids=["hidden", "unlabelled"])
def test_an_unlabelled_part_gives_no_negatives_on_either_side_of_a_mirror(rng, unlabelled, negatives):
    scene = synthetic.people(rng, decoys=0)
    points = np.array([scene.poses[0, 0], [np.nan, np.nan]])
    subject = Subject(lambda: scene.image, points, scene.boxes[0], 0, unlabelled=unlabelled)
    crop = CropConfig(scale=1, radius=4, rotation=0, mirror=(1, 0), limbs=())
    springs = fit_springs(PAIR, scene.poses / synthetic.FACE, 1)
    windows = gather_windows([(0, subject)], crop, PAIR, springs, None, 4, 0).by_node
    assert [len(node.negatives) for node in windows] == negatives
    assert [len(node.positives) for node in windows] == [2, 2]


@pytest.fixture(scope="module")
def half_labelled():
    """A model from frames of which two in three come from a file that has no column for the hand."""
    rng = np.random.default_rng(0)
    examples = []
    for number in range(36):
        scene = synthetic.people(rng, decoys=0)
        instance = Instance(points=scene.poses[0])
        if number % 3:
            instance = Instance(points=scene.poses[0] * [[1], [np.nan]], unlabelled=(1,))
        examples.append(Example(scene.image.copy, (240, 240), [instance], number, scene.boxes))
    settings = {"views": 100, "types": 3, "radius": 4.3}
    return method.train(TrainingSet(examples, synthetic.PARTS, [], "tree", settings=settings), InlineRunner()).model


def test_a_part_that_some_files_lack_is_found_with_a_high_score(half_labelled, rng):
    detector = method.load(half_labelled)
    scenes = [synthetic.people(rng, decoys=0) for _ in range(8)]
    hands = np.array([detector.detect(scene.image, scene.boxes, Scan())[1] for scene in scenes])
    errors = np.column_stack([hands["x"], hands["y"]]) - [scene.poses[0, 1] for scene in scenes]
    assert np.median(np.linalg.norm(errors, axis=1)) < 5
    assert np.median(hands["score"]) > 0.6


def test_filters_of_another_side_are_refused(half_labelled):
    model = dataclasses.replace(half_labelled.unpack(MixtureModel), layout=dataclasses.replace(LAYOUT, filter_side=5))
    with pytest.raises(UsageError, match=r"filter_side = 5, but .* works with 7"):
        method.load(Packed.of(model))
