"""Dividing and sampling sequences."""

from collections.abc import Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def batches(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def evenly(items: Sequence[_Item], most: int) -> list[_Item]:
    """At most `most` items, spread over the sequence."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]
