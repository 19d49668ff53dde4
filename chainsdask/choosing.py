"""Choosing settings on held-out frames, which are few: a change has to earn its place."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from chainsdask.method import Bundle, Workshop

_Choice = TypeVar("_Choice")
Change = Mapping[str, Any]


def advantage(losses: np.ndarray, baseline: np.ndarray) -> float:
    """By how many standard errors the per-frame `losses` are below the `baseline` on the same frames."""
    gains = baseline - losses
    return float(gains.mean() / (gains.std() / len(gains) ** 0.5 + 1e-9))


class Chooser:
    """Compares variants of a settings dataclass by `trial(*context, variant)["losses"]`, and remembers each result."""

    def __init__(self, workshop: Workshop, stage: str, trial: Callable[..., Bundle], *context: Any) -> None:
        self._workshop, self._stage, self._trial, self._context = workshop, stage, trial, context
        self._losses: dict[Any, np.ndarray] = {}

    def improve(self, current: _Choice, groups: Sequence[Sequence[Change]], fixed: Change, margin: float) -> _Choice:
        """Make the best change of each group, if it wins by `margin` standard errors. `fixed` settings never change."""
        options = [[{key: change[key] for key in change if key not in fixed} for change in group] for group in groups]
        options = [[change for change in group if _changed(current, change) != current] for group in options]
        if not any(options):
            return current
        variants = [current, *(_changed(current, change) for group in options for change in group)]
        untried = [variant for variant in dict.fromkeys(variants) if variant not in self._losses]
        results = self._workshop.map(self._stage, self._trial, [(*self._context, variant) for variant in untried])
        self._losses |= {variant: result["losses"] for variant, result in zip(untried, results)}
        chosen, baseline = current, self._losses[current]
        for group in options:
            tried = [(self._losses[_changed(current, change)], change) for change in group]
            winners = [(losses.mean(), change) for losses, change in tried if advantage(losses, baseline) > margin]
            if winners:
                chosen = _changed(chosen, min(winners, key=lambda winner: winner[0])[1])
        return chosen


def _changed(choice: Any, change: Change) -> Any:
    return dataclasses.replace(choice, **change)


def values_of(name: str, *values: Any) -> list[Change]:
    return [{name: value} for value in values]
