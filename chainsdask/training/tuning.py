"""Settings: those that a user gives, and those chosen on held-out frames, where a change has to earn its place."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from chainsdask.core.method import Bundle, TaskRunner
from chainsdask.core.settings import Change

_Choice = TypeVar("_Choice")

# A gain in a frame's loss far below this is not worth a change, however steady it is.
_LEAST_ERROR = 0.01


def advantage(losses: np.ndarray, baseline: np.ndarray) -> float:
    """By how many standard errors the per-frame `losses` are below the `baseline` on the same frames."""
    gains = baseline - losses
    return float(gains.mean() / (gains.var() / len(gains) + _LEAST_ERROR**2) ** 0.5)


class Tuner:
    """Compares variants of a settings dataclass by `trial(*context, variant)["losses"]`, and remembers each result."""

    def __init__(self, runner: TaskRunner, stage: str, trial: Callable[..., Bundle], *context: Any) -> None:
        self._runner, self._stage, self._trial, self._context = runner, stage, trial, context
        self._results: dict[Any, Bundle] = {}

    def results(self, variants: Sequence[Any]) -> list[Bundle]:
        if untried := [variant for variant in dict.fromkeys(variants) if variant not in self._results]:
            jobs = [(*self._context, variant) for variant in untried]
            self._results |= zip(untried, self._runner.map(self._stage, self._trial, jobs))
        return [self._results[variant] for variant in variants]

    def improve(
        self, current: _Choice, groups: Sequence[Sequence[Change]], fixed: Change, margin: float, rank: str = "losses"
    ) -> _Choice:
        """Make a change from each group: of those that win by `margin` standard errors, the least by `rank`.

        `fixed` settings never change.
        """
        options = [[{key: change[key] for key in change if key not in fixed} for change in group] for group in groups]
        options = [[change for change in group if _changed(current, change) != current] for group in options]
        if not any(options):
            return current
        variants = [current, *(_changed(current, change) for group in options for change in group)]
        results = dict(zip(variants, self.results(variants)))
        chosen, baseline = current, results[current]["losses"]
        for group in options:
            tried = [(results[_changed(current, change)], change) for change in group]
            winners = [
                (own[rank].mean(), change) for own, change in tried if advantage(own["losses"], baseline) > margin
            ]
            if winners:
                chosen = _changed(chosen, min(winners, key=lambda winner: winner[0])[1])
        return chosen


def _changed(choice: Any, change: Change) -> Any:
    return dataclasses.replace(choice, **change)


def values_of(name: str, *values: Any) -> list[Change]:
    return [{name: value} for value in values]
