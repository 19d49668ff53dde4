"""The moments at which identities may have gone wrong."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

# Higher sends a person to more encounters that are right, and lower misses more swaps.
DOUBTFUL_BELOW = 0.95


class Encounter(NamedTuple):
    """Individuals that were close enough to be confused, or one that was out of sight, from frame `first` to `last`."""

    first: int
    last: int
    instances: tuple[int, ...]
    kind: Literal["encounter", "gap"]
    certainty: float
    """From 0 to 1: how sure it is that each individual after it is the one that had its identity before."""

    @property
    def is_doubtful(self) -> bool:
        return self.certainty < DOUBTFUL_BELOW


@dataclass(frozen=True)
class LinkSummary:
    """How the linking of one video went."""

    individuals: int = 1
    left_out: int = 0
    """The poses or boxes that seem real, and that no individual had room for."""
    has_guessed_names: bool = False
    """Whether a name went to an individual that was not recognised from the labels."""
