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
# Poses turn freely if more than this share face further than this from the usual way. A lower share trains more
# upright subjects upside down, and a higher one leaves more headings unlearned.
_TURNED_SHARE, _TURNED_DEGREES = 0.15, 45
# Comparing poses takes time and memory that grow with the square of their number.
_MOST_COMPARED = 200
# Mirrored poses pass if they are at most this many times as far from labelled ones as those are from each other.
_MIRRORED_MISFIT = 1.5
# A share of a pose's reach that is always allowed, since rigid poses lie so near each other that their ratio is noise.
_EXACT_MISFIT = 0.015
# The steadiest pair is among those seen at least this share as often as the pair that is seen most.
_MOSTLY_SEEN = 0.8
# In reference widths. A pose goes with no box that is further than the first from all its parts, and distances past the
# second count alike, so that a stray box does not upset the other pairs.
_FURTHEST_REFERENCE, _CAPPED_DISTANCE = 4, 8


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
    """The edges of the minimum spanning tree of (parts, parts) costs. A NaN cost is the highest."""
    weights = np.nan_to_num(costs, nan=1e9) + 1  # SciPy takes a weight of 0 for no edge.
    starts, ends = minimum_spanning_tree(weights).nonzero()
    return list(zip(starts.tolist(), ends.tolist()))


def mirror_order(parts: Sequence[str]) -> tuple[int, ...] | None:
    """Which part each becomes in a mirror, going by names. None if a name has a side but no one partner."""
    if unpaired(parts):
        return None
    return tuple(partner for (partner,) in _partners(parts))


def unpaired(parts: Sequence[str]) -> list[str]:
    """The parts whose names have a side, but do not pair with exactly one other."""
    partners = _partners(parts)
    return [part for i, part in enumerate(parts) if len(partners[i]) != 1 or partners[partners[i][0]] != [i]]


def _partners(parts: Sequence[str]) -> list[list[int]]:
    """For each part, those whose names are its opposite. One with no side is its own."""
    partners = []
    for i, part in enumerate(parts):
        opposites = _opposite_names(part)
        partners.append([j for j, name in enumerate(parts) if name.lower() in opposites] if opposites else [i])
    return partners


def _opposite_names(part: str) -> list[str]:
    """For each word of the name that may be a side: the name, in lower case, with that word turned round."""
    return [
        (part[: side.start()] + _OPPOSITE[side.group().lower()] + part[side.end() :]).lower()
        for side in _SIDE.finditer(part)
    ]


def chosen_order(parts: Sequence[str], pairs: str | None, known: tuple[int, ...] | None = None) -> tuple[int, ...]:
    """The order for a user who asks for mirroring, from `pairs` such as "ear1:ear2,paw1:paw2" or by names."""
    if pairs is None:
        if named := known or mirror_order(parts):
            return named
        raise UsageError("the parts' names do not show which are left and right; list them, as in pairs=ear1:ear2")
    order = list(range(len(parts)))
    for pair in filter(None, pairs.split(",")):
        names = [name.strip() for name in pair.split(":")]
        free = {part for i, part in enumerate(parts) if order[i] == i}
        if len(names) != 2 or len(free.intersection(names)) != 2:
            raise UsageError(f"wrong pair {pair!r}: give two of {', '.join(parts)}, each once, with a colon between")
        left, right = map(parts.index, names)
        order[left] = right
        order[right] = left
    return tuple(order)


def order_of_pairs(parts: Sequence[str], pairs: Sequence[tuple[str, str]]) -> tuple[int, ...]:
    """Which part each becomes in a mirror, from the `pairs` that a label file gives, and for the others by name."""
    partners = dict(pairs) | {right: left for left, right in pairs}
    others = [part for part in parts if part not in partners]
    partners |= {part: others[partner] for part, partner in zip(others, mirror_order(others) or ())}
    return tuple(parts.index(partners.get(part, part)) for part in parts)


def pairs_text(order: Sequence[int] | None, parts: Sequence[str]) -> str:
    return ",".join(f"{parts[i]}:{parts[j]}" for i, j in enumerate(order or ()) if i < j)


def as_complex(points: np.ndarray) -> np.ndarray:
    """(..., 2) points as x + iy, so that a rotation is a product."""
    return points[..., 0] + 1j * points[..., 1]


def centred(poses: np.ndarray) -> np.ndarray:
    return poses - np.nanmean(poses, 1, keepdims=True)


def turns_freely(poses: np.ndarray) -> bool:
    """Whether centred poses face all ways, as an animal does from above, rather than keeping one way up.

    An animal that is seen from the side faces left or right, and still keeps one way up.
    """
    return _has_many_headings(poses) and not _keeps_its_tilt(poses)


