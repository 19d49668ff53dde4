"""Errors of labelled points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsdask.core.records import points_of

PCK_PIXELS = (2, 4, 8, 16, 32)
"""The errors within which the share of points, the percentage of correct keypoints (PCK), is reported."""
NOT_FOUND = 1e9
"""A coordinate for a point with no guess, where NaN would pass for one with no label."""


def poses_in(rows: np.ndarray, parts: int) -> np.ndarray:
    """A frame's point rows as an (instances, parts) table."""
    return rows[np.lexsort((rows["label"], rows["instance"]))].reshape(-1, parts)


def points_in(table: np.ndarray) -> np.ndarray:
    """(instances, parts, 2) from an (instances, parts) table."""
    return points_of(table.ravel()).reshape(*table.shape, 2)


def point_errors(
    truths: np.ndarray, found: np.ndarray, pairs: Sequence[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """The (n, parts) errors of (n, parts, 2) labelled poses, and their rows among the (m, parts) that were `found`.

    `pairs` are (labelled, found) positions. An error is NaN for a part that is not labelled, and infinite for one that
    is not found.
    """
    errors = np.where(np.isfinite(truths).all(-1), np.inf, np.nan)
    paired = np.zeros(errors.shape, found.dtype)
    for labelled, guessed in pairs:
        gaps = np.linalg.norm(truths[labelled] - points_of(found[guessed]), axis=-1)
        errors[labelled] = np.where(np.isnan(gaps), errors[labelled], gaps)
        paired[labelled] = found[guessed]
    return errors, paired


def error_summary(parts: Sequence[str], errors: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """Figures over (poses, parts) errors in pixels, for all parts and for each.

    `right` says which are within tolerance. A point that was not found is `missing`, and wrong in every PCK. It has no
    error in pixels, so the mean and the median are of the others, and are None if there are none.
    """
    by_part = {part: _figures(errors[:, i], right[:, i]) for i, part in enumerate(parts)}
    return _figures(errors, right) | {"parts": by_part}


def _figures(errors: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    labelled = ~np.isnan(errors)
    errors = errors[labelled]
    if not len(errors):
        return {"points": 0}
    of_found = errors[errors < NOT_FOUND / 10]
    return {
        "points": len(errors),
        "missing": len(errors) - len(of_found),
        "mean_px": float(of_found.mean()) if len(of_found) else None,
        "median_px": float(np.median(of_found)) if len(of_found) else None,
        "pck": float(right[labelled].mean()),
        "pck_px": {str(pixels): float((errors <= pixels).mean()) for pixels in PCK_PIXELS},
    }
