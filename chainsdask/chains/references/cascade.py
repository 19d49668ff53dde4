"""A boosted cascade on multi-block local binary patterns (Liao et al. 2007), read from OpenCV's XML.

A feature is a 3 x 3 grid of equal blocks. Its code has a bit for each outer block, clockwise from the top left, that
is set if the block is as bright as the middle one. A stump gives each code a value, and a window passes a stage if its
stumps' values reach the stage's threshold.
"""

from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from chainsdask.core.jit import inlined, kernel

# Every other row and column is tried first, and the rest only beside a window that passed so many stages. Fewer miss
# fewer windows, and take longer.
_PROMISING_STAGES = 4


class Cascade(NamedTuple):
    side: int
    """Of its square window, in pixels."""
    blocks: np.ndarray
    """(stumps, 4) the left, top, width and height of each one's first block."""
    values: np.ndarray
    """(stumps, 256)"""
    stage_ends: np.ndarray
    """(stages,) where each one's stumps end."""
    thresholds: np.ndarray
    """(stages,)"""

    @classmethod
    def read(cls, xml: str) -> "Cascade":
        root = ElementTree.fromstring(xml)

        def numbers(tag: str) -> np.ndarray:
            return np.array([(node.text or "").split() for node in root.iter(tag)], float)

        # A stump has two unused links, its feature's number, and 256 bits for the codes that take its first value.
        stumps = numbers("internalNodes").astype("<i4")
        takes_first = np.unpackbits(stumps[:, 3:].copy().view(np.uint8), axis=1, bitorder="little")
        leaves = numbers("leafValues").astype(np.float32)
        counts = [len(stage) for stage in root.iter("weakClassifiers")]
        return cls(
            side=int(numbers("width").item()),
            blocks=numbers("rect").astype(np.int64)[stumps[:, 2]],
            values=np.where(takes_first, leaves[:, :1], leaves[:, 1:]),
            stage_ends=np.cumsum(counts),
            thresholds=numbers("stageThreshold").ravel().astype(np.float32),
        )

    def corners(self, grey: np.ndarray) -> np.ndarray:
        """(n, 2) the top-left pixels of the picture's windows that pass every stage."""
        rows, columns = (max(length - self.side + 1, 0) for length in grey.shape)
        sums = cv2.integral(grey)
        left, top, width, height = self.blocks.T[..., None, None]
        grid = np.arange(4)
        offsets = np.array((top + height * grid[:, None]) * sums.shape[1] + left + width * grid, np.uint32)
        passed = np.full((rows, columns), -1, np.int8)
        _scan(sums, offsets.reshape(-1, 16), self.values, self.stage_ends, self.thresholds, passed)
        return np.argwhere(passed == len(self.thresholds))[:, ::-1]


@inlined
def _stages_passed(
    sums: np.ndarray, start: int, offsets: np.ndarray, values: np.ndarray, ends: np.ndarray, thresholds: np.ndarray
) -> int:
    """For the window at `start` of the flat integral image. A stump's 16 `offsets` are its blocks' corners."""
    origin = np.uint32(start)
    stump = 0
    for stage in range(len(ends)):
        total = np.float32(0)
        while stump < ends[stage]:
            at = offsets[stump]
            middle = sums[origin + at[5]] - sums[origin + at[6]] - sums[origin + at[9]] + sums[origin + at[10]]
            code = 0
            for k in (0, 1, 2, 6, 10, 9, 8, 4):
                above = sums[origin + at[k]] - sums[origin + at[k + 1]]
                below = sums[origin + at[k + 4]] - sums[origin + at[k + 5]]
                code = 2 * code + (above - below >= middle)
            total += values[stump, np.uint8(code)]
            stump += 1
        if total < thresholds[stage]:
            return stage
    return len(ends)


@kernel
def _scan(
    sums: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    thresholds: np.ndarray,
    passed: np.ndarray,
) -> None:
    """Fill in how many stages each window has `passed`. It stays at -1 for one that is not tried."""
    rows, columns = passed.shape
    flat = sums.reshape(-1)
    for y in range(0, rows, 2):
        for x in range(0, columns, 2):
            passed[y, x] = _stages_passed(flat, y * sums.shape[1] + x, offsets, values, ends, thresholds)
            if passed[y, x] < _PROMISING_STAGES:
                continue
            for v in range(max(y - 1, 0), min(y + 2, rows)):
                for u in range(max(x - 1, 0), min(x + 2, columns)):
                    if passed[v, u] < 0:
                        passed[v, u] = _stages_passed(flat, v * sums.shape[1] + u, offsets, values, ends, thresholds)
