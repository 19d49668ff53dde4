"""Errors of labelled points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core.records import points_of

PCK_PIXELS = (2, 4, 8, 16, 32)


def poses_in(rows: np.ndarray, parts: int) -> np.ndarray:
    """A frame's point rows as an (instances, parts) table."""
    return rows[np.lexsort((rows["label"], rows["instance"]))].reshape(-1, parts)


def match_points(truths: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair (n, parts, 2) labelled poses with the (m, parts) rows `found`. Returns the errors, and the rows paired.

    An error is NaN for a part that is not labelled, and infinite for one that is not found. Only the n best-scored
    instances take part, so that extra guesses cannot help.
    """
    found = found[np.argsort(-found["score"].mean(1), kind="stable")[: len(truths)]]
    errors = np.where(np.isfinite(truths[..., 0]), np.inf, np.nan)
    paired = np.zeros(errors.shape, found.dtype)
    if len(found):
        gaps = np.linalg.norm(truths[:, None] - points_of(found.ravel()).reshape(*found.shape, 2), axis=-1)
        gaps = np.where(np.isnan(gaps), errors[:, None], gaps)
        these, those = linear_sum_assignment(np.nansum(np.log1p(gaps.clip(max=1e6)), -1))
        errors[these], paired[these] = gaps[these, those], found[those]
    return errors, paired


def error_summary(parts: Sequence[str], errors: np.ndarray, right: np.ndarray, missing: Any = 1e4) -> dict[str, Any]:
    """Figures over (poses, parts) errors in pixels, for all parts and for each.

    `right` says which are within tolerance. A point that was not found counts as `missing` pixels, and so does any
    larger error.
    """
    lost, errors = errors > 1e8, np.minimum(errors, missing)

    def figures(columns: slice | int) -> dict[str, Any]:
        seen = ~np.isnan(errors[:, columns])
        values = errors[:, columns][seen]
        if not len(values):
            return {"points": 0}
        return {
            "points": len(values),
            "missing": int(lost[:, columns][seen].sum()),
            "mean_px": float(values.mean()),
            "median_px": float(np.median(values)),
            "pck": float(right[:, columns][seen].mean()),
            "pck_px": {str(pixels): float((values <= pixels).mean()) for pixels in PCK_PIXELS},
        }

    return figures(slice(None)) | {"parts": {part: figures(i) for i, part in enumerate(parts)}}
