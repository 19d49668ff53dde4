"""The shape of a mixture of parts: its nodes, each node's appearance types, and the springs between them.

As in Yang and Ramanan (2013), a node's type stands for the direction of its limb, and picks both a filter and a spring.
Long limbs get nodes of their own between the labelled parts. Unlike theirs, springs are fitted apart from the filters,
as Gaussians. Lengths are in units.
"""

import dataclasses
import warnings

import numpy as np

from chainsdask.core import poses
from chainsdask.core.storable import Record
from chainsdask.pictorial.trees import rooted

# A limb is cut into links of about this length, up to a number. Shorter links see more of it, and add filters to score.
_LINK_LENGTH, _MOST_LINKS = 1.1, 3
# Added to a spring's standard deviation, in quadrature. More suits poses unlike the labelled ones, and guides less.
_SLACK = 0.12
# The springs already say much of where a node is, so its tether counts only in part, and is slacker.
_TETHER_WEIGHT, _TETHER_SLACK = 0.5, 0.3
# Added to the count of each pair of types, so that a pair that no label shows is unlikely, and not impossible.
_PRIOR_COUNT = 0.5
_KMEANS_ROUNDS = 10
# Stands for the distance between two parts that are never seen together.
_UNKNOWN_LENGTH = 1e3


@dataclasses.dataclass(frozen=True, eq=False)
class Tree(Record):
    """The first nodes are the labelled parts, and the rest lie along limbs."""

    parents: list[int]
    """Each node's parent, and -1 for the root."""
    blends: np.ndarray
    """(nodes, parts) each node as a weighted mean of the parts."""

    @property
    def part_count(self) -> int:
        return self.blends.shape[1]

    def depend_on(self, parts: np.ndarray) -> np.ndarray:
        """Whether each node's place depends on any part of a mask: (nodes,) from (parts,), or as `nodes_of`."""
        return (self.blends > 0) @ parts

    def nodes_of(self, pose: np.ndarray) -> np.ndarray:
        """(..., nodes, 2) from (..., parts, 2). A node is hidden if a part that it lies by is."""
        return np.where(self.depend_on(np.isnan(pose)), np.nan, self.blends @ np.nan_to_num(pose))

    def limbs_of(self, nodes: np.ndarray) -> np.ndarray:
        """(..., nodes, 2) each node's offset from its parent, and the root's from its first child."""
        other_ends = list(self.parents)
        root = self.parents.index(-1)
        other_ends[root] = self.parents.index(root) if root in self.parents else root
        return nodes - nodes[..., other_ends, :]


@dataclasses.dataclass(frozen=True, eq=False)
class Springs(Record):
    """For each node and type. A node of type t at p, whose parent is of type u at q, has the log probability

    type_log_probabilities[u, t] - stiffness[t] . (p - q - rests[t])^2 - tethers[t] . (p - reference - homes[t])^2
    """

    rests: np.ndarray
    """(nodes, types, 2)"""
    stiffness: np.ndarray
    """(nodes, types, 2)"""
    type_log_probabilities: np.ndarray
    """(nodes, parent's types, types)"""
    homes: np.ndarray
    """(nodes, types, 2)"""
    tethers: np.ndarray
    """(nodes, types, 2). They count only where there is a reference."""

    def types_of(self, limbs: np.ndarray) -> np.ndarray:
        """For (nodes, 2) limbs, the type whose rest is nearest. A limb that is hidden has the first."""
        return np.nan_to_num(((limbs[:, None] - self.rests) ** 2).sum(-1)).argmin(-1)


def plan_tree(shapes: np.ndarray, star: bool, referenced: bool) -> Tree:
    """A minimum spanning tree, or a star, over the parts of (n, parts, 2) poses.

    The root is the part nearest the reference, which is at the origin, or else the most central one.
    """
    part_count = shapes.shape[1]
    lengths = poses.median(poses.distances(shapes))
    if referenced:
        remoteness = poses.median(np.linalg.norm(shapes, axis=-1))
    else:
        remoteness = np.nan_to_num(lengths, nan=_UNKNOWN_LENGTH).sum(1)
    root = int(np.nanargmin(remoteness))
    if star:
        return Tree(rooted([(root, part) for part in range(part_count)], part_count, root), np.eye(part_count))

    parents = rooted(poses.spanning_tree(lengths), part_count, root)
    blends = list(np.eye(part_count))
    for part, parent in enumerate(parents[:part_count]):
        if part == root:
            continue
        links = int(np.clip(np.round(np.nan_to_num(lengths[part, parent]) / _LINK_LENGTH), 1, _MOST_LINKS))
        for link in range(1, links):
            # The new node goes between the part and whatever is its parent by now.
            blends.append(blends[parent] + (blends[part] - blends[parent]) * link / links)
            parents.append(parents[part])
            parents[part] = len(parents) - 1
    return Tree(parents, np.array(blends))


def fit_springs(tree: Tree, shapes: np.ndarray, type_count: int) -> Springs:
    """From (n, parts, 2) poses about their reference. A node's types are the k-means clusters of its limb."""
    nodes = tree.nodes_of(shapes)
    limbs = tree.limbs_of(nodes)
    rests = np.zeros((len(tree.parents), type_count, 2))
    is_member = np.zeros((len(shapes), len(tree.parents), type_count), bool)
    for node in range(len(tree.parents)):
        seen = np.flatnonzero(np.isfinite(limbs[:, node]).all(-1))
        if len(seen):
            rests[node], types = _kmeans(limbs[seen, node], type_count)
            is_member[seen, node, types] = True
    member_counts = is_member.sum(0)[..., None].clip(1)

    def mean_by_type(values: np.ndarray) -> np.ndarray:
        """(nodes, types, 2) from (n, nodes, types or 1, 2)."""
        return np.einsum("vnt,vntk->ntk", is_member, np.nan_to_num(values)) / member_counts

    limb_variances = mean_by_type((limbs[:, :, None] - rests) ** 2)
    homes = mean_by_type(nodes[:, :, None])
    home_variances = mean_by_type((nodes[:, :, None] - homes) ** 2)
    pair_counts = np.einsum("vnu,vnt->nut", is_member[:, tree.parents].astype(float), is_member) + _PRIOR_COUNT
    return Springs(
        rests=rests,
        stiffness=0.5 / (limb_variances + _SLACK**2),
        type_log_probabilities=np.log(pair_counts / pair_counts.sum(2, keepdims=True)),
        homes=homes,
        tethers=_TETHER_WEIGHT * 0.5 / (home_variances + _TETHER_SLACK**2),
    )


def _kmeans(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (count, 2) centres of (m, 2) points, and each point's cluster. With few points, some clusters are empty."""
    from scipy.cluster.vq import kmeans2
    from sklearn.cluster import kmeans_plusplus

    enough_points = np.tile(points, (count // len(points) + 1, 1))
    seeds, _ = kmeans_plusplus(enough_points, count, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        return kmeans2(points, seeds, _KMEANS_ROUNDS, minit="matrix")
