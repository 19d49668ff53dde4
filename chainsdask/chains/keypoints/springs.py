"""Consistency between parts: a tree of springs picks one candidate for each."""

from dataclasses import dataclass

import numpy as np

from chainsdask.chains.votes import Peaks
from chainsdask.core import poses
from chainsdask.core.storable import Record
from chainsdask.pictorial.trees import MaxSum, log_marginals, rooted, through_table

# In units: the least spread of a spring. More allows for poses unlike the labelled ones, and tells less.
_SLACK = 0.15
# Parts that are seen together in fewer views get a spring too slack to matter.
_FEWEST_VIEWS = 5
_UNKNOWN_VARIANCE = 1e4
_MOST_VIEWS = 1000
_LOG_OF_NO_PEAK = -1e6


@dataclass(frozen=True, eq=False)
class Springs(Record):
    """A spring joins each part to its parent. It measures their offset (d = 2), or only their distance (d = 1)."""

    parents: list[int]
    """-1 for the root."""
    rests: np.ndarray
    """(parts, d)"""
    precisions: np.ndarray
    """(parts, d, d)"""

    def choose(
        self, candidates: Peaks, stiffness: float, limb_scores: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each part's candidate in the best pose, (parts,); and each candidate's log share of all poses.

        A pose scores the sum over parts of log height - 3 stiffness log(1 + m / 4) + limb score, where m is the
        spring's squared Mahalanobis strain. The heavy tail keeps a hidden part's wild guess from dragging its
        neighbours away. `limb_scores` is (parts, parent's candidate, part's candidate).
        """
        offsets = candidates.places[:, None] - candidates.places[self.parents][:, :, None]
        strains = _measured(offsets, lengths_only=self.rests.shape[1] == 1) - self.rests[:, None, None]
        squared_strains = np.einsum("pabi,pij,pabj->pab", strains, self.precisions, strains)
        pair_scores = np.nan_to_num(-3 * stiffness * np.log1p(squared_strains / 4)) + limb_scores
        scores = np.where(candidates.heights > 0, np.log(candidates.heights + 1e-300), _LOG_OF_NO_PEAK)
        best = MaxSum(self.parents, list(scores), lambda part, of_part: through_table(of_part, pair_scores[part]))
        return np.array(best.states()), log_marginals(self.parents, scores, pair_scores)


def fit_springs(targets: np.ndarray, lengths_only: bool, parents: list[int] | None = None) -> Springs:
    """For (views, parts, 2) poses, on the tree of `parents`, or else on that of the steadiest offsets."""
    targets = targets[:: len(targets) // _MOST_VIEWS + 1]
    offsets = _measured(targets[:, :, None] - targets[:, None], lengths_only)
    counts = np.isfinite(offsets).all(-1, keepdims=True).sum(0)
    rests = np.nansum(offsets, 0) / np.maximum(counts, 1)
    strains = np.nan_to_num(offsets - rests)
    covariances = np.einsum("vabi,vabj->abij", strains, strains) / np.maximum(counts, 1)[..., None]
    least_variances = np.where(counts >= _FEWEST_VIEWS, _SLACK**2, _UNKNOWN_VARIANCE)
    covariances += np.eye(offsets.shape[-1]) * least_variances[..., None]
    if parents is None:
        parents = rooted(poses.spanning_tree(np.linalg.det(covariances)), targets.shape[1])
    parts = np.arange(len(parents))
    return Springs(parents, rests[parts, parents], np.linalg.inv(covariances[parts, parents]))


def _measured(offsets: np.ndarray, lengths_only: bool) -> np.ndarray:
    return np.linalg.norm(offsets, axis=-1, keepdims=True) if lengths_only else offsets
