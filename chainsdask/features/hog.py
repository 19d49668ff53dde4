"""Histograms of oriented gradients, in the 31-channel form of Felzenszwalb et al. (2010).

A cell is 8 x 8 pixels. Each pixel's gradient goes to the nearest of 18 directions, and bilinearly to the four cells
around it. A cell is then normalised by each of its four 2 x 2 blocks and clipped at 0.2. The channels are 18 signed
directions, 9 unsigned ones and 4 block energies; a 32nd is zero, so that a cell fills whole vector registers. Unlike
theirs, gradients are of grey, not of the strongest colour channel. The outermost cells only normalise, and are dropped.
"""

import cv2
import numpy as np

from chainsdask.core.jit import kernel
from chainsdask.features import sift

CELL = 8
CHANNELS = 32
COLOUR_CHANNELS = 8
FLAT = 60_000.0
"""Added to a block's energy: that of an edge of ten grey levels. Fainter ones are not stretched to full length."""
_DIRECTIONS = 18
_STEPS = 1024
"""Histograms are summed in integers, with this many to a grey level."""
_TAN_10, _TAN_30, _TAN_50, _TAN_70 = np.tan(np.radians([10, 30, 50, 70])).astype(np.float32)
_MIRRORED = [*((9 - k) % 18 for k in range(18)), *(18 + (9 - k) % 9 for k in range(9)), 28, 27, 30, 29, 31]


