"""Copy-paste augmentation: another labelled individual, laid close beside a subject.

Animals touch in few labelled frames, and those are the frames in which a model takes one for another.
"""

import cmath

import cv2
import numpy as np

CROWDED_SHARE = 0.4
"""Of the pictures that a network of several individuals learns from."""
FEWEST_PARTS = 3
"""Fewer do not outline a body."""
# In lengths, between the two centres. Nearer than the first, neither is plainly the one in the middle.
_NEAREST, _FURTHEST = 0.3, 0.8
# In lengths: how far a body reaches past its parts' convex hull.
_MARGIN = 0.1
# A pixel is wholly the body's if it differs from the background by this share of what the body's plainest ones do.
_OPAQUE_CONTRAST = 0.35


def step_to_neighbour(length: float, rng: np.random.Generator) -> np.ndarray:
    """(2,) from a subject's centre to that of the one laid beside it."""
    step = cmath.rect(length * rng.uniform(_NEAREST, _FURTHEST), rng.uniform(0, 2 * np.pi))
    return np.array([step.real, step.imag])


def crowded(picture: np.ndarray, poses: np.ndarray, other: np.ndarray, pose: np.ndarray, length: float) -> np.ndarray:
    """The picture, with the individual at the `other` picture's (parts, 2) `pose` laid under its own (n, parts, 2)."""
    shares = _silhouette(other, pose[None], length) * (1 - _silhouette(picture, poses, length))
    return cv2.blendLinear(picture, other, 1 - shares, shares)


def _silhouette(picture: np.ndarray, poses: np.ndarray, length: float) -> np.ndarray:
    """(rows, columns) from 0 to 1: what lies around the poses' parts, and is unlike the rest of the picture."""
    hulls = np.zeros(picture.shape[:2], np.uint8)
    margin = max(round(_MARGIN * length), 1)
    for pose in poses:
        if len(points := np.rint(pose[np.isfinite(pose[:, 0])]).astype(np.int32)):
            hull = cv2.convexHull(points)
            cv2.fillConvexPoly(hulls, hull, 1)
            cv2.polylines(hulls, [hull], isClosed=True, color=1, thickness=2 * margin)
    is_inside = hulls[::3, ::3] > 0
    if is_inside.all() or not is_inside.any():
        return hulls.astype(np.float32)
    background = np.median(picture[::3, ::3][~is_inside], axis=0)
    contrast = cv2.cvtColor(cv2.absdiff(picture, (*background.tolist(), 0)), cv2.COLOR_RGB2GRAY)
    opaque = np.float32(_OPAQUE_CONTRAST * np.quantile(contrast[::3, ::3][is_inside], 0.9) + 1)
    return np.minimum(contrast / opaque, 1) * cv2.blur(hulls.astype(np.float32), (margin, margin))
