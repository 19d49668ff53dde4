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
UNSIGNED_DIRECTIONS = 9
FLAT = 60_000.0
"""Added to a block's energy: that of an edge of ten grey levels. Fainter ones are not stretched to full length."""
_DIRECTIONS = 2 * UNSIGNED_DIRECTIONS
# The first channel of the unsigned directions, and of the block energies.
_UNSIGNED, _ENERGIES = _DIRECTIONS, _DIRECTIONS + UNSIGNED_DIRECTIONS
_STEPS = 1024
"""Histograms are summed in integers, with this many to a grey level."""
# The boundaries between the directions of the first quadrant.
_TAN_10, _TAN_30, _TAN_50, _TAN_70 = np.tan(np.radians([10, 30, 50, 70])).astype(np.float32)
# The channel that each comes from in a mirror. An angle a becomes 180 - a, and the left and right blocks swap.
_MIRRORED = [
    *((UNSIGNED_DIRECTIONS - k) % _DIRECTIONS for k in range(_DIRECTIONS)),
    *(_UNSIGNED + -k % UNSIGNED_DIRECTIONS for k in range(UNSIGNED_DIRECTIONS)),
    *(_ENERGIES + block for block in (1, 0, 3, 2)),
    CHANNELS - 1,
]
# Colour is scaled and clipped so that it weighs about as much as gradients. More leans on the lighting more.
_COLOUR_GAIN, _MOST_COLOUR = np.float32(3), 0.6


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
    """(rows - 2, columns - 2, 40) of an RGB picture: HOG, how far L, a and b are above grey and below, and 2 zeros."""
    colours = sift.colour_maps(picture, CELL)[1:-1, 1:-1] * _COLOUR_GAIN
    above_grey = colours.clip(0, _MOST_COLOUR)
    below_grey = (-colours).clip(0, _MOST_COLOUR)
    padding = np.zeros((*colours.shape[:2], 2), np.float32)
    return np.dstack([hog(grey_of(picture)), above_grey, below_grey, padding])


def unsigned_weights(weights: np.ndarray) -> np.ndarray:
    """(..., 9) from a filter's (..., channels): its whole weight on each direction of edge, whichever side is dark."""
    one_way, other_way, unsigned = np.split(weights[..., :_ENERGIES], 3, axis=-1)
    return one_way + other_way + unsigned


def mirrored(features: np.ndarray) -> np.ndarray:
    """(..., rows, columns, 32) features or filters, as they are for the mirrored picture."""
    return np.ascontiguousarray(features[..., ::-1, :][..., _MIRRORED])


def whitened(features: np.ndarray, shared: float) -> np.ndarray:
    """(..., rows, columns, 32) features, less `shared` of each neighbouring cell, and with signed directions halved.

    Neighbouring cells are alike, and signed directions repeat the unsigned ones. An SVM on plain features leans on what
    is so repeated, and on whether the few objects that it was shown were darker than their ground.
    """
    *_, rows, columns, _ = features.shape
    along_rows = _sharpening(columns, shared) @ features
    white = (_sharpening(rows, shared) @ along_rows.reshape(-1, rows, columns * CHANNELS)).reshape(features.shape)
    white[..., :_DIRECTIONS] *= 0.5
    return white


def _sharpening(length: int, shared: float) -> np.ndarray:
    """The (length, length) matrix that convolves with (-shared, 1, -shared), scaled to unit length."""
    neighbours = np.eye(length, k=1) + np.eye(length, k=-1)
    return ((np.eye(length) - shared * neighbours) / (1 + 2 * shared**2) ** 0.5).astype(np.float32)


