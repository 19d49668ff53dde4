"""Picking the features that are worth a search, without running the encoder on all of them."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np


class Gated(NamedTuple):
    """Features at `points`, with what `Encoder.respond` makes of their descriptors."""

    points: np.ndarray
    descriptors: np.ndarray
    learned: np.ndarray
    gates: np.ndarray

    def only(self, which: np.ndarray) -> "Gated":
        return Gated(*(array[which] for array in self))


def strongest(gates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the features that are among the `counts[g]` highest for some gate g."""
    chosen = np.zeros(len(gates), bool)
    for column, count in zip(np.ascontiguousarray(-gates.T), counts.tolist()):
        chosen[np.argpartition(column, count)[:count] if count < len(column) else slice(None)] = True
    return chosen


def sparse_first(
    points: np.ndarray,
    stride: int,
    respond: Callable[[np.ndarray], Gated],
    promising: Callable[[np.ndarray], np.ndarray],
) -> Gated:
    """Of pixel `points`, one to a square of `stride`: one in four, and those beside the ones whose gates show promise.

    `respond` takes a mask of the points, and `promising` gives a mask of the rows of gates.
    """
    across, down = (points // stride).T
    sparse = ((across | down) & 1) == 0
    first = respond(sparse)
    marks = np.zeros((down.max(initial=0) + 1, across.max(initial=0) + 1), np.uint8)
    marks[down[sparse], across[sparse]] = promising(first.gates)
    beside = cv2.dilate(marks, np.ones((3, 3), np.uint8))[down, across].astype(bool)
    return Gated(*map(np.concatenate, zip(first, respond(beside & ~sparse))))
