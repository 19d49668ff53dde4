"""Errors of labelled points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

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


def match_points(truths: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair (n, parts, 2) labelled poses with the (m, parts) rows `found`. Returns (n, parts) errors, and those rows.

    An error is NaN for a part that is not labelled, and infinite for one that is not found. Only the n best-scored
    instances take part, so that extra guesses cannot help.
    """
    best_first = np.argsort(-found["score"].mean(1), kind="stable")
    found = found[best_first[: len(truths)]]
    errors = np.where(np.isfinite(truths).all(-1), np.inf, np.nan)
    paired = np.zeros(errors.shape, found.dtype)
    if len(found):
        gaps = np.linalg.norm(truths[:, None] - points_in(found), axis=-1)
        gaps = np.where(np.isnan(gaps), errors[:, None], gaps)
        costs = np.nansum(np.log1p(gaps.clip(max=1e6)), -1)  # Logs keep one wild part from deciding the pairs.
        labelled, guessed = linear_sum_assignment(costs)
        errors[labelled] = gaps[labelled, guessed]
        paired[labelled] = found[guessed]
    return errors, paired


def error_summary(
    parts: Sequence[str], errors: np.ndarray, right: np.ndarray, missing: float | np.ndarray = 1e4
) -> dict[str, Any]:
    """Figures over (poses, parts) errors in pixels, for all parts and for each.

    `right` says which are within tolerance. A point that was not found counts as `missing` pixels, and so does any
    larger error.
    """
    is_missing = errors > NOT_FOUND / 10
    capped = np.minimum(errors, missing)
    by_part = {part: _figures(capped[:, i], right[:, i], is_missing[:, i]) for i, part in enumerate(parts)}
    return _figures(capped, right, is_missing) | {"parts": by_part}


def _figures(errors: np.ndarray, right: np.ndarray, is_missing: np.ndarray) -> dict[str, Any]:
    labelled = ~np.isnan(errors)
    errors = errors[labelled]
    if not len(errors):
        return {"points": 0}
    return {
        "points": len(errors),
        "missing": int(is_missing[labelled].sum()),
        "mean_px": float(errors.mean()),
        "median_px": float(np.median(errors)),
        "pck": float(right[labelled].mean()),
        "pck_px": {str(pixels): float((errors <= pixels).mean()) for pixels in PCK_PIXELS},
    }
