"""Several individuals in a frame, found from their whole bodies."""

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.chains.individuals.neighbours import distinct, with_own_parts
from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.core.method import Scan
from chainsdask.core.records import point_rows, points_of
from chainsdask.features.views import view_of
from chainsdask.networks.refiner.alignment import Alignment
from chainsdask.networks.unet.inference import UNet
from chainsdask.report.verdict import verdict
from chainsdask.training import arenas, synthetic

LENGTH = 50


def facing_right(rng):
    image = synthetic.backdrop(rng, 240, 200)
    places = np.array([60 + 50j, 170 + 70j, 110 + 140j]) + rng.uniform(-20, 20, (3, 2)) @ (1, 1j)
    bodies = [arenas.Body(place, rng.normal(0, 0.15), rng.normal(0, 0.6), LENGTH, 0) for place in places]
    for body in bodies:
        arenas.draw_animal(image, body)
    return synthetic.Scene(image, np.tile([0.0, 0, 9, 9], (3, 1)), np.array([body.pose for body in bodies]))


@pytest.fixture(scope="module")
def model(data, where):
    """Every label faces one way."""
    rng = np.random.default_rng(4)
    labels = arenas.save_animals([facing_right(rng) for _ in range(24)], data / "animals-train.json")
    settings = {"views": 400, "steps": 400, "rows": 8000, "crops": 2000, "tiles": 2000}
    return chainsdask.train(labels, data / "animals-model", settings=settings, **where)


def poses_in(model, image):
    return model.predict(image).dropna(subset="x")[["x", "y"]].to_numpy().reshape(-1, 5, 2)


def found_and_extra(model, scenes, length=LENGTH):
    found, extra = [], 0
    for scene in scenes:
        poses = poses_in(model, scene.image)
        errors = np.linalg.norm(scene.poses[:, None] - poses, axis=-1).max(-1)
        found += list(errors.min(1, initial=np.inf) < length / 8)
        extra += max(len(poses) - len(scene.poses), 0)
    return np.mean(found), extra / len(found)


