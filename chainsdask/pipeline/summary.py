"""A run of any length, boiled down on the cluster to what a report can show."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.records import Results
from chainsdask.measures.body import fewest_parts
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.measuring.sightings import Sifter
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.status import Failure
from chainsdask.report.assessment import RecordingCounts
from chainsdask.store.batches import BatchReader
from chainsdask.store.encounters import read_encounters
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

SCORE_BINS = 20
SHOWN_FRAMES = 8
FRAMES_A_TASK = 200_000
_MOST_FAILURES = 50
# Neighbouring frames are unsure together, so the frames shown are at least this far apart.
_APART = 30


class DoubtfulFrame(NamedTuple):
    certainty: float
    source: str
    number: int


class RunSummary(NamedTuple):
    scores: np.ndarray
    """(labels, SCORE_BINS) counts of rows."""
    doubtful: list[DoubtfulFrame]
    recordings: dict[str, RecordingCounts]
    failures: list[Failure]


def sifter_of(header: RunHeader) -> Sifter:
    """It keeps each instance apart, whether that is an identity or a rank."""
    return Sifter(header.finds == "parts", len(header.subject_names), header.threshold, is_linked=True)


def summarise_run(run: StoredRun, session: Session) -> RunSummary:
    sources = run.done_sources()
    shared = (run.folder, len(run.names), run.header.finds, sifter_of(run.header))
    pieces = session.map("summarise", _summarise, [(*shared, piece) for piece in pieces_of(sources, FRAMES_A_TASK)])
    recordings: dict[str, RecordingCounts] = defaultdict(RecordingCounts)
    for piece in pieces:
        for path, counts in piece.recordings.items():
            recordings[path].add(counts)
    for source in filter(run.has_identities, sources):
        recordings[source.path].doubts = sum(one.is_doubtful for one in read_encounters(run.folder, source))
    return RunSummary(
        scores=np.sum([piece.scores for piece in pieces], axis=0),
        doubtful=_least_certain([frame for piece in pieces for frame in piece.doubtful]),
        recordings=dict(recordings),
        failures=[failure for piece in pieces for failure in piece.failures][:_MOST_FAILURES],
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


def _summarise(folder: Path, labels: int, finds: str, sifter: Sifter, sources: Sequence[Source]) -> RunSummary:
    reader = BatchReader(folder)
    scores = np.zeros((labels, SCORE_BINS), int)
    doubtful: list[DoubtfulFrame] = []
    recordings: dict[str, RecordingCounts] = defaultdict(RecordingCounts)
    failures = [Failure(source.path, None, source.fault) for source in sources if source.fault]
    for source in sources:
        recordings[source.recording].failures += bool(source.fault)
        for results in reader.results(source):
            rows = results.rows
            recordings[source.recording].add(_counts(results, source, sifter))
            failures += [Failure(source.path, *fault) for fault in results.faults]
            del failures[_MOST_FAILURES:]
            bins = np.minimum(rows["score"] * SCORE_BINS, SCORE_BINS - 1).astype(int)
            np.add.at(scores, (rows["label"], bins), 1)
            certainty = certainties(rows, results.offsets, finds, sifter.min_score)
            least = np.argsort(certainty)[: SHOWN_FRAMES * _APART]
            doubtful += [DoubtfulFrame(float(certainty[i]), source.path, int(results.numbers[i])) for i in least]
            doubtful = _least_certain(doubtful)
    return RunSummary(scores, doubtful, dict(recordings), failures)


def _counts(results: Results, source: Source, sifter: Sifter) -> RecordingCounts:
    found = sifter.sightings(results, source)
    numbers = found.numbers[np.isfinite(found.points[..., 0]).sum(1) >= fewest_parts(sifter.parts)]
    scores = results.rows["score"]
    if not sifter.has_parts:  # A detector also lists boxes that it does not believe in.
        scores = scores[scores >= sifter.min_score]
    width, height = results.sizes.max(0, initial=0).tolist()
    return RecordingCounts(
        frames=len(results.numbers),
        failures=len(results.faults),
        with_subject=len(np.unique(numbers)),
        subjects=len(numbers),
        rows=len(scores),
        score_sum=float(scores.sum(dtype=float)),
        size=(width, height),
    )
