import numpy as np

from chainsdask.training.calibration import fit_curve, fit_part_curve, probabilities, recentred


def drawn_outcomes(rng, count, slopes):
    cues = rng.normal(size=(count, len(slopes)))
    truth = 1 / (1 + np.exp(-(cues @ slopes + 0.5)))
    return cues, np.zeros(count, int), rng.random(count) < truth, truth


def test_many_frames_give_the_true_probabilities_however_uneven_the_cues(rng):
    cues, targets, right, truth = drawn_outcomes(rng, 20_000, [2.0, 0.1, 0.5])
    assert np.abs(probabilities(cues, targets, fit_curve(cues, targets, right, 1)) - truth).mean() < 0.015


def test_a_few_frames_do_not_single_out_a_cue(rng):
    cues, targets, right, _ = drawn_outcomes(rng, 60, [0.5] * 8)
    slopes = fit_curve(cues, targets, right, 1)[0, :-1]
    assert slopes.min() > 0.6 * slopes.max() > 0.1


def test_entries_that_do_not_count_have_no_say_in_the_curve(rng):
    cues = rng.normal(size=(40, 3, 2))
    right = cues.sum(-1) > 0
    counted = rng.random((40, 3)) < 0.6
    wrong_where_uncounted = right & counted
    curve = fit_part_curve(cues, right, (-1, -1), counted)
    assert np.array_equal(curve, fit_part_curve(cues, wrong_where_uncounted, (-1, -1), counted))
    assert not np.allclose(curve, fit_part_curve(cues, wrong_where_uncounted, (-1, -1)), atol=0.1)


def test_recentring_undoes_made_up_misses(rng):
    cues, targets, right, truth = drawn_outcomes(rng, 4000, np.array([1.0, 1.0]))
    padded = np.vstack([cues, cues[:1000]])
    gloomy = fit_curve(padded, np.zeros(5000, int), np.append(right, np.zeros(1000)), 1)
    assert probabilities(cues, targets, gloomy).mean() < truth.mean() - 0.08
    curve = recentred(gloomy, cues, targets, right)
    assert abs(probabilities(cues, targets, curve).mean() - right.mean()) < 0.001
    np.testing.assert_array_equal(curve[:, :-1], gloomy[:, :-1])
