"""The constants that give stored filters their meaning, and the check that this code shares them."""

import dataclasses

from chainsdask.core.errors import UsageError
from chainsdask.features import hog


@dataclasses.dataclass(frozen=True)
class FilterLayout:
    """The feature map that a filter's weights lie over. Each kind of model adds constants of its own."""

    cell_pixels: int
    hog_channels: int
    colour_channels: int

    @property
    def channels(self) -> int:
        return self.hog_channels + self.colour_channels


GREY = FilterLayout(hog.CELL, hog.CHANNELS, colour_channels=0)
COLOUR = FilterLayout(hog.CELL, hog.CHANNELS, hog.COLOUR_CHANNELS)


def check_layout(stored: FilterLayout, computed: FilterLayout) -> None:
    """Refuse filters that were fitted to other features than those that this code computes."""
    for name, value in dataclasses.asdict(stored).items():
        if value != getattr(computed, name):
            raise UsageError(
                f"these filters were learned with {name} = {value}, but this version of chainsdask works with "
                f"{getattr(computed, name)}; use the version that made them, or make them again"
            )
