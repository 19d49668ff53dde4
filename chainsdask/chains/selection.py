"""Feature selection: which training features may vote for which target."""

from typing import Literal

import numpy as np

from chainsdask.index.density import neighbour_weights

Selection = Literal["near", "ratio", "all"]
"""Features near the target, the paper's likelihood ratio, or no selection."""

KEPT_A_VIEW = 100
_AGREEMENT = 0.5


def likelihood_ratios(votes: np.ndarray, squared: np.ndarray, truth: np.ndarray, width: float) -> np.ndarray:
    """The paper's ratio P(L = l, f) / P(L != l, f) for n features and each target: (n, targets).

    `votes` (n, k, targets, 2) is where each feature's neighbours put the targets, `squared` (n, k) how far off those
    neighbours are, and `truth` (targets, 2) where the targets are. Neighbours from the feature's own run of frames
    should be infinitely far, or every feature would be vouched for by its near duplicates.
    """
    agreement = np.nan_to_num(np.exp(((votes - truth) ** 2).sum(-1) * np.float32(-0.5 / _AGREEMENT**2)))
    right = np.einsum("jk,jkt->jt", neighbour_weights(squared, width), agreement)
    return right / np.maximum(1 - right, 1e-6)


def best_features(ratios: np.ndarray) -> np.ndarray:
    """(n, targets): whether each feature of one view is among the 100 of highest ratio for each target."""
    return (np.argsort(np.argsort(-ratios, axis=0, kind="stable"), axis=0) < KEPT_A_VIEW) & (ratios > 0)


def distance_to_limbs(positions: np.ndarray, pose: np.ndarray, limbs: tuple[tuple[int, int], ...]) -> np.ndarray:
    """How far each position is from the nearest visible part or limb. Joint -1 is the reference, at the origin."""
    joints = np.append(pose[:, 0] + 1j * pose[:, 1], np.complex64(0))
    starts, ends = joints[np.array([*limbs, *((i, i) for i in range(len(pose)))]).T]
    seen = np.isfinite(starts + ends)
    offsets, spans = (positions[:, :1] + 1j * positions[:, 1:]) - starts[seen], (ends - starts)[seen]
    along = ((offsets * spans.conj()).real / np.maximum(np.abs(spans) ** 2, 1e-9)).clip(0, 1)
    return np.abs(offsets - along * spans).min(1, initial=np.inf)
