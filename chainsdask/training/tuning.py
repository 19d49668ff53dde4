"""Choosing settings on held-out frames, where a change has to earn its place."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from chainsdask.core.method import TaskRunner
from chainsdask.core.settings import Change
from chainsdask.core.storable import Record

# A gain in a frame's loss far below this is not worth a change, however steady it is.
_LEAST_STANDARD_ERROR = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Trial(Record):
    """How one variant did."""

    losses: np.ndarray
    """(held-out subjects,)"""


_Context = TypeVar("_Context")
_Variant = TypeVar("_Variant")
_Trial = TypeVar("_Trial", bound=Trial)


def advantage(losses: np.ndarray, baseline: np.ndarray) -> float:
    """By how many standard errors the (n,) `losses` are below the `baseline` on the same frames: a paired t."""
    gains = baseline - losses
    return float(gains.mean() / (gains.var() / len(gains) + _LEAST_STANDARD_ERROR**2) ** 0.5)


class Tuner(Generic[_Variant, _Trial]):
    """Compares variants of a frozen dataclass by the task `run_trial(context, variant)`, and runs each only once.

    The `fixed` fields never change.
    """

    def __init__(
        self,
        runner: TaskRunner,
        stage: str,
        run_trial: Callable[[_Context, _Variant], _Trial],
        context: _Context,
        fixed: Change,
    ) -> None:
        self._run = lambda variants: runner.map(stage, run_trial, [(context, variant) for variant in variants])
        self._fixed = fixed
        self._trials: dict[_Variant, _Trial] = {}

    def trials(self, variants: Sequence[_Variant]) -> list[_Trial]:
        untried = [variant for variant in dict.fromkeys(variants) if variant not in self._trials]
        if untried:
            self._trials.update(zip(untried, self._run(untried)))
        return [self._trials[variant] for variant in variants]

    def improve(
        self,
        current: _Variant,
        groups: Sequence[Sequence[Change]],
        margin: float,
        rank: Callable[[_Trial], np.ndarray] = lambda trial: trial.losses,
    ) -> _Variant:
        """Make a change from each group: of those that win by `margin` standard errors, the least by `rank`."""
        groups = [self._real_changes(current, group) for group in groups]
        if not any(groups):
            return current
        variants = [_changed(current, change) for group in groups for change in group]
        baseline, *_ = self.trials([current, *variants])
        chosen = current
        for group in groups:
            winners = []
            for change in group:
                trial = self._trials[_changed(current, change)]
                if advantage(trial.losses, baseline.losses) > margin:
                    winners.append((rank(trial).mean(), change))
            if winners:
                _, best = min(winners, key=lambda winner: winner[0])
                chosen = _changed(chosen, best)
        return chosen

    def _real_changes(self, current: _Variant, changes: Sequence[Change]) -> list[Change]:
        """Without their fixed fields, and without those that then change nothing."""
        free = [{name: value for name, value in change.items() if name not in self._fixed} for change in changes]
        return [change for change in free if _changed(current, change) != current]


def _changed(variant: Any, change: Change) -> Any:
    return dataclasses.replace(variant, **change)


def values_of(name: str, *values: Any) -> list[Change]:
    return [{name: value} for value in values]
