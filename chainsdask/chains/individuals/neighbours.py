"""Solving a frame's poses together: no animal is reported twice, and no two claim one paw."""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.core import poses
from chainsdask.networks.refiner.alignment import Alignment, Pose, Template
from chainsdask.networks.refiner.model import Refiner
from chainsdask.networks.refiner.sighting import Crowd

# All in lengths. Poses whose centres are this close are one animal. More merges animals that climb on each other.
_SAME_CENTRE = 0.15
# They are one, too, if this share of one's parts are near the other's same parts, or very near any of its parts.
_SHARED_PARTS, _NEAR, _VERY_NEAR = 0.6, 0.12, 0.05
# Two animals' parts that are this close are one paw. More would part paws that touch.
_SAME_PART = 0.035
# A rough pose is a neighbour between these distances, if its centre scores this much. A nearer one is the same animal.
_NEAREST_NEIGHBOUR, _FURTHEST_NEIGHBOUR, _LEAST_NEIGHBOUR = 0.22, 1.4, 0.35
# A claim that scores less than this is no claim, and is left alone.
_LEAST_CLAIM = 0.1


def share_a_centre(first: Alignment, second: Alignment) -> bool:
    return bool(np.linalg.norm(first.centre - second.centre) < _SAME_CENTRE * max(first.length, second.length))


def crowds(starts: Sequence[Pose], template: Template) -> list[Crowd | None]:
    """For each of the centroid network's poses, the neighbours that could be taken for it. None if it has none."""
    if not starts:
        return []
    points = np.array([start.points for start in starts])
    scores = np.array([start.scores[0] for start in starts])
    lengths = poses.distances(points).max((1, 2)).clip(min=template.lengths[0])
    middles = points.mean(1)
    apart = np.linalg.norm(middles[:, None] - middles, axis=-1) / lengths[:, None]
    is_neighbour = (apart > _NEAREST_NEIGHBOUR) & (apart < _FURTHEST_NEIGHBOUR) & (scores > _LEAST_NEIGHBOUR)
    both_sides = np.stack([points, points[:, list(template.flip_order)]], 1)
    return [
        Crowd(own, np.concatenate(both_sides[near])) if near.any() else None for own, near in zip(points, is_neighbour)
    ]


def distinct(proposals: Sequence[Proposal]) -> list[Proposal]:
    """The surest first, without those that repeat a surer one."""
    kept: list[Proposal] = []
    for proposal in sorted(proposals, key=lambda one: -one.presence * (1 + one.pose.scores.mean())):
        if not any(_repeats(proposal, surer) for surer in kept):
            kept.append(proposal)
    return kept


def _repeats(proposal: Proposal, surer: Proposal) -> bool:
    length = max(proposal.alignment.length, surer.alignment.length)
    if np.linalg.norm(proposal.alignment.centre - surer.alignment.centre) > length:
        return False
    points, scores = proposal.pose
    gaps = np.nan_to_num(np.linalg.norm(points[:, None] - surer.pose.points, axis=-1), nan=np.inf) / length
    is_shared = (gaps.diagonal() < _NEAR) | (gaps.min(1) < _VERY_NEAR)
    return share_a_centre(proposal.alignment, surer.alignment) or scores @ is_shared > _SHARED_PARTS * scores.sum()


def with_own_parts(proposals: Sequence[Proposal], partners: Sequence[int], refiner: Refiner | None) -> list[Proposal]:
    """Where two claim one part, the surer keeps it, and the other takes its next best place.

    A score rests on the chains or the limb that lead to the part from that animal's centre, and on its refiner's map.
    One animal's left paw looks like another's right, so a part's claims include those of its mirror partner.
    """
    solved = list(proposals)
    if len(solved) < 2:
        return solved
    points = np.array([one.pose.points for one in solved])
    scores = np.array([one.pose.scores for one in solved])
    lengths = np.array([one.alignment.length for one in solved])
    parts = np.arange(points.shape[1])
    losses = set()
    for rivals in (parts, np.array(partners)):
        # These are (claimant, rival, part).
        gaps = np.linalg.norm(points[:, None] - points[:, rivals], axis=-1)
        is_same = gaps < _SAME_PART * lengths[:, None, None]
        is_beaten = (scores[:, None] < scores[:, rivals]) & (scores[:, None] >= _LEAST_CLAIM)
        is_other = ~np.eye(len(solved), dtype=bool)[..., None]
        losses |= {(int(loser), int(part)) for loser, part in np.argwhere((is_same & is_beaten & is_other).any(1))}
    for loser, part in sorted(losses):
        solved[loser] = solved[loser].without(part, points[loser, part], refiner)
    return solved