def _keeps_its_tilt(poses: np.ndarray) -> bool:
    """Whether the longest line between two parts that are mostly seen slopes alike, whichever side it points to."""
    lengths = distances(poses)
    seen = (lengths > 0).mean(0)
    usual = np.where(seen >= _MOSTLY_SEEN * seen.max(), np.nan_to_num(median(lengths)), 0)
    start, end = np.unravel_index(usual.argmax(), usual.shape)
    across, down = (poses[:, end] - poses[:, start])[lengths[:, start, end] > 0].T
    if not len(across):  # A pose of one part has no line.
        return False
    tilts = np.degrees(np.arctan2(down, np.abs(across)))
    return bool((np.abs(tilts - np.median(tilts)) > _TURNED_DEGREES).mean() <= _TURNED_SHARE)


def _has_many_headings(poses: np.ndarray) -> bool:
    return bool((turns(poses) > _TURNED_DEGREES).mean() > _TURNED_SHARE)


def turns(poses: np.ndarray) -> np.ndarray:
    """(n,) degrees between each centred pose's heading and the usual one."""
    shapes = np.nan_to_num(as_complex(poses))
    # The first singular vector is the Procrustes mean, and the angle of a pose's product with it is its heading.
    _, _, (mean_shape, *_) = np.linalg.svd(shapes, full_matrices=False)
    headings = shapes @ mean_shape.conj()
    return np.abs(np.angle(headings * headings.sum().conj(), deg=True))


def looks_right_mirrored(poses: np.ndarray, groups: np.ndarray, order: Sequence[int], free: bool) -> bool:
    """Whether mirrored centred poses lie about as near to labelled ones as those of other frame `groups` do.

    Poses that are `free` are turned to fit first. This fails for an animal that always faces one way, and for sides
    that the names do not show.
    """
    step = len(poses) // _MOST_COMPARED + 1
    labelled = as_complex(poses[::step])
    groups = groups[::step]
    if len(set(groups.tolist())) < 2:
        return False

    def misfit(shapes: np.ndarray) -> float:
        """The median, over the shapes, of the mean distance of their parts from the nearest labelled pose's."""
        tried = shapes[:, None]
        if free:
            best_turns = np.angle(np.nansum(labelled * tried.conj(), -1, keepdims=True))
            tried = tried * np.exp(1j * best_turns)
        gaps = np.abs(tried - labelled)
        shared_parts = np.isfinite(gaps).sum(-1)
        mean_gaps = np.nansum(gaps, -1) / np.maximum(shared_parts, 1)
        comparable = (groups[:, None] != groups) & (shared_parts > 0)
        return float(np.median(np.where(comparable, mean_gaps, np.inf).min(1)))

    mirrored = -labelled.conj()[:, list(order)]
    return misfit(mirrored) <= _MIRRORED_MISFIT * misfit(labelled) + _EXACT_MISFIT * np.nanmax(np.abs(labelled))


def steadiest_pair(poses: np.ndarray) -> tuple[int, int] | None:
    """The two parts whose distance varies least for its length, among those that are mostly both visible."""
    lengths = distances(poses)
    is_seen = lengths > 0
    seen_shares = is_seen.mean(0)
    if not seen_shares.max():
        return None
    logs = np.log(np.where(is_seen, lengths, np.nan))
    mean_deviations = np.nansum(np.abs(logs - median(logs)), 0) / np.maximum(is_seen.sum(0), 1)
    pairs = itertools.combinations(range(poses.shape[1]), 2)
    often_seen = [pair for pair in pairs if seen_shares[pair] >= _MOSTLY_SEEN * seen_shares.max()]
    return min(often_seen, key=lambda pair: mean_deviations[pair])


def pair_with_references(points: Sequence[np.ndarray], references: np.ndarray) -> list[tuple[int, int]]:
    """(pose, reference) pairs: each of the (m, 4) boxes goes with the pose that has a part nearest its centre."""
    if not len(points) or not len(references):
        return []
    if len(points) == len(references) == 1:
        return [(0, 0)]
    gaps = np.linalg.norm(np.array(points)[:, None] - boxes.centres(references)[None, :, None], axis=-1)
    costs = np.nanmin(gaps, -1) / boxes.widths(references)
    pairs = zip(*linear_sum_assignment(costs.clip(max=_CAPPED_DISTANCE)))
    return [(int(pose), int(box)) for pose, box in pairs if costs[pose, box] < _FURTHEST_REFERENCE]
