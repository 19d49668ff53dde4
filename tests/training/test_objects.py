import numpy as np
import pytest

from chainsdask.core.labels import Instance
from chainsdask.core.method import Example
from chainsdask.core.records import box_rows
from chainsdask.training.calibration import probabilities
from chainsdask.training.objects import calibrate, held_out_matches

CLASSES = ["cat", "dog"]
CAT, DOG, NOWHERE = (10, 10, 20, 20), (50, 50, 20, 20), (80, 0, 10, 10)


def matches():
    example = Example(None, (100, 100), [Instance("cat", box=CAT), Instance("dog", box=DOG)])
    rows = box_rows(np.array([CAT, NOWHERE, DOG, CAT], float), np.array([2.0, -2.0, 1.0, -1.0]), np.array([0, 0, 1, 1]))
    return held_out_matches([example] * 5, CLASSES, [rows] * 5)


def test_a_detection_is_a_hit_only_on_an_object_of_its_class():
    found = matches()
    assert found.raw_scores.tolist() == [2, -2, 1, -1] * 5
    assert found.labels.tolist() == [0, 0, 1, 1] * 5
    assert found.outcomes[0].tolist() == [1, 0, 1, 0] * 5
    assert found.object_counts.tolist() == [5, 5]


def test_the_threshold_lies_halfway_between_the_hits_and_the_false_detections():
    calibration = calibrate([matches(), matches()], CLASSES)
    last_hit, first_false = probabilities(np.array([[1.0], [-1.0]]), 1, calibration.curve)
    assert calibration.threshold == pytest.approx((last_hit + first_false) / 2)
    assert calibration.validation["objects"] == 20
    assert calibration.validation["ap50"] == 1
