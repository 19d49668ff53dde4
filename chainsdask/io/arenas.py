"""The arena file: for each rig, its recordings, its scale, its outline and its zones.

Points are (x, y) in the pixels of the recording's frames, as in detections.csv.
"""

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import tomlkit

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import read_text

MOST_CORNERS, MOST_ZONES = 1000, 200
_MOST_BYTES = 4 << 20
# A polygon of this many corners strays from its circle by a thousandth of the radius.
_CORNERS_OF_A_CIRCLE = 72

_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Positive = Annotated[float, msgspec.Meta(ge=1e-6, le=1e9)]
Point = tuple[_Coordinate, _Coordinate]


class Circle(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    centre: Point
    radius: _Positive
    """In pixels' heights."""


class ScaleBar(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Two points in the frame, and how far apart they really are."""

    ends: tuple[Point, Point]
    cm: _Positive


Shape = list[Point] | Circle
"""A polygon's corners, in order, or a circle."""


@dataclasses.dataclass(frozen=True)
class Arena:
    sources: str | list[str]
    """Globs for a recording's file name, or for the end of its path."""
    name: str | None = None
    pixels_per_cm: float | None = None
    """Where pixels are not square, counted down the frame."""
    scale_bar: ScaleBar | None = None
    """In place of `pixels_per_cm`."""
    frame_rate: float | None = None
    """Frames a second, in place of the recording's own times."""
    pixel_aspect: float | None = None
    """A pixel's width over its height, in place of what the recording says."""
    outline: Shape | None = None
    zones: dict[str, Shape] = dataclasses.field(default_factory=dict)

    @property
    def globs(self) -> list[str]:
        return [self.sources] if isinstance(self.sources, str) else self.sources

    @property
    def title(self) -> str:
        return self.name or ", ".join(self.globs)

    @property
    def has_scale(self) -> bool:
        return self.pixels_per_cm is not None or self.scale_bar is not None

    def matches(self, path: str) -> bool:
        """Letter case is ignored, since cameras write .MP4 as often as .mp4."""
        path = path.casefold()
        for glob in self.globs:
            glob = glob.casefold().removeprefix("./")
            is_its_name = path == glob or path.endswith(os.sep + glob)  # A name may hold [ and ].
            if is_its_name or fnmatchcase(path, glob) or fnmatchcase(path, f"*{os.sep}{glob}"):
                return True
        return False

    def scale(self, pixel_aspect: float = 1.0) -> float | None:
        """How many pixels' heights make a centimetre."""
        if self.scale_bar is None:
            return self.pixels_per_cm
        across, down = np.subtract(*self.scale_bar.ends)
        return float(np.hypot(across * pixel_aspect, down)) / self.scale_bar.cm


_SHAPE_WORDS = (
    "three or more corners in pixels, as in [[160, 120], [480, 120], [480, 360]], "
    "or a circle, as in { centre = [320, 240], radius = 100 }"
)
_KEYS: dict[str, tuple[Any, str]] = {
    "sources": (str | list[str], 'a pattern for the names of its recordings, as in "*.mp4", or a list of them'),
    "name": (str, "a name in quotation marks"),
    "pixels_per_cm": (_Positive, "a number above 0, with no quotation marks"),
    "scale_bar": (ScaleBar, "two points and their distance, as in { ends = [[20, 40], [620, 40]], cm = 60 }"),
    "frame_rate": (_Positive, "frames a second, as a number above 0"),
    "pixel_aspect": (Annotated[float, msgspec.Meta(ge=0.01, le=100)], "a pixel's width over its height"),
    "outline": (Shape, _SHAPE_WORDS),
    "zones": (dict[str, Any], "a name for each zone, as in zones.centre = [[160, 120], [480, 120], [480, 360]]"),
}
"""Each key's type, and what to say is expected there."""


def arena_for(arenas: Sequence[Arena], path: str) -> Arena | None:
    """The first that matches the recording at this absolute path."""
    return next((arena for arena in arenas if arena.matches(path)), None)


def polygon(shape: Shape, pixel_aspect: float = 1.0) -> np.ndarray:
    """(corners, 2) pixels. Where pixels are not square, a circle is round in the world and not in the frame."""
    if not isinstance(shape, Circle):
        return np.array(shape, float)
    angles = np.linspace(0, 2 * np.pi, _CORNERS_OF_A_CIRCLE, endpoint=False)
    return np.add(shape.centre, shape.radius * np.column_stack([np.cos(angles) / pixel_aspect, np.sin(angles)]))


def read_arenas(path: Path) -> list[Arena]:
    text = read_text(path, _MOST_BYTES + 1)
    try:
        if len(text) > _MOST_BYTES:
            raise UsageError(f"past the limit of {_MOST_BYTES >> 20} MB for an arena file")
        return arenas_from(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: this is not valid TOML: {error}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def arenas_from(document: Mapping[str, Any]) -> list[Arena]:
    """The arenas of a parsed file, {"arena": [table, ...]}. The UsageError for a wrong one gives the key and cause."""
    tables = document.get("arena")
    if strays := [key for key in document if key != "arena"]:
        raise UsageError(f"{strays[0]}: it stands outside any arena; begin each arena with a line [[arena]]")
    if isinstance(tables, dict):
        tables = [tables]
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError("it has no arena; begin each one with a line [[arena]]")
    arenas = []
    for number, table in enumerate(tables, 1):
        try:
            arenas.append(_arena(table))
        except UsageError as error:
            raise UsageError(f"arena {number}, {error}") from None
    return arenas


def _arena(table: Mapping[str, Any]) -> Arena:
    for key in (key for key in table if key not in _KEYS):
        likely = difflib.get_close_matches(key.lower(), _KEYS, 1)
        advice = f"did you mean {likely[0]}?" if likely else f"the keys are {', '.join(_KEYS)}"
        raise UsageError(f"{key}: there is no such key; {advice}")
    if not table.get("sources"):
        raise UsageError(f"sources: it is missing; expected {_KEYS['sources'][1]}")
    values = {key: _converted(key, value, *_KEYS[key]) for key, value in table.items()}
    zones = values.pop("zones", {})
    if len(zones) > MOST_ZONES:
        raise UsageError(f"zones: there are {len(zones):,}, and the limit is {MOST_ZONES}")
    if any(not name.strip() for name in zones):
        raise UsageError("zones: one has an empty name")
    shapes = {name: _converted(f"zones.{name}", shape, Shape, _SHAPE_WORDS) for name, shape in zones.items()}
    arena = Arena(**values, zones=shapes)
    if arena.scale_bar and arena.pixels_per_cm:
        raise UsageError("scale_bar: pixels_per_cm gives the scale too; keep one of them")
    if arena.scale() == 0:
        raise UsageError("scale_bar: its two ends are the same point")
    _check_polygon("outline", arena.outline)
    for name, shape in shapes.items():
        _check_polygon(f"zones.{name}", shape)
    return arena


def _converted(key: str, value: Any, kind: Any, expected: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise UsageError(f"{key}: expected {expected}; found {str(value)[:80]}") from None


def _check_polygon(key: str, shape: Shape | None) -> None:
    if not isinstance(shape, list):
        return
    if not 3 <= len(shape) <= MOST_CORNERS:
        raise UsageError(f"{key}: it has {len(shape):,} corners, and needs from 3 to {MOST_CORNERS:,}")
    starts = polygon(shape) @ [1, 1j]
    edges = np.roll(starts, -1) - starts
    # sides[i, j] is the side of edge i on which corner j lies. Two edges cross if each parts the other's ends.
    sides = np.sign((edges.conj()[:, None] * (starts - starts[:, None])).imag.round(6))
    parts_ends = sides * np.roll(sides, -1, axis=1) < 0
    if (parts_ends & parts_ends.T).any():
        raise UsageError(f"{key}: its edges cross; list the corners in the order in which you would walk round them")
    if not sides.any():
        raise UsageError(f"{key}: its corners lie on one line, so it has no inside")


def as_table(arena: Arena) -> dict[str, Any]:
    """Plain values under the file's keys, as `arenas_from` takes them."""
    return {key: value for key, value in msgspec.to_builtins(arena).items() if value}


def arenas_text(arenas: Sequence[Arena]) -> str:
    """The text of an arena file. Raises UsageError for arenas that `read_arenas` would refuse."""
    tables = [as_table(arena) for arena in arenas]
    arenas_from({"arena": tables})
    lines = []
    for table in tables:
        zones = table.pop("zones", {})
        lines.append("[[arena]]")
        lines += [f"{key} = {_inline(value)}" for key, value in table.items()]
        lines += [f"zones.{tomlkit.key(name).as_string()} = {_inline(shape)}" for name, shape in zones.items()]
        lines.append("")
    return "\n".join(lines)


def _inline(value: Any) -> str:
    if not isinstance(value, dict):
        return tomlkit.item(value).as_string()
    table = tomlkit.inline_table()
    table.update(value)
    return table.as_string()
