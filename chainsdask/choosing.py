"""Settings: those that a user gives, and those chosen on held-out frames, where a change has to earn its place."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from chainsdask.errors import UsageError
from chainsdask.method import Bundle, Workshop

_Choice = TypeVar("_Choice")
Change = Mapping[str, Any]

# A gain in a frame's loss far below this is not worth a change, however steady it is.
_LEAST_ERROR = 0.01

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Degrees = Annotated[float, msgspec.Meta(ge=0, le=180)]
Pixels = Annotated[float, msgspec.Meta(ge=4, le=1e6)]
Ratio = Annotated[float, msgspec.Meta(ge=1.02, le=2)]


def given_settings(kind: Any, given: Change) -> dict[str, Any]:
    """A user's settings, which may be text, checked against the dataclass that lists them."""
    names = [entry.name for entry in dataclasses.fields(kind)]
    if unknown := sorted(set(given) - set(names)):
        raise UsageError(f"no setting is called {', '.join(unknown)}; this method has {', '.join(names)}")
    words = {"yes": True, "no": False}
    plain = {name: words.get(value, value) if isinstance(value, str) else value for name, value in given.items()}
    try:
        checked = msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"wrong setting: {error}") from None
    return {name: getattr(checked, name) for name in names if getattr(checked, name) is not None}


def fields_among(kind: Any, settings: Change) -> dict[str, Any]:
    """Those of the settings that the dataclass has."""
    return {entry.name: settings[entry.name] for entry in dataclasses.fields(kind) if entry.name in settings}


def advantage(losses: np.ndarray, baseline: np.ndarray) -> float:
    """By how many standard errors the per-frame `losses` are below the `baseline` on the same frames."""
    gains = baseline - losses
    return float(gains.mean() / (gains.var() / len(gains) + _LEAST_ERROR**2) ** 0.5)


class Chooser:
    """Compares variants of a settings dataclass by `trial(*context, variant)["losses"]`, and remembers each result."""

    def __init__(self, workshop: Workshop, stage: str, trial: Callable[..., Bundle], *context: Any) -> None:
        self._workshop, self._stage, self._trial, self._context = workshop, stage, trial, context
        self._results: dict[Any, Bundle] = {}

    def results(self, variants: Sequence[Any]) -> list[Bundle]:
        if untried := [variant for variant in dict.fromkeys(variants) if variant not in self._results]:
            jobs = [(*self._context, variant) for variant in untried]
            self._results |= zip(untried, self._workshop.map(self._stage, self._trial, jobs))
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
