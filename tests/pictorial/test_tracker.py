import dataclasses

import numpy as np
import pytest

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.records import boxes_of
from chainsdask.core.storable import Packed
from chainsdask.pictorial.tracker import LAYOUT, Settings, Tracker, TrackerState
from chainsdask.training import signs, synthetic


@pytest.fixture
def scenes(rng):
    return synthetic.crossing(rng)[:6]


@pytest.fixture
def tracker(scenes):
    return Tracker.start(scenes[0].image, scenes[0].boxes, np.arange(4), Settings())


def last_rows(tracker, scenes, count=4):
    for scene in scenes:
        tracker.step(scene.image)
    return tracker.rows(scenes[-1].image.shape, np.zeros(count))


def test_a_tracker_resumes_exactly_from_a_packed_state_and_shares_nothing_with_it(tracker, scenes):
    last_rows(tracker, scenes[1:3])
    resumed = Tracker(Packed.of(tracker.state).unpack(TrackerState), Settings())
    rows = last_rows(tracker, scenes[3:])
    assert last_rows(resumed, scenes[3:]).tobytes() == rows.tobytes()
    np.testing.assert_allclose(np.column_stack([rows["x"], rows["y"]]), scenes[-1].boxes[:, :2], atol=3)


def test_a_state_for_another_window_is_refused(tracker):
    state = dataclasses.replace(tracker.state, layout=dataclasses.replace(LAYOUT, window_pixels=64))
    with pytest.raises(UsageError, match="window_pixels = 64"):
        Tracker(state, Settings())


@pytest.mark.parametrize(("seed", "walkers"), [(2, 1), (8, 1), (5, 3)])
def test_a_box_behind_a_sign_scores_low_and_finds_its_object_again(seed, walkers):
    first, *later = signs.street(np.random.default_rng(seed), walkers)
    tracker = Tracker.start(first.image, first.boxes, np.arange(walkers), Settings())
    rows = np.array([last_rows(tracker, [street], walkers) for street in later])
    shown = np.array([street.shown for street in later])
    overlaps = np.array([np.diag(boxes.overlaps(boxes_of(own), street.boxes)) for own, street in zip(rows, later)])
    assert rows["score"][shown == 0].max() < Settings.threshold
    assert np.mean(overlaps[shown > 0.8] > 0.5) > 0.95