def grey_of(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def hog(grey: np.ndarray) -> np.ndarray:
    """(rows - 2, columns - 2, 32) features of a uint8 picture of rows x columns whole cells."""
    rows, columns = grey.shape[0] // CELL, grey.shape[1] // CELL
    features = np.empty((max(rows - 2, 0), max(columns - 2, 0), CHANNELS), np.float32)
    if features.size:
        padded = cv2.copyMakeBorder(grey[: rows * CELL, : columns * CELL], 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        cells = np.empty((rows, columns, _DIRECTIONS), np.float32)
        _histograms(padded, cells)
        _normalise(cells, features)
    return features


def hog_and_colour(picture: np.ndarray) -> np.ndarray:
    """HOG of an RGB picture, then each cell's Lab colour as how far it is to either side of grey, and two zeros."""
    colours = sift.colour_maps(picture, CELL)[1:-1, 1:-1] * np.float32(3)
    return np.dstack(
        [hog(grey_of(picture)), colours.clip(0, 0.6), (-colours).clip(0, 0.6), np.zeros_like(colours[..., :2])]
    )


def mirrored(features: np.ndarray) -> np.ndarray:
    """(..., rows, columns, 32) features or filters, as they are for the mirrored picture."""
    return np.ascontiguousarray(features[..., ::-1, :][..., _MIRRORED])


def whitened(features: np.ndarray, shared: float) -> np.ndarray:
    """(..., rows, columns, 32) features, less `shared` of each neighbouring cell, and with signed directions halved.

    Neighbouring cells are alike, and signed directions repeat the unsigned ones. An SVM on plain features leans on what
    is so repeated, and on whether the few objects that it was shown were darker than their ground.
    """
    *_, rows, columns, _ = features.shape
    down, across = (
        ((np.eye(n) - shared * (np.eye(n, k=1) + np.eye(n, k=-1))) / (1 + 2 * shared**2) ** 0.5).astype(np.float32)
        for n in (rows, columns)
    )
    found = (down @ (across @ features).reshape(-1, rows, columns * CHANNELS)).reshape(features.shape)
    found[..., :_DIRECTIONS] *= 0.5
    return found


@kernel
def _histograms(padded: np.ndarray, cells: np.ndarray) -> None:
    """Between two rows of cell centres, each pixel is added to the two cells above it and to the two below it.

    A word holds the sums of a left and a right cell in its halves, so that takes two additions.
    """
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    strengths, slots, sideways = np.empty(width, np.uint32), np.empty(width, np.uint32), np.empty(width, np.uint64)
    for x in range(width):
        rightward = 2 * ((x + CELL // 2) % CELL) + 1
        sideways[x] = (2 * CELL - rightward) | (rightward << 32)
    upper, lower = np.zeros(cells[0].size + _DIRECTIONS, np.uint64), np.zeros(cells[0].size + _DIRECTIONS, np.uint64)
    for band in range(len(cells) + 1):
        for y in range(max(band * CELL - CELL // 2, 0), min(band * CELL + CELL // 2, height)):
            above, below, left, right = padded[y, 1:], padded[y + 2, 1:], padded[y + 1], padded[y + 1, 2:]
            for x in range(width):
                gx = np.float32(right[x]) - np.float32(left[x])
                gy = np.float32(below[x]) - np.float32(above[x])
                across, down = abs(gx), abs(gy)
                k = np.int32(np.int32(down > _TAN_10 * across) + np.int32(down > _TAN_30 * across))
                k = np.int32(k + np.int32(down > _TAN_50 * across) + np.int32(down > _TAN_70 * across))
                k = np.int32(9 - k) if gx < 0 else k
                k = np.int32(18 - k) if (gy < 0) & (k > 0) else k
                strengths[x] = np.int32(np.sqrt(gx * gx + gy * gy) * np.float32(_STEPS) + np.float32(0.5))
                slots[x] = np.uint32(np.int32(np.int32(np.int32(x + CELL // 2) >> 3) * _DIRECTIONS) + k)
            downward = np.uint64(2 * ((y + CELL // 2) % CELL) + 1)
            upward = np.uint64(2 * CELL) - downward
            for x in range(width):
                both, slot = sideways[x] * np.uint64(strengths[x]), slots[x]
                upper[slot] += both * upward
                lower[slot] += both * downward
        done, onward = cells[max(band - 1, 0)].reshape(-1), upper[_DIRECTIONS:]
        for i in range(len(done)):
            total = np.int32((upper[i] >> np.uint64(32)) + (onward[i] & np.uint64(0xFFFFFFFF)))
            done[i] = np.float32(total) * np.float32(1 / (4 * CELL * CELL * _STEPS))
        upper, lower = lower, upper
        lower[:] = 0


@kernel
def _normalise(cells: np.ndarray, features: np.ndarray) -> None:
    rows, columns = cells.shape[:2]
    energy, scales = np.empty((rows, columns), np.float32), np.empty((rows - 1, columns - 1), np.float32)
    for y in range(rows):
        for x in range(columns):
            total = np.float32(0)
            for k in range(9):
                total += (cells[y, x, k] + cells[y, x, k + 9]) ** 2
            energy[y, x] = total
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            scales[y, x] = np.float32(1) / np.sqrt(block + np.float32(FLAT))
    raw, top = np.zeros(features.shape[2], np.float32), np.float32(0.2)
    for y in range(rows - 2):
        for x in range(columns - 2):
            for k in range(9):
                raw[k], raw[k + 9] = cells[y + 1, x + 1, k], cells[y + 1, x + 1, k + 9]
                raw[k + 18] = raw[k] + raw[k + 9]
            out = features[y, x]
            s0, s1, s2, s3 = scales[y, x], scales[y, x + 1], scales[y + 1, x], scales[y + 1, x + 1]
            t0 = t1 = t2 = t3 = np.float32(0)
            for k in range(len(raw)):
                h0 = min(raw[k] * s0, top)
                h1 = min(raw[k] * s1, top)
                h2 = min(raw[k] * s2, top)
                h3 = min(raw[k] * s3, top)
                out[k] = np.float32(0.5) * (h0 + h1 + h2 + h3)
                t0, t1, t2, t3 = t0 + h0, t1 + h1, t2 + h2, t3 + h3
            weight = np.float32(0.125)
            out[27], out[28], out[29], out[30] = weight * t0, weight * t1, weight * t2, weight * t3
