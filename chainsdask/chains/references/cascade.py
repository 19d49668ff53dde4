"""A boosted cascade on multi-block local binary patterns (Liao et al. 2007), read from OpenCV's XML.

A feature is a 3 x 3 grid of equal blocks. Its code has a bit for each outer block, clockwise from the top left, that
is set if the block is as bright as the middle one. A stump gives each code a value, and a window passes a stage if its
stumps' values reach the stage's threshold.
"""

from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from chainsdask.core.jit import kernel

# A threshold is the very sum that some face gave in training, so it must be reached however that is rounded.
_ROUNDING = 1e-5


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
            thresholds=(numbers("stageThreshold").ravel() - _ROUNDING).astype(np.float32),
        )

    def windows(self, grey: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """(n, 4) boxes of the picture's windows that pass every stage, with the cascade enlarged by each scale."""
        sums = cv2.integral(grey)
        grid = np.arange(4)
        found = [np.zeros((0, 4))]
        for scale in scales:
            side, step = int(self.side * scale), round(scale)
            left, top, width, height = (self.blocks.T[..., None, None] * scale).astype(int)
            offsets = np.array((top + height * grid[:, None]) * sums.shape[1] + left + width * grid, np.uint32)
            passed = np.zeros([len(range(0, length - side, step)) for length in grey.shape], bool)
            _scan(sums, step, offsets.reshape(-1, 16), self.values, self.stage_ends, self.thresholds, passed)
            corners = step * np.argwhere(passed)[:, ::-1]
            found.append(np.hstack([corners, np.full(corners.shape, side)]))
        return np.vstack(found)


@kernel
def _scan(
    sums: np.ndarray,
    step: int,
    offsets: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    thresholds: np.ndarray,
    passed: np.ndarray,
) -> None:
    """Mark the windows, `step` pixels apart, that have `passed`. A stump's 16 `offsets` are its blocks' corners."""
    flat = sums.reshape(-1)
    for y in range(passed.shape[0]):
        for x in range(passed.shape[1]):
            origin = np.uint32(step * (y * sums.shape[1] + x))
            stump = 0
            for stage in range(len(ends)):
                total = np.float32(0)
                while stump < ends[stage]:
                    at = offsets[stump]
                    middle = flat[origin + at[5]] - flat[origin + at[6]] - flat[origin + at[9]] + flat[origin + at[10]]
                    code = 0
                    for k in (0, 1, 2, 6, 10, 9, 8, 4):
                        above = flat[origin + at[k]] - flat[origin + at[k + 1]]
                        below = flat[origin + at[k + 4]] - flat[origin + at[k + 5]]
                        code = 2 * code + (above - below >= middle)
                    total += values[stump, np.uint8(code)]
                    stump += 1
                if total < thresholds[stage]:
                    break
            else:
                passed[y, x] = True
