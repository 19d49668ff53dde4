"""The colours of the pictures, for the pages to draw with."""

import msgspec

from chainsdask.report.colours import as_hex, colour_of, individual_colour

_COLOURS = 64


class Palette(msgspec.Struct, frozen=True):
    """Each list starts again after its last colour."""

    parts: list[str]
    individuals: list[str]


PALETTE = Palette(
    parts=[as_hex(colour_of(number)) for number in range(_COLOURS)],
    individuals=[as_hex(individual_colour(number)) for number in range(_COLOURS)],
)
