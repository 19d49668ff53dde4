"""The shape of a tree model: its nodes, each node's appearance types, and the springs between them.

As in Yang and Ramanan (2013), a node's type stands for the direction of its limb, and picks both a filter and a spring.
Long limbs get nodes of their own between the labelled parts. Lengths are in units.
"""

from typing import Any

import numpy as np

from chainsdask.core import poses
from chainsdask.core.method import Bundle
from chainsdask.pictorial.trees import rooted

_LONGEST_LINK, _MOST_LINKS = 1.1, 3
_SLACK = 0.12
# The springs already say much of where a node is, so its tether counts only in part.
_TETHER_WEIGHT, _TETHER_SLACK = 0.5, 0.3


def plan_nodes(shapes: np.ndarray, star: bool, referenced: bool) -> dict[str, Any]:
    """`parents`, and `blends` (nodes, parts), which gives the nodes from the parts of (n, parts, 2) poses.

    The root is the part nearest the reference, or else the most central one.
    """
    count, lengths = shapes.shape[1], poses.median(poses.distances(shapes))
    remoteness = poses.median(np.linalg.norm(shapes, axis=-1)) if referenced else np.nan_to_num(lengths, nan=1e3).sum(1)
    root = int(np.nanargmin(remoteness))
    parents = rooted([(root, part) for part in range(count)] if star else poses.spanning_tree(lengths), count, root)
    blends = list(np.eye(count))
    for part, parent in enumerate(parents[:count]):
        links = (
            1
            if parent < 0 or star
            else int(np.clip(np.round(np.nan_to_num(lengths[part, parent]) / _LONGEST_LINK), 1, _MOST_LINKS))
        )
        for link in range(1, links):
            blends.append(blends[parent] + (blends[part] - blends[parent]) * link / links)
            parents.append(parents[part])
            parents[part] = len(parents) - 1
    return {"parents": parents, "blends": np.array(blends)}


def nodes_of(pose: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """(..., nodes, 2) from (..., parts, 2). A node is hidden if a part that it lies by is."""
    return np.where((blends > 0) @ np.isnan(pose), np.nan, blends @ np.nan_to_num(pose))


def limbs_of(nodes: np.ndarray, parents: list[int]) -> np.ndarray:
    """Each node's offset from its parent, and the root's from its first child."""
    others = [
        parent if parent >= 0 else next((i for i, p in enumerate(parents) if p == node), node)
        for node, parent in enumerate(parents)
    ]
    return nodes - nodes[..., others, :]


def types_of(limbs: np.ndarray, rests: np.ndarray) -> np.ndarray:
    """The nearest of each node's (nodes, types, 2) rest offsets; the first, for a limb that is hidden."""
    return np.nan_to_num(((limbs[..., None, :] - rests) ** 2).sum(-1)).argmin(-1)


def fit_springs(nodes: np.ndarray, parents: list[int], count: int) -> Bundle:
    """From (n, nodes, 2) poses: each type's spring to its parent and tether to the reference, and `pairings`.

    `pairings[node, parent's type, type]` is the log chance of the type, given the parent's.
    """
    from sklearn.cluster import kmeans_plusplus

    limbs, rests = limbs_of(nodes, parents), np.zeros((len(parents), count, 2))
    for node, own in enumerate(limbs.swapaxes(0, 1)):
        if len(own := own[np.isfinite(own[:, 0])]):
            rests[node] = kmeans_plusplus(np.tile(own, (count // len(own) + 1, 1)), count, random_state=0)[0]
    for _ in range(10):
        members = (types_of(limbs, rests)[..., None] == np.arange(count)) & np.isfinite(limbs[..., :1])
        sizes = members.sum(0)[..., None]
        rests = np.where(sizes > 0, np.einsum("vnt,vnk->ntk", members, np.nan_to_num(limbs)) / sizes.clip(1), rests)
    strains = np.nan_to_num(limbs[:, :, None] - rests)
    spreads = np.einsum("vnt,vntk->ntk", members, strains**2) / sizes.clip(1) + _SLACK**2
    together = np.einsum("vnu,vnt->nut", members[:, parents].astype(float), members) + 0.5
    homes = np.einsum("vnt,vnk->ntk", members, np.nan_to_num(nodes)) / sizes.clip(1)
    roaming = np.einsum("vnt,vntk->ntk", members, np.nan_to_num(nodes[:, :, None] - homes) ** 2) / sizes.clip(1)
    return {
        "rests": rests,
        "stiffness": 0.5 / spreads,
        "pairings": np.log(together / together.sum(2, keepdims=True)),
        "homes": homes,
        "tethers": _TETHER_WEIGHT * 0.5 / (roaming + _TETHER_SLACK**2),
    }
