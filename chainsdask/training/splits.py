"""Keeping frames aside to validate on."""

from collections.abc import Sequence
from typing import Any


def split_groups(examples: Sequence[Any], every: int = 4) -> tuple[list[Any], list[Any]]:
    """The examples to fit on, and those to validate on: one `run` of frames in `every`."""
    runs = sorted({example.group for example in examples})
    held = set(runs[min(every // 2, len(runs) - 1) :: every])
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]
