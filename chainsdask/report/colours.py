"""The colours of individuals and of parts, which are the same in every picture and page."""

import colorsys

Colour = tuple[int, int, int]
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
# Okabe and Ito's colours, which people who confuse red and green can tell apart.
_FIRST_INDIVIDUALS = (
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (204, 121, 167),
    (240, 228, 66),
    (213, 94, 0),
    (0, 114, 178),
)


def colour_of(number: int) -> Colour:
    """Bright RGB colours, each far in hue from those just before it."""
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(number * 0.382 % 1, 0.8, 1))
    return red, green, blue


def individual_colour(instance: int) -> Colour:
    return _FIRST_INDIVIDUALS[instance] if 0 <= instance < len(_FIRST_INDIVIDUALS) else colour_of(instance)


def as_hex(colour: Colour) -> str:
    """As CSS and matplotlib write it: #rrggbb."""
    return "#" + bytes(colour).hex()
