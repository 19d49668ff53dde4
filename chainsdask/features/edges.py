"""Edge points: where features are taken."""

import numpy as np

from chainsdask.core.jit import kernel

# Least mean gradient of the square root of intensity: about 4 grey levels across two pixels, at mid-grey. Lower puts
# features on smoother bodies, and on sensor noise too.
FAINTEST = 0.012


@kernel
def edge_nodes(maps: np.ndarray, spacing: float, faintest: float) -> np.ndarray:
    """The strongest node in each square of `spacing` nodes, if its gradient is above `faintest`.

    `maps` is (rows, columns, orientations), and the result is (n, 2), as (column, row).
    """
    rows, columns, orientations = maps.shape
    down, across = int(np.ceil(rows / spacing)), int(np.ceil(columns / spacing))
    nodes = np.empty((down * across, 2), np.int32)
    # For one band of squares at a time: the strongest node so far in each, and the square that each column is in.
    strength = np.empty(across, np.float32)
    best = np.empty((across, 2), np.int32)
    square = np.empty(columns, np.uint32)
    for x in range(columns):
        square[x] = min(int(x / spacing), across - 1)
    count = 0
    for band in range(down):
        strength[:] = faintest
        for y in range(int(np.ceil(band * spacing)), min(int(np.ceil((band + 1) * spacing)), rows)):
            for x in range(columns):
                total = np.float32(0)
                for k in range(orientations):
                    total += maps[y, x, k]
                if total > strength[square[x]]:
                    strength[square[x]] = total
                    best[square[x], 0], best[square[x], 1] = x, y
        for u in range(across):
            if strength[u] > np.float32(faintest):
                nodes[count, 0], nodes[count, 1] = best[u, 0], best[u, 1]
                count += 1
    return nodes[:count]
