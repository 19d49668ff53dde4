"""Keeping frames aside to validate on."""

from collections.abc import Sequence
from typing import Protocol, TypeVar


class _Grouped(Protocol):
    @property
    def group(self) -> int: ...


_Item = TypeVar("_Item", bound=_Grouped)


def split_groups(examples: Sequence[_Item], every: int = 4) -> tuple[list[_Item], list[_Item]]:
    """The examples to fit on, and those to validate on: one frame group in `every`, and at least one.

    A group's frames may be near duplicates, so they stay together.
    """
    groups = sorted({example.group for example in examples})
    first_held = min(every // 2, len(groups) - 1)
    held_groups = set(groups[first_held::every])
    fitted = [example for example in examples if example.group not in held_groups]
    held = [example for example in examples if example.group in held_groups]
    return fitted, held
