"""What the review page is told of a run, and of one recording."""

import msgspec

from chainsdask.web.colours import Palette
from chainsdask.web.reviewing.ranking import Quality


class Listed(msgspec.Struct, frozen=True):
    name: str
    is_done: bool
    quality: Quality | None


class State(msgspec.Struct, frozen=True):
    run: str
    project: str | None
    finds: str
    names: list[str]
    palette: Palette
    recordings: list[Listed]
    """Worst first."""
    activity: str
    """Empty once the run has finished."""
    is_table_behind: bool
    notes: list[str]


class Details(msgspec.Struct, frozen=True):
    """Of one recording."""

    first: int
    last: int
    stride: int
    has_identities: bool
    individuals: list[str]
    skeleton: list[tuple[str, str]]
    corrections: list[tuple[int, str]]
    """The first frame of each, and what it does."""
    version: str
    """It changes whenever the recording's results do."""
