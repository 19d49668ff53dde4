import dataclasses

import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.storable import Packed
from chainsdask.pictorial.tracker import LAYOUT, Settings, Tracker, TrackerState
from chainsdask.training import synthetic


@pytest.fixture
def scenes(rng):
    return synthetic.crossing(rng)[:6]


@pytest.fixture
def tracker(scenes):
    return Tracker.start(scenes[0].image, scenes[0].boxes, np.arange(4), Settings())


def last_rows(tracker, scenes):
    for scene in scenes:
        tracker.step(scene.image)
    return tracker.rows(scenes[-1].image.shape, np.zeros(4))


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
