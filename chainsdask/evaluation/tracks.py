"""Tracks against labelled identities."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.core.records import boxes_of

_LEAST_OVERLAP = 0.5


@dataclasses.dataclass
class _Counts:
    """Sums over frames. They are plain numbers by name outside this module, so that sequences can be added."""

    frames: float = 0.0
    boxes: float = 0.0
    """Labelled boxes of the identities that were tracked."""
    held: float = 0.0
    """Those that the track of their own identity overlaps enough."""
    overlap: float = 0.0
    """Their IoUs with that track."""
    misses: float = 0.0
    false: float = 0.0
    switches: float = 0.0

    def figures(self) -> dict[str, Any]:
        total = max(self.boxes, 1)
        return {
            "frames": int(self.frames),
            "boxes": int(self.boxes),
            "overlap_50": self.held / total,
            "mean_iou": self.overlap / total,
            "identity_switches": int(self.switches),
            "mota": 1 - (self.misses + self.false + self.switches) / total,
        }


def count_track(
    frames: Sequence[tuple[np.ndarray, Sequence[Instance]]], identities: set[int], threshold: float
) -> dict[str, float]:
    """Counts over one sequence's (rows, labels) in order, for the labelled objects whose identities were tracked.

    Misses, false tracks and switches follow CLEAR MOT. A track below `threshold` says that its object is not in view.
    """
    counts = _Counts()
    last_tracks = {identity: identity for identity in identities}
    for all_rows, instances in frames:
        rows = all_rows[np.isfinite(all_rows["x"])]
        truths = [truth for truth in instances if truth.identity in identities and truth.box and not truth.difficult]
        true_identities = np.array([truth.identity for truth in truths], int)
        overlaps = boxes.overlaps(np.reshape([truth.box for truth in truths], (-1, 4)), boxes_of(rows))
        with_own_track = np.where(true_identities[:, None] == rows["instance"], overlaps, 0).max(1, initial=0)
        counts.frames += 1
        counts.boxes += len(truths)
        counts.held += int((with_own_track >= _LEAST_OVERLAP).sum())
        counts.overlap += float(with_own_track.sum())

        shown = rows["score"] >= threshold
        matches = _matches(overlaps[:, shown], true_identities.tolist(), rows["instance"][shown], last_tracks)
        counts.misses += len(truths) - len(matches)
        counts.false += int(shown.sum()) - len(matches)
        counts.switches += sum(last_tracks[identity] != track for identity, track in matches)
        last_tracks.update(matches)
    return dataclasses.asdict(counts)


def _matches(
    overlaps: np.ndarray, identities: Sequence[int], tracks: np.ndarray, last_tracks: Mapping[int, int]
) -> list[tuple[int, int]]:
    """(identity, track) pairs, from (identities, tracks) IoUs. An object keeps its last track while they overlap."""
    is_last_track = np.array([last_tracks[identity] for identity in identities], int)[:, None] == tracks
    bonuses = np.where(is_last_track, len(identities), 0)  # As much as all the overlaps together.
    gains = np.where(overlaps >= _LEAST_OVERLAP, overlaps + bonuses, 0)
    return [(identities[i], int(tracks[j])) for i, j in zip(*linear_sum_assignment(-gains)) if gains[i, j]]


def track_summary(sequences: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    """The figures of all the sequences together, and of each, from their `count_track`."""
    names = [field.name for field in dataclasses.fields(_Counts)]
    totals = _Counts(**{name: sum(counts[name] for counts in sequences.values()) for name in names})
    return totals.figures() | {"sequences": {name: _Counts(**counts).figures() for name, counts in sequences.items()}}
