"""Dense SIFT on a lattice, and colour on the same lattice.

A lattice node covers `step` x `step` pixels, and stands at their centre. The square root of intensity is differenced
centrally, and each gradient is split between the two nearest of 8 directions by the parallelogram rule, which needs no
arctangent. A descriptor is a 4 x 4 grid of triangularly pooled histograms, L1-normalised and then square-rooted
(RootSIFT). Unlike Lowe's, it has no Gaussian window and no orientation of its own.
"""

import cv2
import numpy as np

from chainsdask.core.jit import kernel

ORIENTATIONS = 8
BINS = 4
SIFT_LENGTH = BINS * BINS * ORIENTATIONS
COLOUR_LENGTH = BINS * BINS * 3
# Added to a descriptor's total gradient, so that noise on a flat patch is not stretched to full length.
FLAT = 0.02

_ROOT = np.sqrt(np.arange(256, dtype=np.float32) / 255)
# From OpenCV's bytes to values about 0. Lightness counts an eighth as much as hue, since lighting changes it most.
_CENTRED_LAB = np.array([[1 / 1024, 0, 0, -1 / 8], [0, 1 / 128, 0, -1], [0, 0, 1 / 128, -1]], np.float32)


def orientation_maps(grey: np.ndarray, step: int) -> np.ndarray:
    """Mean gradient in each direction, (rows, columns, 8) nodes, of a uint8 picture. Direction k is 45k degrees."""
    padded = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    maps = np.empty((grey.shape[0] // step, grey.shape[1] // step, ORIENTATIONS), np.float32)
    _bin_gradients(cv2.LUT(padded, _ROOT), step, np.empty(ORIENTATIONS * grey.shape[1], np.float32), maps)
    return maps


@kernel
def _bin_gradients(root: np.ndarray, step: int, sums: np.ndarray, maps: np.ndarray) -> None:
    """A gradient (gx, gy) with gx > gy > 0 is gx - gy of direction 0 and sqrt(2) gy of direction 1, and so on round.

    `sums` is room for one row of nodes, with a plane for each direction.
    """
    width = root.shape[1] - 2
    zero = np.float32(0)
    diagonal = np.float32(2**0.5)
    mean = np.float32(1 / step**2)
    planes = sums.reshape(ORIENTATIONS, width)
    for row in range(maps.shape[0]):
        sums[:] = 0
        for y in range(row * step, (row + 1) * step):
            above, below, left, right = root[y, 1:], root[y + 2, 1:], root[y + 1], root[y + 1, 2:]
            # Opposite directions share a loop: with more outputs at once, the compiler stops vectorising.
            for x in range(width):
                gx, gy = right[x] - left[x], below[x] - above[x]
                planes[0, x] += max(zero, gx - abs(gy))
                planes[4, x] += max(zero, -gx - abs(gy))
            for x in range(width):
                gx, gy = right[x] - left[x], below[x] - above[x]
                planes[2, x] += max(zero, gy - abs(gx))
                planes[6, x] += max(zero, -gy - abs(gx))
            for x in range(width):
                gx, gy = right[x] - left[x], below[x] - above[x]
                planes[1, x] += diagonal * max(zero, min(gx, gy))
                planes[5, x] += diagonal * max(zero, min(-gx, -gy))
            for x in range(width):
                gx, gy = right[x] - left[x], below[x] - above[x]
                planes[3, x] += diagonal * max(zero, min(-gx, gy))
                planes[7, x] += diagonal * max(zero, min(gx, -gy))
        for column in range(maps.shape[1]):
            for k in range(ORIENTATIONS):
                maps[row, column, k] = zero
            for x in range(column * step, (column + 1) * step):
                for k in range(ORIENTATIONS):
                    maps[row, column, k] += mean * planes[k, np.uint32(x)]


def pool(maps: np.ndarray, width: int) -> np.ndarray:
    """Blur (rows, columns, channels) maps with the triangle that falls to zero `width` nodes away."""
    triangle = (width - np.abs(np.arange(1 - width, width, dtype=np.float32))) / width**2
    return cv2.sepFilter2D(maps, -1, triangle, triangle, borderType=cv2.BORDER_REPLICATE)


def colour_maps(picture: np.ndarray, step: int) -> np.ndarray:
    """Mean Lab colour, (rows, columns, 3) nodes, of an RGB picture, scaled to weigh about as much as SIFT."""
    rows, columns = picture.shape[0] // step, picture.shape[1] // step
    small = cv2.resize(picture[: rows * step, : columns * step], (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.transform(cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32), _CENTRED_LAB)


@kernel
def sample_sift(pooled: np.ndarray, nodes: np.ndarray, width: int, out: np.ndarray, start: int) -> None:
    """Write the descriptor of each of (n, 2) nodes, as (column, row), into `out[:, start:start + 128]`.

    With h the `pooled` histograms at the centres of 4 x 4 bins of `width` nodes, it is sqrt(h / (sum h + FLAT)).
    """
    rows, columns = pooled.shape[:2]
    flat = pooled.reshape(-1)
    patch = np.empty(SIFT_LENGTH, np.float32)
    for i in range(len(nodes)):
        for v in range(BINS):
            y = min(max(nodes[i, 1] + (2 * v - 3) * width // 2, 0), rows - 1)
            for u in range(BINS):
                x = min(max(nodes[i, 0] + (2 * u - 3) * width // 2, 0), columns - 1)
                source = np.uint64((y * columns + x) * ORIENTATIONS)
                for k in range(ORIENTATIONS):
                    patch[(v * BINS + u) * ORIENTATIONS + k] = flat[source + np.uint64(k)]
        total = np.float32(FLAT)
        for k in range(SIFT_LENGTH):
            total += patch[k]
        scale = np.float32(1) / total
        descriptor = out[i, start:]
        for k in range(SIFT_LENGTH):
            descriptor[k] = np.sqrt(patch[k] * scale)


@kernel
def sample_colour(pooled: np.ndarray, nodes: np.ndarray, width: int, out: np.ndarray, start: int) -> None:
    """Write the 4 x 4 grid of colours around each node into `out[:, start:start + 48]`."""
    rows, columns = pooled.shape[:2]
    for i in range(len(nodes)):
        descriptor = out[i, start:]
        for v in range(BINS):
            y = np.uint32(min(max(nodes[i, 1] + (2 * v - 3) * width // 2, 0), rows - 1))
            for u in range(BINS):
                x = np.uint32(min(max(nodes[i, 0] + (2 * u - 3) * width // 2, 0), columns - 1))
                for k in range(3):
                    descriptor[(v * BINS + u) * 3 + k] = pooled[y, x, k]