@kernel
def _histograms(padded: np.ndarray, cells: np.ndarray) -> None:
    """Fill the (rows, columns, 18) `cells` from a picture that has one more pixel all round.

    In a band between two rows of cell centres, each pixel is added to the two cells above it and to the two below it.
    A word holds the sums of a left and a right cell in its halves, so that takes two additions.
    """
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    strengths = np.empty(width, np.uint32)
    slots = np.empty(width, np.uint32)
    sideways = np.empty(width, np.uint64)  # Each column's weights for its left and right cells, in one word.
    for x in range(width):
        rightward = 2 * ((x + CELL // 2) % CELL) + 1
        sideways[x] = (2 * CELL - rightward) | (rightward << 32)
    upper = np.zeros(cells[0].size + _DIRECTIONS, np.uint64)
    lower = np.zeros(cells[0].size + _DIRECTIONS, np.uint64)
    for band in range(len(cells) + 1):
        for y in range(max(band * CELL - CELL // 2, 0), min(band * CELL + CELL // 2, height)):
            above, below, left, right = padded[y, 1:], padded[y + 2, 1:], padded[y + 1], padded[y + 1, 2:]
            for x in range(width):
                gx = np.float32(right[x]) - np.float32(left[x])
                gy = np.float32(below[x]) - np.float32(above[x])
                across, down = abs(gx), abs(gy)
                # The direction within a quadrant, then its reflections. The casts keep vector lanes 32 bits wide.
                k = np.int32(np.int32(down > _TAN_10 * across) + np.int32(down > _TAN_30 * across))
                k = np.int32(k + np.int32(down > _TAN_50 * across) + np.int32(down > _TAN_70 * across))
                k = np.int32(UNSIGNED_DIRECTIONS - k) if gx < 0 else k
                k = np.int32(_DIRECTIONS - k) if (gy < 0) & (k > 0) else k
                strengths[x] = np.int32(np.sqrt(gx * gx + gy * gy) * np.float32(_STEPS) + np.float32(0.5))
                slots[x] = np.uint32(np.int32(np.int32(np.int32(x + CELL // 2) >> 3) * _DIRECTIONS) + k)
            downward = np.uint64(2 * ((y + CELL // 2) % CELL) + 1)
            upward = np.uint64(2 * CELL) - downward
            for x in range(width):
                both = sideways[x] * np.uint64(strengths[x])
                slot = slots[x]
                upper[slot] += both * upward
                lower[slot] += both * downward
        # The upper row of cells is whole. Each is the right half of one word, and the left half of the next one's.
        done = cells[max(band - 1, 0)].reshape(-1)
        onward = upper[_DIRECTIONS:]
        for i in range(len(done)):
            total = np.uint32((upper[i] >> np.uint64(32)) + (onward[i] & np.uint64(0xFFFFFFFF)))
            done[i] = np.float32(total) * np.float32(1 / (4 * CELL * CELL * _STEPS))
        upper, lower = lower, upper
        lower[:] = 0


@kernel
def _normalise(cells: np.ndarray, features: np.ndarray) -> None:
    """For each of a cell's four blocks b, h_b = min(histogram / sqrt(energy_b + FLAT), 0.2).

    A direction's channel is half the sum of its h_b, and a block's channel is an eighth of the sum of its directions.
    """
    rows, columns = cells.shape[:2]
    energy = np.empty((rows, columns), np.float32)
    scales = np.empty((rows - 1, columns - 1), np.float32)
    for y in range(rows):
        for x in range(columns):
            total = np.float32(0)
            for k in range(UNSIGNED_DIRECTIONS):
                total += (cells[y, x, k] + cells[y, x, k + UNSIGNED_DIRECTIONS]) ** 2
            energy[y, x] = total
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            scales[y, x] = np.float32(1) / np.sqrt(block + np.float32(FLAT))
    raw = np.zeros(features.shape[2], np.float32)
    top = np.float32(0.2)
    for y in range(rows - 2):
        for x in range(columns - 2):
            for k in range(UNSIGNED_DIRECTIONS):
                opposite = k + UNSIGNED_DIRECTIONS
                raw[k], raw[opposite] = cells[y + 1, x + 1, k], cells[y + 1, x + 1, opposite]
                raw[_UNSIGNED + k] = raw[k] + raw[opposite]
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
            out[_ENERGIES] = weight * t0
            out[_ENERGIES + 1] = weight * t1
            out[_ENERGIES + 2] = weight * t2
            out[_ENERGIES + 3] = weight * t3
