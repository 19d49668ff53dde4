"""Missed and extra individuals, switches, MOTA and IDF1, against motmetrics."""

import motmetrics
import numpy as np
import pytest
from pycocotools import mask

from chainsdask.core.labels import Instance
from chainsdask.core.records import box_rows, boxes_of, no_guess
from chainsdask.evaluation.candidates import box_candidates
from chainsdask.evaluation.frames import frame_summary, match_parts
from chainsdask.evaluation.identities import IdentityCounts, count_identities
from tests.known_runs import PARTS, pose_frames, walking_poses

THEIR_NAMES = {
    "individuals": "num_objects",
    "missed": "num_misses",
    "extra": "num_false_positives",
    "identity_switches": "num_switches",
    "idf1": "idf1",
    "mota": "mota",
}


def crowded_video(rng, frames=40, count=5):
    """For each frame: the labelled identities and their places, and the found instances and theirs.

    They jostle in a small arena, hide, swap, and come back under new numbers.
    """
    places = rng.uniform(0, 50, (count, 2)) + rng.normal(0, 4, (frames, count, 2)).cumsum(0)
    instances = np.arange(count)
    for number, true in enumerate(places):
        if rng.random() < 0.15:
            pair = rng.choice(count, 2, replace=False)
            instances[pair] = instances[pair[::-1]]
        if rng.random() < 0.1:
            instances[rng.integers(count)] = count + number
        is_labelled, is_found = rng.random((2, count)) < 0.85
        found = true + rng.normal(0, 4, true.shape)
        yield np.flatnonzero(is_labelled), true[is_labelled], instances[is_found], found[is_found]


def box_case(identities, true, instances, found):
    """The candidates, and the same costs as pycocotools gives them; motmetrics' own IoU fails on NumPy 2."""
    true_boxes, found_boxes = (np.column_stack([corners, np.full(corners.shape, 30.0)]) for corners in (true, found))
    rows = box_rows(found_boxes, np.ones(len(found)))
    rows["instance"] = instances
    truths = [Instance("a", tuple(box), identity=identity) for identity, box in zip(identities, true_boxes)]
    overlaps = np.reshape(mask.iou(true_boxes, boxes_of(rows), [0] * len(rows)), (len(true), len(found)))
    return box_candidates(rows, truths, ["a"]), np.where(overlaps >= 0.5, 1 - overlaps, np.nan)


def pose_case(identities, true, instances, found):
    """Straight animals 30 px long, so that a pose that is moved as a whole is within reach for 10 px."""
    body = np.array([[0, 0], [15, 0], [30.0, 0]])
    poses = np.full((1, instances.max(initial=0) + 1, len(PARTS), 2), np.nan)
    poses[0, instances] = found[:, None] + body
    truths = [Instance("a", points=place + body, identity=identity) for identity, place in zip(identities, true)]
    gaps = np.linalg.norm(true[:, None] - found, axis=-1) / 10
    candidates = match_parts(pose_frames(poses)[0], truths, PARTS, None, several=True).candidates
    return candidates, np.where(gaps <= 1, gaps, np.nan)


@pytest.mark.parametrize("case", [box_case, pose_case])
@pytest.mark.parametrize("seed", range(4))
def test_the_figures_of_two_videos_equal_motmetrics(case, seed):
    rng = np.random.default_rng(seed)
    counts = IdentityCounts()
    accumulators = []
    for _ in range(2):
        accumulators.append(motmetrics.MOTAccumulator(auto_id=True))
        frames = []
        for identities, true, instances, found in crowded_video(rng):
            candidates, costs = case(identities, true, instances, found)
            frames.append(candidates)
            accumulators[-1].update(identities, instances, costs)
        counts += count_identities(frames, is_linked=True)
    theirs = motmetrics.metrics.create().compute_many(
        accumulators, metrics=list(THEIR_NAMES.values()), generate_overall=True
    )
    assert counts.figures() == pytest.approx({ours: theirs[name]["OVERALL"] for ours, name in THEIR_NAMES.items()})
    assert min(counts.missed, counts.extra, counts.switches) > 5


def test_a_missed_animal_is_missed_and_has_no_error_in_pixels():
    true = walking_poses(1, 3)
    found = true + np.array([3, 4])
    found[0, 1] += 700
    truths = [Instance(points=pose) for pose in true[0]]
    matches = match_parts(pose_frames(found)[0], truths, PARTS, (1024, 1024), several=True)
    figures = frame_summary("parts", PARTS, [matches])
    assert (figures["missing"], figures["mean_px"], figures["pck_px"]["8"]) == (3, 5, pytest.approx(2 / 3))
    assert count_identities([matches.candidates], True).figures() == {"individuals": 3, "missed": 1, "extra": 1}
    assert matches.worst_text() == "1 missed"
    nothing = frame_summary("parts", PARTS, [match_parts(no_guess(3), truths, PARTS, None, several=True)])
    assert (nothing["missing"], nothing["mean_px"], nothing["pck"]) == (9, None, 0)


def test_a_wild_guess_at_a_lone_animal_is_an_error():
    true = walking_poses(1, 1)
    found = true + np.array([300, 400])
    matches = match_parts(pose_frames(found)[0], [Instance(points=true[0, 0])], PARTS, (1024, 1024))
    assert (frame_summary("parts", PARTS, [matches])["mean_px"], matches.worst_text()) == (500, "worst error 500.0 px")


def test_what_was_labelled_roughly_or_with_no_identity_costs_nothing():
    poses = walking_poses(1, 3)
    truths = [
        Instance(points=poses[0, 0], identity=7),
        Instance(points=poses[0, 1]),
        Instance(box=(20, 140, 60, 30), crowd=True),
    ]
    candidates = match_parts(pose_frames(poses)[0], truths, PARTS, None, several=True).candidates
    figures = count_identities([candidates] * 2, is_linked=True).figures()
    assert figures == {"individuals": 4, "missed": 0, "extra": 0, "identity_switches": 0, "idf1": 1, "mota": 1}
    assert "idf1" not in count_identities([candidates], is_linked=False).figures()


def test_a_box_is_only_an_object_of_its_class():
    places = np.array([[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10], [62, 2, 5, 5.0]])
    truths = [
        Instance("cat", tuple(places[0])),
        Instance("dog", tuple(places[1])),
        Instance("cat", tuple(places[2]), difficult=True),
        Instance("cat", (60, 0, 30, 30), crowd=True),
        Instance("bird", (100, 0, 10, 10)),
    ]
    candidates = box_candidates(box_rows(places, np.ones(4)), truths, ["cat", "dog"])
    assert count_identities([candidates], False).figures() == {"individuals": 2, "missed": 1, "extra": 1}
