"""Which parts to join with lines, for a model whose labels did not say."""

import itertools
import re
import warnings
from collections.abc import Sequence

import numpy as np

from chainsdask.core.poses import distances, mirror_order, spanning_tree

# A bone keeps its ends close in nearly every pose, where two paws are close only now and then.
_PERCENTILE = 90
# By this much, parts that are numbered in turn count as nearer, and parts on opposite sides as further.
_BY_NAME = 3
# By this much, parts with no side count as nearer to each other, so that the spine does not run through a leg.
_SPINE = 2


def guessed_skeleton(parts: Sequence[str], poses: np.ndarray) -> list[tuple[int, int]]:
    """The shortest tree over the parts of (n, parts, 2) poses, with each line's mirror image so that sides match."""
    if not len(poses):
        return []
    with warnings.catch_warnings(action="ignore"):  # Of pairs that are never seen together.
        costs = np.nanpercentile(distances(poses), _PERCENTILE, axis=0)
    mirror = list(mirror_order(parts) or range(len(parts)))
    costs = np.fmax(costs, costs[np.ix_(mirror, mirror)])
    numbered = [re.fullmatch(r"(.*?)(\d+)", part) for part in parts]
    for (i, this), (j, that) in itertools.permutations(enumerate(numbered), 2):
        if mirror[i] == j:
            costs[i, j] *= _BY_NAME
        elif this and that and this[1] == that[1] and abs(int(this[2]) - int(that[2])) == 1:
            costs[i, j] /= _BY_NAME
        elif mirror[i] == i and mirror[j] == j:
            costs[i, j] /= _SPINE
    tree = [edge for edge in spanning_tree(costs) if np.isfinite(costs[edge])]
    mirrored = [(mirror[start], mirror[end]) for start, end in tree]
    return sorted({(min(edge), max(edge)) for edge in tree + mirrored})
