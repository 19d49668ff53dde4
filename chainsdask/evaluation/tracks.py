"""Tracks against labelled identities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.core.records import boxes_of

_LEAST_OVERLAP = 0.5


def count_track(
    frames: Sequence[tuple[np.ndarray, Sequence[Instance]]], identities: set[int], threshold: float
) -> dict[str, float]:
    """Counts over one sequence's (rows, labels) in order, for the labelled objects whose identities were tracked.

    `held` compares each track with its own identity's box. The rest follow CLEAR MOT, in which an object keeps its last
    track while they still overlap, and a track below `threshold` has said that its object is not in view.
    """
    counts = dict.fromkeys(("frames", "boxes", "held", "overlap", "misses", "false", "switches"), 0.0)
    last: dict[int, int] = {}
    for rows, instances in frames:
        truths = [one for one in instances if one.identity in identities and one.box and not one.difficult]
        rows, ids = rows[np.isfinite(rows["x"])], np.array([one.identity for one in truths], int)
        overlaps = boxes.overlaps(np.reshape([one.box for one in truths], (-1, 4)), boxes_of(rows))
        own = (overlaps * (ids[:, None] == rows["instance"])).max(1, initial=0)
        shown = rows["score"] >= threshold
        overlaps, tracks = overlaps[:, shown], rows["instance"][shown]
        kept = np.array([last.get(identity, identity) for identity in ids.tolist()], int)[:, None] == tracks
        merit = np.where(overlaps >= _LEAST_OVERLAP, overlaps + len(truths) * kept, 0)
        pairs = [(int(ids[i]), int(tracks[j])) for i, j in zip(*linear_sum_assignment(-merit)) if merit[i, j]]
        switches = sum(last.get(identity, identity) != track for identity, track in pairs)
        last |= dict(pairs)
        found = (
            1,
            len(truths),
            (own >= _LEAST_OVERLAP).sum(),
            own.sum(),
            len(truths) - len(pairs),
            len(tracks) - len(pairs),
            switches,
        )
        counts = {key: counts[key] + float(value) for key, value in zip(counts, found)}
    return counts


def track_summary(sequences: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    def figures(counts: Mapping[str, float]) -> dict[str, Any]:
        total = max(counts["boxes"], 1)
        return {
            "frames": int(counts["frames"]),
            "boxes": int(counts["boxes"]),
            "overlap_50": counts["held"] / total,
            "mean_iou": counts["overlap"] / total,
            "identity_switches": int(counts["switches"]),
            "mota": 1 - (counts["misses"] + counts["false"] + counts["switches"]) / total,
        }

    totals = {key: sum(counts[key] for counts in sequences.values()) for key in next(iter(sequences.values()))}
    return figures(totals) | {"sequences": {name: figures(counts) for name, counts in sequences.items()}}
