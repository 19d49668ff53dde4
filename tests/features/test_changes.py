import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.features.changes import ChangeMap

NOWHERE = np.empty((0, 2))


def holds(regions, place):
    return ((regions[:, 0] <= place) & (place <= regions[:, 1])).all(1).any()


@given(st.integers(0, 320), st.integers(0, 190), st.floats(20, 100), st.integers(0, 2))
def test_a_faint_arrival_is_in_a_region_once(left, top, length, channel):
    before = np.full((211, 341, 3), 120, np.uint8)
    after = before.copy()
    side = round(length / 2)
    after[top : top + side, left : left + side, channel] += 20
    changes = ChangeMap(before, length)
    assert changes.is_unchanged(before) and not changes.is_unchanged(after)
    assert holds(changes.regions(after, NOWHERE, 0.4), (left + 5, top + 5))
    assert not len(changes.regions(after, NOWHERE, 0.4))


def test_noise_is_no_change_and_a_slow_one_adds_up(rng):
    def frame(level):
        image = rng.normal(100, 2, (200, 300, 3))
        image[50:80, 60:90] += level
        return image.astype(np.uint8)

    changes = ChangeMap(frame(0), 50)
    counts = [len(changes.regions(frame(level), NOWHERE, 0.4)) for level in range(10)]
    assert not any(counts[:3]) and any(counts)


def test_a_place_that_is_asked_for_is_in_a_region_even_off_the_frame():
    image = np.zeros((200, 300, 3), np.uint8)
    regions = ChangeMap(image, 50).regions(image, np.array([[150.0, 100], [-10, 210]]), 0.4)
    assert len(regions) == 2 and holds(regions, (169, 81)) and holds(regions, (0, 199))
    assert not ChangeMap(image, 50).is_unchanged(image[:100])


def test_a_change_on_a_known_body_is_explained():
    before = np.zeros((200, 300, 3), np.uint8)
    after = before.copy()
    after[50:70, 50:100] = after[150:170, 200:250] = 200
    (region,) = ChangeMap(before, 50).regions(after, NOWHERE, 0.4, [np.array([[55.0, 60], [95, 60]])], 0.2)
    assert holds(region[None], (225, 160))
