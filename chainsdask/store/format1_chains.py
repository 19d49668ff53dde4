"""Format 1's chains and star models, as today's fields."""

from collections.abc import Mapping
from typing import Any

from chainsdask.core.storable import Fields


def detector(old: Fields, header: Mapping[str, Any]) -> Fields:
    return old


def finder(old: Fields) -> Fields:
    return old
