"""How much a refiner's training may cost."""

import dataclasses

_PIXELS_A_CROP = 128 * 128


@dataclasses.dataclass(frozen=True)
class RefinerBudget:
    crops: int
    """That each network learns from, counted as crops of 128 x 128 pixels. Larger ones count for more."""
    networks: int = 2
    """The first has not seen the held-out subjects, and the others learn from all."""
    width: int = 32
    area: int = 176 * 176
    """The most pixels in a crop. More place parts more finely, and leave fewer crops to learn from."""

    def count(self, size: tuple[int, int]) -> int:
        """How many crops of this width and height it pays for."""
        return round(self.crops * _PIXELS_A_CROP / (size[0] * size[1]))
