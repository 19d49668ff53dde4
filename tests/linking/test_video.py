import itertools

import numpy as np
import pytest

from chainsdask.core.records import box_rows, no_guess, point_rows
from chainsdask.linking import stretches
from chainsdask.linking.paths import best_paths
from chainsdask.linking.video import link_objects, link_parts


def candidates(instance, places, scores):
    """Rows for one part."""
    rows = point_rows(instance, np.array(places, float), np.array(scores), 5.0)
    rows["label"] = 0
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    numbers = np.array([0, 1, 2, 5, 6])
    table = np.stack([candidates(0, rng.normal(0, 20, (3, 2)), rng.random(3)) for _ in range(5)])

    def cost(rows):
        moves = np.hypot(np.diff(rows["x"]), np.diff(rows["y"])) / (10 * np.diff(numbers))
        return 4 * np.log1p(moves**2).sum() - np.log(rows["score"] + 1e-6).sum()

    best = min(cost(table[np.arange(5), states]) for states in itertools.product(range(3), repeat=5))
    assert cost(best_paths(numbers, table[:, None])[:, 0]) == pytest.approx(best, rel=1e-5)


def test_a_one_frame_jump_is_removed_and_an_empty_frame_stays_empty():
    frames = [candidates(0, [(t, 0), (90, 90)], [0.9, 0.05]) for t in range(7)]
    frames[3], frames[5] = candidates(0, [(90, 90), (3, 0)], [0.9, 0.05]), no_guess(1)
    np.testing.assert_equal(
        np.concatenate(list(link_parts(enumerate(frames), 1, several=False)))["x"], [0, 1, 2, 3, 4, np.nan, 6]
    )


def test_identities_outlast_reordering_and_gaps():
    places = [[(0, 0), (200, 0)], [(202, 0), (2, 0)], [(204, 0)], [(6, 0), (206, 0), (100, 300)]]
    poses = [np.concatenate([candidates(i, [place], [0.9]) for i, place in enumerate(frame)]) for frame in places]
    found = [box_rows(np.array([(*place, 20, 20) for place in frame], float), np.ones(len(frame))) for frame in places]
    for linked in (link_parts(enumerate(poses), 1, several=True), link_objects(found, 0.5)):
        assert [dict(rows[["instance", "x"]].tolist()) for rows in linked] == [
            {0: 0, 1: 200},
            {0: 2, 1: 202},
            {1: 204},
            {0: 6, 1: 206, 2: 100},
        ]


@pytest.mark.parametrize("count", [0, 40, 95, 120, 130])
def test_stretches_give_the_whole_video_s_paths(count, rng, monkeypatch):
    frames = [
        np.concatenate([candidates(i, rng.normal(300 * i, 8, (3, 2)), rng.random(3)) for i in rng.permutation(2)])
        for _ in range(count)
    ]
    whole = [rows.tobytes() for rows in link_parts(enumerate(frames), 1, several=False)]
    monkeypatch.setattr(stretches, "_STRETCH", 40)
    monkeypatch.setattr(stretches, "_MARGIN", 20)
    assert len(whole) == count
    assert [rows.tobytes() for rows in link_parts(enumerate(frames), 1, several=False)] == whole


def test_a_lone_subject_keeps_its_identity_through_a_leap_and_a_long_absence():
    frames = [candidates(0, [(0, 0)], [0.9]), *[no_guess(1)] * 50, candidates(0, [(900, 0)], [0.9])]
    assert set(np.concatenate(list(link_parts(enumerate(frames), 1, several=False)))["instance"]) == {0}


def test_a_lone_subject_keeps_its_identity_when_a_second_appears():
    alone = [candidates(0, [(x, 0)], [0.9]) for x in (0, 500)]
    together = np.concatenate([candidates(0, [(0, 0)], [0.9]), candidates(1, [(502, 0)], [0.9])])
    *_, last = link_parts(enumerate([*alone, together]), 1, several=False)
    assert last[["instance", "x"]].tolist() == [(0, 502), (1, 0)]
