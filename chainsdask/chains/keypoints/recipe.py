"""How a chains model of parts looks at images."""

from dataclasses import dataclass

from chainsdask.chains.selection import Selection
from chainsdask.training.crops import CropConfig


@dataclass(frozen=True)
class Coverage:
    """What a backbone is shown. Lengths are in rulers."""

    token: float
    """The side of a token."""
    bounds: tuple[float, ...]
    """How far to look in each of 16 directions, from the reference or the scout's guess. Empty for whole frames."""
    copies: int
    """Impressions of each subject in training."""


@dataclass(frozen=True)
class Recipe(CropConfig):
    context: int = 0
    """How many wider SIFT patches are added to the first."""
    selection: Selection = "near"
    paper: bool = False
    """Grey SIFT at the paper's spacing, with no learned embedding and no gate."""
    coverage: Coverage | None = None
    """None if there is no backbone."""
