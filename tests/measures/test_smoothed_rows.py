"""Smoothing a video's rows in batches, against smoothing its paths whole."""

import numpy as np
import pytest

from chainsdask.core import boxes
from chainsdask.core.records import DETECTION, Results, boxes_of, points_of
from chainsdask.measures.smoothed_rows import smoothed_results
from chainsdask.measures.smoothing import Smoothing, smoothed
from tests.known_runs import PARTS, box_frames, pose_frames, walking_poses

FRAMES = 300


def in_batches(frames, times, cuts):
    """Equal cuts make a batch of no frames, as a stretch that could not be read does."""
    for start, stop in zip([0, *cuts], [*cuts, len(frames)]):
        some = frames[start:stop]
        offsets = np.cumsum([0, *map(len, some)])
        rows = np.concatenate([np.empty(0, DETECTION), *some])
        yield Results(np.arange(start, stop), times[start:stop], np.ones((len(some), 2), int), offsets, rows, [])


@pytest.mark.parametrize("seed", range(4))
def test_poses_are_smoothed_alike_however_the_video_is_split(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.02, 0.05, FRAMES).cumsum()
    poses = walking_poses(FRAMES, 3)
    poses = (poses + rng.normal(0, 1, poses.shape) + 40 * (rng.random(poses.shape) < 0.01)).astype("f4")
    for start, length, individual in rng.integers([0, 1, 0], [FRAMES, 40, 3], (12, 3)):
        poses[start : start + length, individual] = np.nan
    poses[100:130] = np.nan
    scores = rng.uniform(0.4, 1, poses.shape[:3]).astype("f4")
    cuts = sorted([*rng.integers(FRAMES, size=15), 105, 105, 125])

    found = np.full(poses.shape, np.nan)
    batches = smoothed_results(in_batches(pose_frames(poses, scores), times, cuts), Smoothing(), len(PARTS))
    frames = [frame for results in batches for frame in results]
    for frame in frames:
        assert frame.rows["label"].tolist() == [0, 1, 2] * max(len(set(frame.rows["instance"])), 1)
        assert not frame.rows["score"][np.isnan(frame.rows["x"])].any()
        found[frame.number, frame.rows["instance"], frame.rows["label"]] = points_of(frame.rows)
    assert [frame.number for frame in frames] == list(range(FRAMES))
    np.testing.assert_allclose(found, smoothed(times, poses, scores, Smoothing()).points, atol=1e-3)


def test_a_box_bridges_a_short_gap_and_not_a_long_one():
    true = boxes.around(walking_poses(FRAMES, 1)[:, :, 0], np.linspace(20, 50, FRAMES)[:, None, None] * [1, 2])
    seen = true.copy()
    seen[48:53] = seen[100:250] = np.nan
    batches = in_batches(box_frames(seen), np.arange(FRAMES) / 25, [50, 170, 180])
    frames = [frame for results in smoothed_results(batches, Smoothing(), 0) for frame in results if len(frame.rows)]
    assert [frame.number for frame in frames] == [*range(100), *range(250, FRAMES)]
    np.testing.assert_allclose(
        [boxes_of(frame.rows) for frame in frames], true[[*range(100), *range(250, FRAMES)]], atol=1e-3
    )
    assert frames[50].rows["score"].tolist() == [0]
