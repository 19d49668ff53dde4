"""One place for a whole animal, which does not leap when some of its parts are hidden.

Poses are (frames, parts) points as x + iy, with NaN where a part is missing.
"""

import math

import numpy as np

from chainsdask.measures.smoothing import NOWHERE

# An animal is placed by at least this share of its parts. Less keeps more frames, and places them less well.
_FEWEST_SHARE = 0.25
_ALIGNMENTS = 5


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Of those that are not NaN, and NaN where none is."""
    counts = (~np.isnan(values)).sum(axis)
    return np.where(counts > 0, np.nansum(values, axis) / np.maximum(counts, 1), NOWHERE)


def _fit(poses: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (frames,) turns and shifts for which turn * shape + shift lies closest to each pose's parts."""
    is_shared = ~np.isnan(poses) & ~np.isnan(shape)
    seen = np.where(is_shared, poses, NOWHERE)
    usual = np.where(is_shared, shape, NOWHERE)
    usual_middles = _mean(usual, 1)
    turns = np.exp(1j * np.angle(np.nansum(seen * (usual - usual_middles[:, None]).conj(), 1)))
    return turns, _mean(seen, 1) - turns * usual_middles


def mean_shape(poses: np.ndarray) -> np.ndarray:
    """(parts,) the usual pose, about its own centre, by Procrustes alignment. NaN for a part that is never seen."""
    counts = (~np.isnan(poses)).sum(1)
    if not counts.any():
        return np.full(poses.shape[1], NOWHERE)
    shape = poses[counts.argmax()]
    poses = poses[counts >= min(2, counts.max())]  # One part does not show which way an animal faces.
    for _ in range(_ALIGNMENTS):
        turns, shifts = _fit(poses, shape)
        shape = _mean((poses - shifts[:, None]) / turns[:, None], 0)
    return shape - np.nanmean(shape)


def fewest_parts(parts: int) -> int:
    """How many of an animal's parts must show for it to have a place. Two say which way it faces."""
    return max(min(2, parts), math.ceil(_FEWEST_SHARE * parts))


def centres(poses: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """(frames,) the mean of all the parts, with the missing ones where `mean_shape` puts them. NaN if too few show."""
    is_known = ~np.isnan(shape)
    counts = (~np.isnan(poses[:, is_known])).sum(1)
    _, shifts = _fit(poses, shape)
    return np.where(counts >= fewest_parts(len(shape)), shifts, NOWHERE)


def steps(poses: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(frames,) each move of the centre's `places` since the frame before. NaN unless both frames have a place.

    Where a part comes or goes, the step is that of the parts which stay, so that a still animal takes none.
    """
    moves = np.diff(places, prepend=NOWHERE)
    is_missing = np.isnan(poses)
    changed = 1 + np.flatnonzero((is_missing[1:] != is_missing[:-1]).any(1) & ~np.isnan(moves[1:]))
    moves[changed] = np.nan_to_num(_mean(poses[changed] - poses[changed - 1], 1))
    return moves
