"""The errors for files that are in good order but hold no labels, in the same words for every format."""

from pathlib import Path

from chainsdask.core.errors import UsageError


def only_predictions(path: Path, evidence: str) -> UsageError:
    return UsageError(f"{path}: it holds only a model's predictions ({evidence}), and no labels")


def nothing_labelled(path: Path) -> UsageError:
    return UsageError(f"{path}: nothing is labelled there yet")
