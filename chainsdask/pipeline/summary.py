"""A run of any length, boiled down on the cluster to what a report can show."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.records import SAMPLE, Results, boxes_of, points_of
from chainsdask.core.sequences import evenly
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.session import Session
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

SCORE_BINS = 20
SHOWN_FRAMES = 8
FRAMES_A_TASK = 200_000
_FOLLOWED_SOURCES, _SAMPLED_FRAMES, _SAMPLED_ROWS = 3, 3000, 60_000
_MOST_FAILURES = 50
# Neighbouring frames are unsure together, so the frames shown are at least this far apart.
_APART = 30


class DoubtfulFrame(NamedTuple):
    certainty: float
    source: str
    number: int


class Failure(NamedTuple):
    source: str
    number: int | None
    reason: str


class RunSummary(NamedTuple):
    scores: np.ndarray
    """(labels, SCORE_BINS) counts of rows."""
    doubtful: list[DoubtfulFrame]
    samples: dict[str, np.ndarray]
    """For a few sequences, evenly spread `SAMPLE` rows."""
    failures: list[Failure]
    failed: int


def summarise_run(run: StoredRun, session: Session) -> RunSummary:
    sources = run.done_sources()
    followed = evenly([source for source in sources if not source.still and source.frames], _FOLLOWED_SOURCES)
    strides = {source.path: math.ceil(source.frames / _SAMPLED_FRAMES) for source in followed}
    shared = (run.folder, len(run.names), run.header.finds, run.header.threshold, strides)
    pieces = session.map("summarise", _summarise, [(*shared, piece) for piece in pieces_of(sources, FRAMES_A_TASK)])
    samples = {}
    for path in strides:
        rows = np.concatenate([piece.samples[path] for piece in pieces if path in piece.samples])
        samples[path] = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    return RunSummary(
        scores=np.sum([piece.scores for piece in pieces], axis=0),
        doubtful=_least_certain([frame for piece in pieces for frame in piece.doubtful]),
        samples=samples,
        failures=[failure for piece in pieces for failure in piece.failures][:_MOST_FAILURES],
        failed=sum(piece.failed for piece in pieces),
    )


def certainties(rows: np.ndarray, offsets: np.ndarray, finds: str, threshold: float) -> np.ndarray:
    """For each frame: its lowest score or, for objects, how near a score comes to the threshold; with no rows, 1."""
    values = np.abs(rows["score"] - threshold) if finds == "objects" else rows["score"]
    lowest = np.minimum.reduceat(np.append(values, 1), offsets[:-1])
    return np.where(np.diff(offsets) > 0, lowest, 1)


def _least_certain(frames: Sequence[DoubtfulFrame]) -> list[DoubtfulFrame]:
    kept: list[DoubtfulFrame] = []
    for frame in sorted(frames):
        is_apart = all(frame.source != other.source or abs(frame.number - other.number) >= _APART for other in kept)
        if is_apart and len(kept) < SHOWN_FRAMES:
            kept.append(frame)
    return kept


def _summarise(
    folder: Path, labels: int, finds: str, threshold: float, strides: dict[str, int], sources: Sequence[Source]
) -> RunSummary:
    reader = BatchReader(folder)
    scores = np.zeros((labels, SCORE_BINS), int)
    doubtful: list[DoubtfulFrame] = []
    samples = {source.path: [np.empty(0, SAMPLE)] for source in sources if source.path in strides}
    failures = [Failure(source.path, None, source.fault) for source in sources if source.fault]
    failed = len(failures)
    for source in sources:
        for results in reader.results(source):
            rows = results.rows
            failed += len(results.faults)
            failures += [Failure(source.path, *fault) for fault in results.faults]
            del failures[_MOST_FAILURES:]
            bins = np.minimum(rows["score"] * SCORE_BINS, SCORE_BINS - 1).astype(int)
            np.add.at(scores, (rows["label"], bins), 1)
            certainty = certainties(rows, results.offsets, finds, threshold)
            least = np.argsort(certainty)[: SHOWN_FRAMES * _APART]
            doubtful += [DoubtfulFrame(float(certainty[i]), source.path, int(results.numbers[i])) for i in least]
            doubtful = _least_certain(doubtful)
            if source.path in strides:
                samples[source.path].append(_sampled(results, strides[source.path], finds, threshold))
    return RunSummary(
        scores, doubtful, {path: np.concatenate(some) for path, some in samples.items()}, failures, failed
    )


def _sampled(results: Results, stride: int, finds: str, threshold: float) -> np.ndarray:
    rows = results.rows
    samples = np.empty(len(rows), SAMPLE)
    samples["frame"] = results.for_each_row(results.numbers)
    samples["time"] = results.for_each_row(results.times)
    for name in ("instance", "label", "score"):
        samples[name] = rows[name]
    samples["x"], samples["y"] = (points_of(rows) if finds == "parts" else boxes.centres(boxes_of(rows))).T
    taken = results.for_each_row(np.arange(len(results.numbers)) % stride == 0)
    if finds == "objects":
        taken &= rows["score"] >= threshold
    return samples[taken]
