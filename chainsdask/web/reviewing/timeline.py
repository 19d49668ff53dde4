"""Where a recording needs a look: its scores over time, its gaps, and its doubtful encounters."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from chainsdask.core.records import Results
from chainsdask.linking.corrections import corrected_instance
from chainsdask.linking.encounters import Encounter
from chainsdask.store.encounters import read_encounters
from chainsdask.store.headers import RunHeader
from chainsdask.web.reviewing.poses import is_shown
from chainsdask.web.reviewing.recordings import Recording

LOW_SCORE = 0.5
NOTHING = -1.0
"""In place of the score of a frame in which nothing was found."""
# Bad frames that are fewer than this many apart are one event. More makes fewer stops, each of which is longer.
_SAME_EVENT = 12

Kind = Literal["encounter", "gap", "low"]
KINDS: tuple[Kind, ...] = ("encounter", "gap", "low")


class Event(msgspec.Struct, frozen=True):
    kind: Kind
    first: int
    last: int
    instances: list[int] = []
    certainty: float | None = None


class Bins(msgspec.Struct, frozen=True):
    """A stretch of a recording, cut into equal bins."""

    means: list[float | None]
    lowest: list[float | None]
    events: dict[Kind, list[int]]
    """The bins that each kind of event touches."""
    counts: dict[Kind, int]
    """In the whole recording."""
    share_read: float


def frame_scores(results: Results, header: RunHeader) -> np.ndarray:
    """(frames,) the mean score of each frame's least sure instance, or NOTHING."""
    shown = is_shown(results, header)
    rows = results.rows[shown]
    frames = results.for_each_row(np.arange(len(results.numbers)))[shown]
    starts = np.flatnonzero(np.diff(frames, prepend=-1) | np.diff(rows["instance"], prepend=-1))
    scores = np.full(len(results.numbers), np.inf)
    if len(rows):
        means = np.add.reduceat(rows["score"], starts) / np.diff(starts, append=len(rows))
        np.minimum.at(scores, frames[starts], means)
    return np.where(np.isfinite(scores), scores, NOTHING)


def doubtful_encounters(recording: Recording) -> list[Encounter]:
    if not recording.video or not recording.has_identities:
        return []
    return [one for one in read_encounters(recording.run.folder, recording.video) if one.is_doubtful]


class Timeline:
    """It is read a batch at a time, and can be drawn at any moment. It takes four bytes a frame."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._scores = np.full(len(recording.span), np.nan, np.float32)
        self._batches: list[range] = []
        self._read: set[range] = set()
        self._basis: object = None
        self._encounters: list[Event] = []
        self.catch_up()

    def catch_up(self) -> None:
        """Notice new results and corrections."""
        basis = (self.recording.is_done, self.recording.corrections())
        if basis != self._basis:
            self._basis = basis
            self._read = set()
            self._encounters = list(self._as_corrected(doubtful_encounters(self.recording)))
        self._batches = self.recording.batch_spans()

    def read_more(self) -> bool:
        """Returns whether there was more."""
        read = self._read  # A correction meanwhile starts another set, which must not get this batch.
        batch = next((batch for batch in self._batches if batch not in read), None)
        if batch is None:
            return False
        for results in self.recording.results(batch):
            self._scores[results.numbers - self.recording.span.start] = frame_scores(results, self.recording.run.header)
        read.add(batch)
        return True

    def bins(self, positions: range, count: int) -> Bins:
        span = self.recording.span
        scores = self._scores[positions.start - span.start : positions.stop - span.start]
        count = min(count, max(len(scores) // self.recording.stride, 1))
        starts = np.arange(count) * len(scores) // count
        known = np.add.reduceat(np.isfinite(scores), starts, dtype=int)
        means = np.add.reduceat(np.nan_to_num(scores).clip(0), starts) / np.maximum(known, 1)
        lowest = np.fmin.reduceat(scores, starts).clip(0)
        events = self.events()
        touched = {kind: np.zeros(count, bool) for kind in KINDS}
        for event in events:
            if event.last >= positions.start and event.first < positions.stop:
                first, last = ((end - positions.start) * count // len(scores) for end in (event.first, event.last))
                touched[event.kind][max(first, 0) : last + 1] = True
        return Bins(
            means=_listed(means, known),
            lowest=_listed(lowest, known),
            events={kind: np.flatnonzero(flags).tolist() for kind, flags in touched.items()},
            counts={kind: sum(event.kind == kind for event in events) for kind in KINDS},
            share_read=len(self._read.intersection(self._batches)) / len(self._batches) if self._batches else 1,
        )

    def events(self) -> list[Event]:
        """In order of their first frames."""
        scores = self._scores
        low = self._stretches("low", (scores >= 0) & (scores < LOW_SCORE))
        events = [*self._encounters, *low, *self._stretches("gap", scores == NOTHING)]
        # An animal's doubtful absence may leave its frames empty too, and then says more.
        distinct = {(event.kind, event.first): event for event in reversed(events)}
        return sorted(distinct.values(), key=lambda event: event.first)

    def _stretches(self, kind: Kind, flags: np.ndarray) -> list[Event]:
        positions = np.flatnonzero(flags) + self.recording.span.start
        apart = _SAME_EVENT * self.recording.stride if self.recording.video else 0
        firsts = positions[np.diff(positions, prepend=-np.inf) > apart].tolist()
        lasts = positions[np.diff(positions, append=np.inf) > apart].tolist()
        return [Event(kind, first, last) for first, last in zip(firsts, lasts)]

    def _as_corrected(self, encounters: Sequence[Encounter]) -> Iterator[Event]:
        corrections = self.recording.corrections()
        for one in encounters:
            instances = {corrected_instance(instance, one.first, corrections) for instance in one.instances}
            if remaining := sorted(instance for instance in instances if instance is not None):
                yield Event(one.kind, one.first, one.last, remaining, one.certainty)


def _listed(values: np.ndarray, known: np.ndarray) -> list[float | None]:
    return [round(value, 3) if count else None for value, count in zip(values.tolist(), known.tolist())]
