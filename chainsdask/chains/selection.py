"""Feature selection: which training features may vote for which target."""

from typing import Literal

import numpy as np

from chainsdask.core.poses import as_complex
from chainsdask.index.density import neighbour_weights

Selection = Literal["near", "ratio", "all"]
"""Features near the target, the paper's likelihood ratio, or no selection."""

KEPT_A_VIEW = 100
"""The paper's number of features for each training image and target."""
# In units, the standard deviation within which a vote counts as right. Less keeps only precise voters, which are few.
_AGREEMENT = 0.5


def likelihood_ratios(votes: np.ndarray, squared: np.ndarray, truth: np.ndarray, width: float) -> np.ndarray:
    """The paper's ratio P(L = l, f) / P(L != l, f) for n features and each target: (n, targets).

    `votes` (n, k, targets, 2) is where each feature's neighbours put the targets, `squared` (n, k) how far off those
    neighbours are, and `truth` (targets, 2) where the targets are. Neighbours from the feature's own frame group
    should be infinitely far, or every feature would be vouched for by its near duplicates.
    """
    squared_errors = ((votes - truth) ** 2).sum(-1)
    agreement = np.nan_to_num(np.exp(squared_errors * np.float32(-0.5 / _AGREEMENT**2)))
    right = np.einsum("jk,jkt->jt", neighbour_weights(squared, width), agreement)
    return right / np.maximum(1 - right, 1e-6)


def best_features(ratios: np.ndarray) -> np.ndarray:
    """(n, targets): whether each feature of one view is among the 100 of highest ratio for each target."""
    best_first = np.argsort(-ratios, axis=0, kind="stable")
    ranks = np.argsort(best_first, axis=0)
    return (ranks < KEPT_A_VIEW) & (ratios > 0)


def distance_to_limbs(positions: np.ndarray, pose: np.ndarray, limbs: tuple[tuple[int, int], ...]) -> np.ndarray:
    """(n,) how far each of (n, 2) positions is from the nearest visible part or limb of a (parts, 2) pose.

    Joint -1 is the reference, at the origin.
    """
    joints = np.append(as_complex(pose), np.complex64(0))
    segments = [*limbs, *((part, part) for part in range(len(pose)))]  # A part is a limb of no length.
    starts, ends = joints[np.array(segments).T]
    seen = np.isfinite(starts + ends)
    spans = (ends - starts)[seen]
    offsets = as_complex(positions)[:, None] - starts[seen]
    shares_along = ((offsets * spans.conj()).real / np.maximum(np.abs(spans) ** 2, 1e-9)).clip(0, 1)
    return np.abs(offsets - shares_along * spans).min(1, initial=np.inf)
