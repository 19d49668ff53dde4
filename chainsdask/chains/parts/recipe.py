"""How a chains model of parts looks at images."""

from dataclasses import dataclass

from chainsdask.chains.selection import Selection
from chainsdask.subjects import Framing


@dataclass(frozen=True)
class Recipe(Framing):
    context: int = 0
    """How many wider SIFT patches are added to the first."""
    selection: Selection = "near"
    paper: bool = False
    """Grey SIFT at the paper's spacing, with no learned embedding and no gate."""
