import itertools

import numpy as np
import pytest

from chainsdask.core.records import no_guess, point_rows
from chainsdask.linking import video, windows
from chainsdask.linking.encounters import Encounter
from chainsdask.linking.naming import Cast
from chainsdask.linking.paths import best_paths, usual_moves
from chainsdask.linking.sightings import SeenFrame, poses_in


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
        moves = np.hypot(np.diff(rows["x"]), np.diff(rows["y"])) / usual_moves(numbers, table[:, :1])[:, 0]
        return 4 * np.log1p(moves**2).sum() - np.log(rows["score"] + 1e-6).sum()

    best = min(cost(table[np.arange(5), states]) for states in itertools.product(range(3), repeat=5))
    assert cost(best_paths(numbers, table[:, None])[:, 0]) == pytest.approx(best, rel=1e-5)


def lone(frames, note=print):
    seen = (SeenFrame(number, 1e6, poses_in(rows, 1), np.empty((1, 0))) for number, rows in enumerate(frames))
    return list(video.VideoLinker(Cast(as_boxes=False), note).lone(seen))


def test_a_one_frame_jump_is_removed_and_an_empty_frame_stays_empty():
    frames = [candidates(0, [(t, 0), (90, 90)], [0.9, 0.05]) for t in range(7)]
    frames[3], frames[5] = candidates(0, [(90, 90), (3, 0)], [0.9, 0.05]), no_guess(1)
    np.testing.assert_equal(np.concatenate(lone(frames))["x"], [0, 1, 2, 3, 4, np.nan, 6])


def test_unrelated_frames_keep_their_own_choices(rng):
    places = rng.uniform(0, 300, (60, 2)).astype(np.float32)
    frames = [candidates(0, [place, (150, 150)], [0.9, 0.05]) for place in places]
    np.testing.assert_equal(np.concatenate(lone(frames))["x"], places[:, 0])


@pytest.mark.parametrize("count", [0, 40, 95, 120, 130])
def test_windows_give_the_whole_video_s_paths(count, rng, monkeypatch):
    frames = [candidates(0, rng.normal(0, 8, (3, 2)), rng.random(3)) for _ in range(count)]
    whole = [rows.tobytes() for rows in lone(frames)]
    monkeypatch.setattr(windows, "_MOST_FRAMES", 40)
    monkeypatch.setattr(video, "_PATH_MARGIN", 20)
    assert len(whole) == count
    assert [rows.tobytes() for rows in lone(frames)] == whole


def test_a_lone_subject_keeps_its_identity_through_a_leap_and_a_long_absence():
    frames = [candidates(0, [(0, 0)], [0.9]), *[no_guess(1)] * 50, candidates(0, [(900, 0)], [0.9])]
    encounters = []
    assert set(np.concatenate(lone(frames, encounters.append))["instance"]) == {0}
    assert encounters == [Encounter(1, 50, (0,), "gap", 1.0)]
