"""The settings that a user gives with --set, checked against the dataclass that lists them."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from chainsdask.core.errors import UsageError

Change = Mapping[str, Any]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Degrees = Annotated[float, msgspec.Meta(ge=0, le=180)]
Pixels = Annotated[float, msgspec.Meta(ge=4, le=1e6)]
Ratio = Annotated[float, msgspec.Meta(ge=1.02, le=2)]

_TRUTH_WORDS = {"yes": True, "no": False}


def given_settings(kind: Any, given: Change) -> dict[str, Any]:
    """A user's settings, which may be text, checked against the dataclass that lists them."""
    names = [entry.name for entry in dataclasses.fields(kind)]
    if unknown := sorted(set(given) - set(names)):
        raise UsageError(f"no setting is called {', '.join(unknown)}; this method has {', '.join(names)}")
    plain = {name: _TRUTH_WORDS.get(value, value) if isinstance(value, str) else value for name, value in given.items()}
    try:
        checked = msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"wrong setting: {error}") from None
    return {name: getattr(checked, name) for name in names if getattr(checked, name) is not None}


def fields_among(kind: Any, settings: Change) -> dict[str, Any]:
    """Those of the settings that the dataclass has."""
    return {entry.name: settings[entry.name] for entry in dataclasses.fields(kind) if entry.name in settings}
