"""Format 1's hog, dpm and tree models, as today's fields."""

from collections.abc import Mapping
from typing import Any

from chainsdask.core.storable import Fields


def detector(old: Fields, header: Mapping[str, Any]) -> Fields:
    return old
