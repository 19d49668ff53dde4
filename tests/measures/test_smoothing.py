import numpy as np
import pytest
from scipy.signal import savgol_filter

from chainsdask.measures.smoothing import Smoothing, smoothed

TIMES = np.arange(120) / 30


def line(times):
    return np.column_stack([90 * times, 50 - 30 * times])


def cleaned(points, scores=None, times=TIMES, **settings):
    return smoothed(times, points, np.ones(points.shape[:-1]) if scores is None else scores, Smoothing(**settings))


def test_even_frames_get_the_savitzky_golay_filter():
    points = line(TIMES)[:, None] + np.random.default_rng(0).normal(0, 0.5, (120, 3, 2))
    np.testing.assert_allclose(cleaned(points).points[3:-3], savgol_filter(points, 7, 2, axis=0)[3:-3], atol=1e-9)


def test_a_steady_acceleration_is_kept_exactly_at_uneven_times():
    times = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.05, 120))
    points = np.column_stack([20 * times**2, 30 * times])
    np.testing.assert_allclose(cleaned(points, times=times).points, points, atol=1e-8)


def test_short_gaps_are_bridged_and_long_ones_and_ends_are_not():
    points, scores = line(TIMES), np.ones(120)
    for gap in (slice(0, 2), slice(20, 35), slice(60, 76)):
        points[gap] = 900
        scores[gap] = 0.2
    result = cleaned(points, scores)
    is_known = np.isfinite(result.points[:, 0])
    assert np.flatnonzero(~is_known).tolist() == [0, 1, *range(60, 76)]
    assert np.flatnonzero(result.is_bridged).tolist() == list(range(20, 35))
    np.testing.assert_allclose(result.points[is_known], line(TIMES)[is_known], atol=1e-9)


def test_sure_spikes_go_even_beside_a_gap():
    points = line(TIMES)
    points[[10, 40, 41, 70]] += 80
    points[71:76] = np.nan
    np.testing.assert_allclose(cleaned(points).points, line(TIMES), atol=1e-9)
    np.testing.assert_array_equal(cleaned(points, window=0, max_gap=0).points, points)


def test_a_sharp_turn_and_a_time_lapse_are_not_taken_for_spikes():
    there_and_back = np.column_stack([20.0 * np.abs(np.arange(120) - 60), np.zeros(120)])
    assert not cleaned(there_and_back).is_bridged.any()
    darting = np.zeros((120, 2))
    darting[50] = 200
    np.testing.assert_array_equal(cleaned(darting, times=np.arange(120) / 3).points, darting)


@pytest.mark.parametrize("seed", range(5))
def test_a_frame_depends_only_on_those_within_reach(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.02, 0.05, 600))
    points = random.standard_t(2, (600, 4, 2)).cumsum(0) + random.standard_t(1, (600, 4, 2))
    scores = random.random((600, 4)) ** np.array([0.1, 1, 3, 8])
    start, stop = np.searchsorted(times, [times[250] - Smoothing().reach, times[350] + Smoothing().reach])
    part = slice(start - 1, stop + 1)
    alone = cleaned(points[part], scores[part], times[part]).points[250 - part.start : 350 - part.start]
    np.testing.assert_array_equal(alone, cleaned(points, scores, times).points[250:350])


@pytest.mark.parametrize("frames", [0, 1, 2])
def test_the_shortest_paths_come_back_as_they_are(frames):
    np.testing.assert_array_equal(cleaned(line(TIMES[:frames]), times=TIMES[:frames]).points, line(TIMES[:frames]))
