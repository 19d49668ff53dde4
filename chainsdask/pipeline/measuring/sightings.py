"""A recording's stored rows as the sure poses of its individuals, and a first look over them all."""

import dataclasses
from typing import NamedTuple

import numpy as np
from skimage.measure import points_in_poly

from chainsdask.core import boxes
from chainsdask.core.errors import UsageError
from chainsdask.core.records import Results, boxes_of, points_of
from chainsdask.core.sequences import evenly
from chainsdask.store.batches import BatchReader
from chainsdask.store.sources import Source

NOT_LINKED = (
    "it shows several individuals that are not linked over time, so nothing says which is which; "
    "detect again with --link, into another --out"
)
# The share of its size by which a box may wander on a still object. More hides more jitter, and cuts more corners.
BOX_JITTER = 0.1
_MOST_SAMPLED = 2000


class Sightings(NamedTuple):
    """An entry for each frame and individual with a sure point, in order of frames."""

    numbers: np.ndarray
    instances: np.ndarray
    points: np.ndarray
    """(n, parts, 2) pixels, NaN where doubtful. A box has one part, its centre."""
    jitters: np.ndarray
    """The pixels by which the detector may be off."""
    labels: np.ndarray
    """For a box, its class."""

    def take(self, chosen: np.ndarray) -> "Sightings":
        return Sightings(*(values[chosen] for values in self))

    def some(self, most: int) -> "Sightings":
        """Evenly spread."""
        return self.take(np.array(evenly(range(len(self.numbers)), most), int))

    @classmethod
    def joined(cls, some: list["Sightings"], parts: int) -> "Sightings":
        none = cls(np.zeros(0, int), np.zeros(0, int), np.zeros((0, parts, 2)), np.zeros(0), np.zeros(0, int))
        return cls(*map(np.concatenate, zip(none, *some)))


@dataclasses.dataclass(frozen=True)
class Sifter:
    """Which of a run's rows count."""

    has_parts: bool
    label_count: int
    """Of parts or classes. Any further labels are those of objects' part boxes."""
    min_score: float
    is_linked: bool
    outline: np.ndarray | None = None
    """(corners, 2) pixels. An individual with no point inside is a reflection, or someone else."""

    @property
    def parts(self) -> int:
        return self.label_count if self.has_parts else 1

    def sightings(self, results: Results, source: Source) -> Sightings:
        rows = results.rows
        is_sure = (rows["score"] >= self.min_score) & np.isfinite(rows["x"]) & (rows["label"] < self.label_count)
        rows = rows[is_sure]
        numbers = results.for_each_row(results.numbers)[is_sure].astype(np.int64)
        _, firsts, owners = np.unique((numbers << 32) + rows["instance"], return_index=True, return_inverse=True)
        points = np.full((len(firsts), self.parts, 2), np.nan)
        if self.has_parts:
            points[owners, rows["label"]] = points_of(rows)
            jitters = rows["tolerance"][firsts].astype(float)
        else:
            points[owners, 0] = boxes.centres(boxes_of(rows))
            jitters = BOX_JITTER * boxes.sizes(boxes_of(rows[firsts]))
        found = Sightings(numbers[firsts], rows["instance"][firsts], points, jitters, rows["label"][firsts])
        if self.outline is not None and len(firsts):
            flat = points.reshape(-1, 2)
            is_inside = points_in_poly(np.nan_to_num(flat), self.outline) & ~np.isnan(flat[:, 0])
            found = found.take(is_inside.reshape(-1, self.parts).any(1))
        if self.is_linked:
            return found
        if (np.diff(found.numbers) == 0).any():
            raise UsageError(f"{source.path}: {NOT_LINKED}")
        return found._replace(instances=np.zeros_like(found.instances))


class Presence(NamedTuple):
    first: int
    last: int
    """Frame numbers."""
    label: int


class Overview(NamedTuple):
    frames: range
    """The numbers of the frames that the run covers, at the step that it took, whether or not they could be read."""
    size: tuple[int, int]
    individuals: dict[int, Presence]
    sample: Sightings
    """Evenly spread."""
    unreadable: int


def look_over(reader: BatchReader, source: Source, sifter: Sifter) -> Overview:
    """Nothing in it depends on where the batches begin and end."""
    first = None
    last, step, unreadable, seen = 0, 0, 0, 0
    size = (0, 0)
    individuals: dict[int, Presence] = {}
    sample = Sightings.joined([], sifter.parts)
    ordinals = np.zeros(0, int)
    stride = 1
    for results in reader.results(source):
        numbers = np.concatenate([results.numbers, [number for number, _ in results.faults]]).astype(int)
        if not len(numbers):
            continue
        first = int(numbers.min()) if first is None else first
        last = int(numbers.max())
        step = int(np.gcd.reduce(numbers - first, initial=step))
        unreadable += len(results.faults)
        if len(results.sizes):
            width, height = results.sizes.max(0).tolist()
            size = (max(size[0], width), max(size[1], height))
        found = sifter.sightings(results, source)
        for instance in np.unique(found.instances).tolist():
            own = np.flatnonzero(found.instances == instance)
            earlier = individuals.get(instance) or Presence(int(found.numbers[own[0]]), 0, int(found.labels[own[0]]))
            individuals[instance] = earlier._replace(last=int(found.numbers[own[-1]]))
        ordinals = np.concatenate([ordinals, seen + np.arange(len(found.numbers))])
        seen += len(found.numbers)
        while seen > stride * _MOST_SAMPLED:
            stride *= 2
        is_kept = ordinals % stride == 0
        sample = Sightings.joined([sample, found], sifter.parts).take(is_kept)
        ordinals = ordinals[is_kept]
    frames = range(0) if first is None else range(first, last + 1, step or 1)
    return Overview(frames, size, individuals, sample, unreadable)
