"""Tracks against labelled identities."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.core.records import boxes_of
from chainsdask.evaluation.candidates import LEAST_OVERLAP, box_candidates
from chainsdask.evaluation.identities import IdentityCounts, count_identities


@dataclasses.dataclass(frozen=True)
class TrackCounts:
    """Sums over frames, which can be added over sequences."""

    frames: int = 0
    held: int = 0
    """The labelled boxes that the track of their own identity overlaps enough."""
    overlap: float = 0.0
    """The sum of their IoUs with that track."""
    identities: IdentityCounts = dataclasses.field(default_factory=IdentityCounts)

    @property
    def boxes(self) -> int:
        """The labelled boxes of the identities that were tracked."""
        return self.identities.individuals

    def __add__(self, other: "TrackCounts") -> "TrackCounts":
        return TrackCounts(
            frames=self.frames + other.frames,
            held=self.held + other.held,
            overlap=self.overlap + other.overlap,
            identities=self.identities + other.identities,
        )

    def figures(self) -> dict[str, Any]:
        total = max(self.boxes, 1)
        own = {"frames": self.frames, "boxes": self.boxes}
        own_tracks = {"overlap_50": self.held / total, "mean_iou": self.overlap / total}
        identities = self.identities.figures()
        del identities["individuals"]  # They are the boxes.
        return own | own_tracks | identities


def count_track(
    frames: Sequence[tuple[np.ndarray, Sequence[Instance]]], identities: set[int], threshold: float
) -> TrackCounts:
    """Counts over one sequence's (rows, labels) in order, for the labelled objects whose identities were tracked.

    A track below `threshold` says that its object is not in view.
    """
    held = 0
    overlap = 0.0
    candidates = []
    for all_rows, instances in frames:
        rows = all_rows[np.isfinite(all_rows["x"])]
        tracked = [truth for truth in instances if truth.identity in identities and truth.box]
        truths = [truth for truth in tracked if not (truth.difficult or truth.crowd)]
        true_identities = np.array([truth.identity for truth in truths], int)
        overlaps = boxes.overlaps(np.reshape([truth.box for truth in truths], (-1, 4)), boxes_of(rows))
        with_own_track = np.where(true_identities[:, None] == rows["instance"], overlaps, 0).max(1, initial=0)
        held += int((with_own_track >= LEAST_OVERLAP).sum())
        overlap += float(with_own_track.sum())
        candidates.append(box_candidates(rows[rows["score"] >= threshold], tracked))
    counts = count_identities(candidates, is_linked=True, given={identity: identity for identity in identities})
    return TrackCounts(len(frames), held, overlap, counts)


def track_summary(sequences: Mapping[str, TrackCounts]) -> dict[str, Any]:
    """The figures of all the sequences together, and of each, from their `count_track`."""
    each = {name: counts.figures() for name, counts in sequences.items()}
    return sum(sequences.values(), TrackCounts()).figures() | {"sequences": each}
