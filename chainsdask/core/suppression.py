"""From an object detector's candidate boxes to the rows that it reports."""

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import DETECTION, box_rows

MOST_BOXES = 100
"""Of a class, for each `PIXELS_A_QUOTA` of an image. It is as many as COCO's average precision looks at."""
PIXELS_A_QUOTA = 2_000_000
"""Limits on the number of boxes grow with the image, once for each area of about a full HD frame."""


def final_rows(
    found: np.ndarray,
    raw_scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    overlap: float,
    shape: tuple[int, ...],
    clipped: bool,
    twins: float = 0.55,
) -> np.ndarray:
    """Rows for those of the (n, 4) boxes that survive suppression within their class, best first, with raw scores.

    Each is blended, by `weights`, with the boxes that share `twins` of their union with it. With `clipped`, boxes stop
    at the border of an image of `shape`.
    """
    most = MOST_BOXES * max(shape[0] * shape[1] // PIXELS_A_QUOTA, 1)
    inside = boxes.clipped(found, shape)
    if clipped:
        found = inside
    by_class = [np.empty(0, DETECTION)]
    for label in np.unique(labels).tolist():
        members = np.flatnonzero((labels == label) & (boxes.areas(inside) > 0))
        kept = boxes.suppress(found[members], raw_scores[members], overlap, most)
        blended = boxes.blended(found[members], weights[members], kept, twins)
        by_class.append(box_rows(blended, raw_scores[members][kept], label))
    rows = np.concatenate(by_class)
    rows = rows[np.argsort(-rows["score"], kind="stable")]
    rows["instance"] = np.arange(len(rows))
    return rows
