"""Consistency between parts: a tree of springs picks one candidate for each."""

from collections.abc import Sequence

import numpy as np

from chainsdask.core import poses
from chainsdask.core.method import Bundle
from chainsdask.pictorial.trees import MaxSum, log_marginals, rooted, through_table

_SLACK = 0.15


def fit_springs(targets: np.ndarray, free: bool, parents: Sequence[int] | None = None) -> Bundle:
    """Springs for (views, parts, 2) poses, on the tree of `parents` or else that of the steadiest offsets.

    If the poses turn `free`ly, only lengths count.
    """
    targets = targets[:: len(targets) // 1000 + 1]
    offsets = _measured(targets[:, :, None] - targets[:, None], free)
    seen = np.isfinite(offsets[..., :1]).sum(0)
    rests = np.nansum(offsets, 0) / np.maximum(seen, 1)
    strains = np.nan_to_num(offsets - rests)
    spreads = np.einsum("vabi,vabj->abij", strains, strains) / np.maximum(seen, 1)[..., None]
    # Parts that are seldom seen together get a spring too slack to matter.
    spreads += np.eye(offsets.shape[-1]) * np.where(seen > 4, _SLACK**2, 1e4)[..., None]
    parents = parents or rooted(poses.spanning_tree(np.linalg.det(spreads)), targets.shape[1])
    children = np.arange(len(parents))
    return {
        "parents": parents,
        "rests": rests[children, parents],
        "precisions": np.linalg.inv(spreads[children, parents]),
    }


def _measured(offsets: np.ndarray, free: bool) -> np.ndarray:
    return np.linalg.norm(offsets, axis=-1, keepdims=True) if free else offsets


def choose_candidates(
    candidates: np.ndarray, springs: Bundle, stiffness: float, limbs: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The index of each part's candidate in the best whole pose, and each candidate's log share of all poses.

    `limbs` adds to the score of each (part, parent's candidate, own candidate).
    """
    places, parents, rests = candidates[..., :2], springs["parents"], springs["rests"]
    strains = _measured(places[:, None] - places[parents][:, :, None], rests.shape[1] == 1) - rests[:, None, None]
    # A heavy tail, so that a hidden part's wild guess cannot drag its neighbours away.
    tables = -3 * stiffness * np.log1p(np.einsum("pabi,pij,pabj->pab", strains, springs["precisions"], strains) / 4)
    tables, heights = np.nan_to_num(tables) + limbs, candidates[..., 2]
    scores = np.where(heights > 0, np.log(heights + 1e-300), -1e6)
    solved = MaxSum(parents, list(scores), lambda child, own: through_table(own, tables[child]))
    return np.array(solved.states()), log_marginals(parents, scores, tables)
