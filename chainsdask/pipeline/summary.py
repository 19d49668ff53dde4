"""A run of any length, boiled down on the cluster to what a report can show."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import boxes_of, points_of
from chainsdask.core.sequences import evenly
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.session import Session
from chainsdask.store.runs import BatchReader, Source, StoredRun

SCORE_BINS = 20
SHOWN_FRAMES = 8
_FOLLOWED_SOURCES, _SAMPLED_FRAMES, _SAMPLED_ROWS = 3, 3000, 60_000
_MOST_FAILURES = 50
# Neighbouring frames are unsure together, so the frames shown are at least this far apart.
_APART = 30


class RunSummary(NamedTuple):
    scores: np.ndarray
    """(labels, SCORE_BINS) counts of rows."""
    doubtful: list[tuple[float, str, int]]
    """The certainty, source and number of the least certain frames."""
    samples: dict[str, np.ndarray]
    """For a few sequences, evenly spread rows of frame, time, instance, label, x, y and score."""
    failures: list[tuple[str, int | None, str]]
    failed: int


def summarise_run(run: StoredRun, session: Session) -> RunSummary:
    sources = run.done_sources()
    followed = evenly([source for source in sources if not source.still and source.frames], _FOLLOWED_SOURCES)
    strides = {source.path: -(-source.frames // _SAMPLED_FRAMES) for source in followed}
    shared = run.folder, len(run.names), run.header["finds"], run.header["threshold"], strides
    digests = session.map("summarise", _digest, [(*shared, piece) for piece in pieces_of(sources, 200_000)])
    samples = {path: np.vstack([one.samples[path] for one in digests if path in one.samples]) for path in strides}
    return RunSummary(
        np.sum([one.scores for one in digests], axis=0),
        _least_certain([frame for one in digests for frame in one.doubtful]),
        {path: rows[:: len(rows) // _SAMPLED_ROWS + 1] for path, rows in samples.items()},
        [failure for one in digests for failure in one.failures][:_MOST_FAILURES],
        sum(one.failed for one in digests),
    )


def certainties(rows: np.ndarray, offsets: np.ndarray, finds: str, threshold: float) -> np.ndarray:
    """For each frame: its lowest score or, for objects, how near a score comes to the threshold; with no rows, 1."""
    values = np.abs(rows["score"] - threshold) if finds == "objects" else rows["score"]
    return np.where(np.diff(offsets) > 0, np.minimum.reduceat(np.append(values, 1), offsets[:-1]), 1)


def _least_certain(frames: Sequence[tuple[float, str, int]]) -> list[tuple[float, str, int]]:
    kept: list[tuple[float, str, int]] = []
    for certainty, path, number in sorted(frames):
        if len(kept) < SHOWN_FRAMES and all(path != other or abs(number - at) >= _APART for _, other, at in kept):
            kept.append((certainty, path, number))
    return kept


def _digest(
    folder: Path, labels: int, finds: str, threshold: float, strides: dict[str, int], sources: Sequence[Source]
) -> RunSummary:
    reader, scores = BatchReader(folder), np.zeros((labels, SCORE_BINS), int)
    doubtful: list[tuple[float, str, int]] = []
    samples = {source.path: [np.zeros((0, 7))] for source in sources if source.path in strides}
    failures: list[tuple[str, int | None, str]] = [
        (source.path, None, source.fault) for source in sources if source.fault
    ]
    failed = len(failures)
    for source in sources:
        for results in reader.results(source):
            rows, failed = results.rows, failed + len(results.faults)
            failures = (failures + [(source.path, *fault) for fault in results.faults])[:_MOST_FAILURES]
            np.add.at(scores, (rows["label"], np.minimum(rows["score"] * SCORE_BINS, SCORE_BINS - 1).astype(int)), 1)
            sure = certainties(rows, results.offsets, finds, threshold)
            least = np.argsort(sure)[: SHOWN_FRAMES * _APART]
            doubtful = _least_certain(
                doubtful + [(float(sure[i]), source.path, int(results.numbers[i])) for i in least]
            )
            if source.path in strides:
                taken = results.for_each_row(np.arange(len(results.numbers)) % strides[source.path] == 0)
                taken &= (finds != "objects") | (rows["score"] >= threshold)
                places = points_of(rows) if finds == "parts" else boxes.centres(boxes_of(rows))
                columns = [
                    *map(results.for_each_row, (results.numbers, results.times)),
                    rows["instance"],
                    rows["label"],
                ]
                samples[source.path].append(np.column_stack([*columns, places, rows["score"]])[taken])
    return RunSummary(scores, doubtful, {path: np.vstack(some) for path, some in samples.items()}, failures, failed)
