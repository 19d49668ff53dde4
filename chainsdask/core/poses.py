"""What labelled poses say about an object, before any image is read.

Poses are (n, parts, 2) arrays, with NaN where a part is not visible.
"""

import itertools
import re
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import minimum_spanning_tree

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance

# "left" anywhere; a lone l or r between separators; or a capital that starts a word, as in earL and pawLH.
_SIDE = re.compile(r"(?i:left|right)|(?<![a-zA-Z])[lr](?![a-zA-Z])|(?<![A-Z])[LR](?![a-z])|(?<=[FH])[LR](?![a-zA-Z])")
_OPPOSITE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_MOST_COMPARED = 200


def posed(instances: Sequence[Instance]) -> list[np.ndarray]:
    """The points of the instances that have any."""
    return [one.points for one in instances if one.points is not None and np.isfinite(one.points).any()]


def median(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """The median of the values that are not NaN, and NaN where none is."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.nanmedian(values, axis)


def distances(poses: np.ndarray) -> np.ndarray:
    """(n, parts, parts) distances between the parts of each pose."""
    return np.linalg.norm(poses[:, :, None] - poses[:, None], axis=-1)


def spanning_tree(costs: np.ndarray) -> list[tuple[int, int]]:
    """The edges of the minimum spanning tree. A NaN cost is the highest."""
    return list(zip(*(ends.tolist() for ends in minimum_spanning_tree(np.nan_to_num(costs, nan=1e9) + 1).nonzero())))


def mirror_order(parts: Sequence[str]) -> tuple[int, ...] | None:
    """Which part each becomes in a mirror, going by names. None if a name has a side but no one partner."""
    lowered, order = [part.lower() for part in parts], []
    for i, part in enumerate(parts):
        sides = list(_SIDE.finditer(part))
        names = [(part[: s.start()] + _OPPOSITE[s.group().lower()] + part[s.end() :]).lower() for s in sides]
        partners = [j for j, name in enumerate(lowered) if name in names]
        if sides and len(partners) != 1:
            return None
        order.append(partners[0] if sides else i)
    return tuple(order) if all(order[j] == i for i, j in enumerate(order)) else None


def chosen_order(parts: Sequence[str], pairs: str | None, known: tuple[int, ...] | None = None) -> tuple[int, ...]:
    """The order for a user who asks for mirrored copies, from `pairs` such as "ear1:ear2,paw1:paw2" or by names."""
    if pairs is None:
        if named := known or mirror_order(parts):
            return named
        raise UsageError("the parts' names do not show which are left and right; list them, as in pairs=ear1:ear2")
    order = list(range(len(parts)))
    for pair in filter(None, pairs.split(",")):
        ends = [parts.index(name.strip()) for name in pair.split(":") if name.strip() in parts]
        if len(ends) != 2 or any(order[end] != end for end in ends):
            raise UsageError(f"wrong pair {pair!r}: give two of {', '.join(parts)}, each once, with a colon between")
        order[ends[0]], order[ends[1]] = ends[1], ends[0]
    return tuple(order)


def order_of_pairs(parts: Sequence[str], pairs: Sequence[tuple[str, str]]) -> tuple[int, ...]:
    """Which part each becomes in a mirror, from the left and right `pairs` that a label file gives."""
    partners = dict(pairs) | {right: left for left, right in pairs}
    return tuple(parts.index(partners.get(part, part)) for part in parts)


def pairs_text(order: Sequence[int] | None, parts: Sequence[str]) -> str:
    return ",".join(f"{parts[i]}:{parts[j]}" for i, j in enumerate(order or ()) if i < j)


def _complex(poses: np.ndarray) -> np.ndarray:
    return poses[..., 0] + 1j * poses[..., 1]


def centred(poses: np.ndarray) -> np.ndarray:
    return poses - np.nanmean(poses, 1, keepdims=True)


def turns_freely(poses: np.ndarray) -> bool:
    """Whether centred poses face all ways, as an animal does from above, rather than keeping one way up."""
    shapes = np.nan_to_num(_complex(poses))
    typical = np.linalg.svd(shapes, full_matrices=False)[2][0]
    headings = shapes @ typical.conj()
    return bool((np.abs(np.angle(headings * headings.sum().conj())) > np.radians(45)).mean() > 0.15)


def looks_right_mirrored(poses: np.ndarray, runs: np.ndarray, order: Sequence[int], free: bool) -> bool:
    """Whether mirrored centred poses lie about as near to labelled ones as those of different runs do to each other.

    This fails for an animal that always faces one way, and for sides that the names do not show.
    """
    step = len(poses) // _MOST_COMPARED + 1
    shapes, runs = _complex(poses[::step]), runs[::step]
    if len(set(runs.tolist())) < 2:
        return False

    def misfit(these: np.ndarray) -> float:
        a, b = these[:, None], shapes[None]
        if free:
            a = a * np.exp(1j * np.angle(np.nansum(b * a.conj(), -1, keepdims=True)))
        gaps = np.abs(a - b)
        mean = np.nansum(gaps, -1) / np.maximum(np.isfinite(gaps).sum(-1), 1)
        comparable = (runs[:, None] != runs) & np.isfinite(gaps).any(-1)
        return float(np.median(np.where(comparable, mean, np.inf).min(1)))

    return misfit(-shapes.conj()[:, list(order)]) <= 1.5 * misfit(shapes) + 1e-9


def steadiest_pair(poses: np.ndarray) -> tuple[int, int] | None:
    """The two parts whose distance varies least for its length, among those that are mostly both visible."""
    lengths = distances(poses)
    seen, pairs = (lengths > 0).mean(0), list(itertools.combinations(range(poses.shape[1]), 2))
    if not pairs or not seen.max():
        return None
    logs = np.log(np.where(lengths > 0, lengths, np.nan))
    wobble = np.nansum(np.abs(logs - median(logs)), 0) / np.maximum((lengths > 0).sum(0), 1)
    return min((pair for pair in pairs if seen[pair] >= 0.8 * seen.max()), key=lambda pair: wobble[pair])


def pair_with_references(points: Sequence[np.ndarray], references: np.ndarray) -> list[tuple[int, int]]:
    """(pose, reference) pairs: each box goes with the pose that has a part nearest its centre."""
    if not len(points) or not len(references):
        return []
    gaps = np.linalg.norm(np.array(points)[:, None] - boxes.centres(references)[None, :, None], axis=-1)
    costs = np.nanmin(gaps, -1) / references[:, 2]
    alone = costs.size == 1
    return [(int(i), int(j)) for i, j in zip(*linear_sum_assignment(costs.clip(max=8))) if alone or costs[i, j] < 4]
