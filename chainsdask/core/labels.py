"""What label files say, whatever their format."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from chainsdask.core.records import Box, Frame


@dataclass(frozen=True, eq=False)
class Instance:
    """One labelled object. `points` is (parts, 2), with NaN where a part is not visible."""

    name: str = ""
    box: Box | None = None
    points: np.ndarray | None = None
    area: float | None = None
    identity: int | None = None
    crowd: bool = False
    difficult: bool = False
    unlabelled: tuple[int, ...] = ()
    """The parts that its file has no place for. They are NaN too, but nobody has said that they are hidden."""


@dataclass
class Labels:
    """What label files say. A frame with no instance is known to show no object."""

    frames: dict[Frame, list[Instance]] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    unlabelled: list[Frame] = field(default_factory=list)
    """Frames that a file lists, but whose row is wholly empty."""
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """The parts that swap in a mirror, where a file says so. No part is in two pairs."""
    skeleton: list[tuple[str, str]] = field(default_factory=list)
    """The parts that a file joins with a line."""
    individuals: list[str] = field(default_factory=list)
    """Their names, where a file has them. `Instance.identity` is then a position in this list."""
    offsets: dict[Frame, tuple[int, int]] = field(default_factory=dict)
    """For an image that may have been cut from a video's frame: the left and top of the cut."""
    notes: list[str] = field(default_factory=list)
    """Oddities that the user should hear of."""

    def instances(self) -> Iterator[Instance]:
        """Those of every frame."""
        for instances in self.frames.values():
            yield from instances
