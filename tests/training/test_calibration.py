import numpy as np

from chainsdask.training.calibration import fit_curve, probabilities


def drawn_outcomes(rng, count, slopes):
    cues = rng.normal(size=(count, len(slopes)))
    truth = 1 / (1 + np.exp(-(cues @ slopes + 0.5)))
    return cues, np.zeros(count, int), rng.random(count) < truth, truth


def test_many_frames_give_the_true_chances_however_uneven_the_cues(rng):
    cues, targets, right, truth = drawn_outcomes(rng, 20_000, [2.0, 0.1, 0.5])
    assert np.abs(probabilities(cues, targets, fit_curve(cues, targets, right, 1)) - truth).mean() < 0.015


def test_a_few_frames_do_not_single_out_a_cue(rng):
    cues, targets, right, _ = drawn_outcomes(rng, 60, [0.5] * 8)
    slopes = fit_curve(cues, targets, right, 1)[0, :-1]
    assert slopes.min() > 0.6 * slopes.max() > 0.1
