"""The labels of one frame, and edits to them."""

import math
from collections.abc import Hashable, Sequence

import msgspec

from chainsdask.core.errors import ChainsdaskError
from chainsdask.io.labels.text import LARGEST_NUMBER


class Mark(msgspec.Struct, frozen=True):
    """A point or a box. With no place, it says that the part is hidden or, with no name, that there is no object.

    What is not labelled yet has no mark.
    """

    name: str
    individual: str = ""
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None

    @property
    def is_placed(self) -> bool:
        return self.x is not None

    @property
    def is_box(self) -> bool:
        return self.width is not None

    @property
    def slot(self) -> Hashable:
        """A frame has one mark in each slot. A part has one place, but there may be any number of boxes."""
        return self if self.is_box else (self.individual, self.name)

    @property
    def is_sound(self) -> bool:
        numbers = [self.x, self.y, self.width, self.height]
        given = [number for number in numbers if number is not None]
        is_whole = len(given) in (0, 2, 4) and numbers[: len(given)] == given
        return is_whole and all(math.fabs(number) < LARGEST_NUMBER for number in given)


class Change(msgspec.Struct, frozen=True):
    before: Mark | None
    after: Mark | None


class ConflictError(ChainsdaskError):
    """Someone else has changed a label since the page showed it."""


def changed(marks: Sequence[Mark], changes: Sequence[Change], insist: bool = False) -> list[Mark]:
    """The marks after the changes. Making them twice is harmless, so an edit whose answer was lost can be sent again.

    Unless it is to `insist`, it refuses to replace a mark that the change's author did not see.
    """
    slots = {mark.slot: mark for mark in marks}
    for change in changes:
        for mark in filter(None, (change.before, change.after)):
            if not insist and slots.get(mark.slot) not in (None, change.before, change.after):
                raise ConflictError(
                    f"{mark.individual} {mark.name}".strip() + " was changed in another tab or by another program"
                )
        if change.before:
            slots.pop(change.before.slot, None)
        if change.after:
            slots[change.after.slot] = change.after
    return list(slots.values())
