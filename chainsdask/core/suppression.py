"""From an object detector's candidate boxes to the rows that it reports."""

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import DETECTION, box_rows

MOST_BOXES = 100


def final_rows(
    found: np.ndarray,
    merits: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    overlap: float,
    shape: tuple[int, ...],
    clipped: bool,
    twins: float = 0.55,
) -> np.ndarray:
    """Rows for the boxes that survive suppression within their class, best first, with their merits as scores.

    Each is blended, by `weights`, with the boxes that share `twins` of their union with it.
    """
    rows, most = [np.empty(0, DETECTION)], MOST_BOXES * max(shape[0] * shape[1] // 2_000_000, 1)
    inside = boxes.clipped(found, shape)
    found = inside if clipped else found
    for kind in np.unique(kinds).tolist():
        own = np.flatnonzero((kinds == kind) & (boxes.areas(inside) > 0))
        kept = boxes.suppress(found[own], merits[own], overlap, most)
        rows.append(box_rows(boxes.blended(found[own], weights[own], kept, twins), merits[own][kept], kind))
    joined = np.concatenate(rows)
    joined = joined[np.argsort(-joined["score"], kind="stable")]
    joined["instance"] = np.arange(len(joined))
    return joined