@pytest.mark.parametrize(("count", "length"), [(1, LENGTH), (50, LENGTH), (6, 25), (3, 110)])
def test_all_are_found_once_at_any_heading_and_size(model, rng, count, length):
    side = round(length * (3 + 1.6 * count**0.5))
    scenes = [arenas.animals(rng, count, length, (side, side), apart=1.1) for _ in range(max(20 // count, 1))]
    found, extra = found_and_extra(model, scenes, length)
    assert found >= 0.85 and extra <= 0.05


def test_an_animal_whose_head_is_covered_is_found_and_its_nose_scores_low(model, rng):
    noses, tails = [], []
    for scene in (arenas.animals(rng, 1, LENGTH) for _ in range(10)):
        cv2.circle(scene.image, np.rint(scene.poses[0, 0]).astype(int).tolist(), 8, (200, 190, 120), -1)
        table = model.predict(scene.image)
        assert len(table) == 5
        assert np.linalg.norm(table[["x", "y"]].to_numpy()[4] - scene.poses[0, 4]) < 4
        noses.append(table["score"][0])
        tails.append(table["score"][4])
    assert np.median(noses) < np.median(tails)


def test_animals_side_by_side_keep_their_own_parts_though_no_labelled_ones_touch(model, rng):
    scenes = []
    for heading in rng.uniform(0, 2 * np.pi, 8):
        image = synthetic.backdrop(rng, 200, 200)
        places = 100 + 100j + np.exp(1j * heading) * LENGTH * (0.5j * np.arange(-1, 2) + rng.uniform(-0.2, 0.2, 3))
        bodies = [arenas.Body(place, heading + rng.normal(0, 0.1), 0, LENGTH, 0) for place in places]
        for body in bodies:
            arenas.draw_animal(image, body)
        scenes.append(synthetic.Scene(image, np.zeros((3, 4)), np.array([body.pose for body in bodies])))
    found, extra = found_and_extra(model, scenes)
    assert found >= 0.8 and extra <= 0.05


def test_one_whose_centre_is_past_the_border_only_makes_up_a_number(model):
    alignments = (Alignment(complex(LENGTH), complex(x, 100), False) for x in (5, -5))
    rows = point_rows(0, np.full((5, 2), 50.0), np.ones(5), 5)[:, None]
    inside, outside = (Proposal.of(1.0, alignment, rows, [], None) for alignment in alignments)
    image = np.zeros((200, 200, 3), np.uint8)
    assert model.detector.reported([inside], image, Scan()) and not model.detector.reported([outside], image, Scan())
    assert model.detector.reported([outside], image, Scan(individuals=1))


def test_a_rough_pose_that_has_shrunk_and_faces_the_wrong_way_is_mended(model, rng):
    ensemble = model.detector.refiner.ensemble
    errors = []
    for scene in (arenas.animals(rng, 1, LENGTH) for _ in range(8)):
        true = ensemble.template.fit(scene.poses[0], np.ones(5))
        *_, last = ensemble.sightings(scene.image, true._replace(factor=0.33j * true.factor), turning=True)
        errors.append(np.linalg.norm(last.points - scene.poses[0], axis=1).max())
    assert np.median(errors) < LENGTH / 8


def test_an_empty_arena_has_no_guess(model, rng):
    assert not len(poses_in(model, synthetic.backdrop(rng, 320, 240)))
    assert not len(poses_in(model, np.zeros((1, 1), np.uint8)))


def test_in_video_only_a_few_regions_are_searched_and_one_that_enters_or_leaps_is_found_at_once(
    model, rng, monkeypatch
):
    floor = synthetic.backdrop(rng, 640, 480)
    scenes = []
    for number in range(12):
        places = [100 + 3 * number + 100j, 300 + 250j if number < 8 else 520 + 90j, *[450 + 400j] * (number >= 4)]
        bodies = [arenas.Body(place, 0.3, 0.2, LENGTH, 0) for place in places]
        image = (floor + rng.normal(0, 1.5, floor.shape)).clip(0, 255).astype(np.uint8)
        for body in bodies:
            arenas.draw_animal(image, body)
        scenes.append((image, poses_in(model, image)))
    assert [len(alone) for _, alone in scenes] == [2] * 4 + [3] * 8
    pixels = []
    maps = UNet.maps
    monkeypatch.setattr(UNet, "maps", lambda *given: pixels.append(given[1].size) or maps(*given))
    follower = model.follower()
    for image, alone in scenes:
        followed = points_of(model.rows(image, None, Scan(), follower)).reshape(-1, 5, 2)
        assert len(followed) == len(alone)
        assert np.abs(followed[:, None] - alone).max((2, 3)).min(0).max() < 1
    assert sum(size > floor.size / 2 for size in pixels) == 1


def test_runners_up_are_kept_for_linking(model, rng):
    rows = model.rows(arenas.animals(rng, 2, LENGTH, apart=1.2).image, None, Scan(candidates=3)).reshape(2, 5, 3)
    assert (rows["label"] == np.arange(5)[:, None]).all() and (rows["instance"] == [[[0]], [[1]]]).all()


@pytest.mark.parametrize("degrees", [0, 180])
def test_each_individual_has_its_own_graph(model, rng, degrees):
    scene = facing_right(rng)
    image = view_of(scene.image.shape, 1, degrees=degrees).render(scene.image)
    for number, pose in enumerate(poses_in(model, image)):
        graph = model.graph(image, individual=number)
        assert np.median(np.linalg.norm(graph.parts - pose, axis=1)) < 3
        assert np.linalg.norm(graph.points[graph.chain(1)[-1]] - pose[1]) < LENGTH / 3
    with pytest.raises(UsageError, match="finds 3 in this image"):
        model.graph(image, individual=3)


def test_the_verdict_counts_the_animals(model):
    said = verdict(model.header)
    assert (said["Animals"], said["Headings"]) == (
        "It found 18 of the 18 in those frames, and 0 that are not there.",
        "Any.",
    )
    assert "within 10% of that length" in said["Accuracy"]


def test_quick_effort_finds_them_with_no_refiner(where, tmp_path, rng):
    labels = arenas.save_animals([arenas.animals(rng, 3, LENGTH, apart=1) for _ in range(16)], tmp_path / "labels.json")
    model = chainsdask.train(labels, tmp_path / "model", effort="quick", **where)
    found, extra = found_and_extra(model, [arenas.animals(rng, 3, LENGTH, apart=1.1) for _ in range(10)])
    assert not model.chosen["refine"] and found >= 0.8 and extra <= 0.1


def proposal_at(centre, paws, scores):
    """A body of 100 pixels with one paw, which has two candidates."""
    points = np.array([centre, centre, *paws], float)
    rows = point_rows(0, points, np.array([0.9, 0, *scores]), 10).reshape(2, 2)
    return Proposal.of(0.9, Alignment(100, complex(*centre), False), rows, [], None)


def test_the_surer_claim_keeps_a_paw_and_the_other_takes_its_next_best():
    sure = proposal_at((0, 0), [(30, 20), (0, 40)], [0.9, 0.1])
    unsure = proposal_at((60, 0), [(31, 21), (70, 30)], [0.6, 0.3])
    for order in (1, -1):
        first, second = with_own_parts([sure, unsure][::order], (0, 1), None)[::order]
        assert points_of(first.rows[:, 0])[1].tolist() == [30, 20]
        assert points_of(second.rows[:, 0])[1].tolist() == [70, 30]


def test_one_animal_is_reported_once_and_its_neighbour_stays():
    animal = proposal_at((0, 0), [(30, 20), (0, 40)], [0.9, 0.1])
    turned = proposal_at((5, 5), [(-30, -20), (0, 40)], [0.5, 0.1])
    neighbour = proposal_at((0, 35), [(30, 55), (0, 40)], [0.8, 0.1])
    assert [one.alignment.shift for one in distinct([turned, neighbour, animal])] == [0, 35j]
