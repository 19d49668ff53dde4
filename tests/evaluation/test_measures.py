import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from chainsdask.core.labels import Instance
from chainsdask.core.records import box_rows, boxes_of, no_guess, point_rows
from chainsdask.evaluation.frames import frame_summary, match_objects, match_parts
from chainsdask.evaluation.ranking import match_poses, ranking_summary
from chainsdask.evaluation.tracks import count_track, track_summary

COCO_PARTS = [
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
]


def reference_figures(notes, results, kind):
    truth = COCO()
    annotations = [note | {"id": i + 1} for i, note in enumerate(notes)]
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(25)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": annotations,
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:2].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_box_ap_equals_pycocotools(seed):
    rng, notes, results, frames = np.random.default_rng(seed), [], [], []
    for image in range(25):
        true = np.hstack([rng.uniform(0, 100, (4, 2)), rng.uniform(20, 80, (4, 2))])[: rng.integers(5)]
        kinds, crowds = rng.integers(2, size=len(true)), rng.random(len(true)) < 0.2
        found = np.vstack([true, true, rng.uniform(20, 80, (2, 4))])
        rows = box_rows(
            found + rng.normal(0, 3, found.shape), rng.random(len(found)), np.concatenate([kinds, kinds, [0, 1]])
        )
        frames.append(
            match_objects(
                rows, [Instance("ab"[k], tuple(b), crowd=c) for b, k, c in zip(true, kinds, crowds)], ["a", "b"]
            )
        )
        notes += [
            {"image_id": image, "category_id": k, "bbox": list(b), "area": b[2] * b[3], "iscrowd": int(c)}
            for b, k, c in zip(true, kinds, crowds)
        ]
        results += [
            {"image_id": image, "category_id": row["label"], "bbox": list(box), "score": row["score"]}
            for row, box in zip(rows, boxes_of(rows))
        ]
    ours = frame_summary("objects", ["a", "b"], frames)
    assert [ours["ap"], ours["ap50"]] == pytest.approx(reference_figures(notes, results, "bbox"))


@pytest.mark.parametrize("seed", range(4))
def test_keypoint_ap_equals_pycocotools(seed):
    rng, notes, results, frames = np.random.default_rng(seed), [], [], []
    for image in range(25):
        true = rng.uniform(0, 300, (3, 1, 2)) + rng.uniform(0, 60, (3, 17, 2))
        seen = (rng.random((3, 17, 1)) < 0.8) & (rng.random((3, 1, 1)) < 0.85)
        found = np.vstack([true, true[:1]]) + rng.normal(size=(4, 17, 2)) * rng.uniform(0, 9, (4, 1, 1))
        scores = rng.random(4)
        truths = [
            Instance("", (*pose.min(0), 60, 60), np.where(s, pose, np.nan), 3000.0, crowd=rng.random() < 0.1)
            for pose, s in zip(true, seen)
        ]
        frames.append(match_poses(found, scores, truths, COCO_PARTS))
        for one, pose, s in zip(truths, true, seen):
            keypoints = {"keypoints": np.hstack([pose, 2 * s]).ravel().tolist(), "num_keypoints": s.sum()}
            notes.append(
                {"image_id": image, "category_id": 0, "bbox": list(one.box), "area": 3000, "iscrowd": int(one.crowd)}
                | keypoints
            )
        results += [
            {"image_id": image, "category_id": 0, "keypoints": np.c_[pose, np.ones(17)].ravel().tolist(), "score": s}
            for pose, s in zip(found, scores)
        ]
    ours = ranking_summary(frames)
    assert [ours["ap"], ours["ap50"]] == pytest.approx(reference_figures(notes, results, "keypoints"))


def test_a_difficult_object_is_neither_a_hit_nor_a_miss():
    places = np.array([[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10], [60, 0, 10, 10], [80, 0, 10, 10.0]])
    truths = [Instance("a", tuple(box), difficult=i in (0, 4)) for i, box in enumerate(places) if i != 2]
    figures = frame_summary(
        "objects", ["a"], [match_objects(box_rows(places[:4], np.array([0.9, 0.8, 0.7, 0.6])), truths, ["a"])]
    )
    assert (figures["objects"], figures["recall_at_eer"]) == (2, 0.5)
    assert figures["ap50"] == pytest.approx((51 + 50 * 2 / 3) / 101)


def test_point_errors_count_misses_and_ignore_extra_guesses():
    truth = [Instance(points=np.array([[10.0, 10], [np.nan, np.nan]]))]
    rows = np.concatenate(
        [
            point_rows(0, np.full((2, 2), 10.0), np.full(2, 0.1), 6),
            point_rows(1, np.array([[13.0, 14], [0, 0]]), np.ones(2), 6),
        ]
    )
    figures = frame_summary(
        "parts", ["a", "b"], [match_parts(found, truth, ["a", "b"], (30, 40)) for found in (rows, no_guess(2))]
    )
    assert (figures["points"], figures["missing"], figures["mean_px"], figures["pck"]) == (2, 1, 5, 0.5)
    assert figures["parts"]["b"] == {"points": 0}


def test_a_swap_is_two_identity_switches():
    places = np.array([[0, 0, 10, 10], [50, 0, 10, 10.0]])
    truths = [Instance("", tuple(box), identity=i) for i, box in enumerate(places)]
    frames = [(box_rows(found, np.ones(2)), truths) for found in (places, places, places[::-1], places[::-1])]
    figures = track_summary({"one": count_track(frames, {0, 1}, 0.4)})
    assert (figures["identity_switches"], figures["overlap_50"], figures["mota"]) == (2, 0.5, 0.75)
    assert (figures["idf1"], figures["missed"], figures["extra"]) == (0.5, 0, 0)
