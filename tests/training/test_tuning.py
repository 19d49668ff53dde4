from dataclasses import dataclass

import numpy as np

from chainsdask.core.method import InlineRunner
from chainsdask.training.tuning import Trial, Tuner, values_of


@dataclass(frozen=True)
class Variant:
    steady: float = 0.0
    lucky: float = 0.0


def run_trial(tried, variant):
    """`steady` gains on every frame, and `lucky` on one."""
    tried.append(variant)
    losses = np.full(20, 30.0 - variant.steady)
    losses[0] -= variant.lucky
    return Trial(losses)


def test_a_change_must_win_steadily_and_is_tried_once():
    tried = []
    tuner = Tuner(InlineRunner(), "try", run_trial, tried, fixed={})
    groups = [values_of("steady", 0.1, 0.2, -1.0), values_of("lucky", 25.0)]
    assert [tuner.improve(Variant(), groups, margin=2.0) for _ in range(2)] == [Variant(steady=0.2)] * 2
    assert len(tried) == 5


def test_a_fixed_setting_is_never_tried_or_changed():
    tried = []
    tuner = Tuner(InlineRunner(), "try", run_trial, tried, fixed={"steady": 0.0})
    assert tuner.improve(Variant(), [values_of("steady", 5.0)], margin=2.0) == Variant()
    assert not tried
