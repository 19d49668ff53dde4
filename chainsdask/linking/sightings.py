"""Poses and boxes in one form, so that one linker serves both. Points are complex numbers, x + iy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A pose counts as at least this many of its tolerances long, since it may have one part, or few in view.
_LEAST_LENGTH = 6.0
# Even a part with no score has some say, so that any two poses can be compared.
_LEAST_WEIGHT = 0.02
_BOX_CORNERS = np.array([0, 1, 1 + 1j, 1j])


class SeenFrame(NamedTuple):
    number: int
    area: float
    """In square pixels."""
    table: np.ndarray
    """(individuals, parts, candidates) rows. A box is one part with one candidate."""
    looks: np.ndarray
    """(individuals, bytes), as `looks.describe` gives them. There are no bytes if they were not kept."""


class Sightings(NamedTuple):
    """The poses or boxes of some frames, in order of time. The arrays are (n,) but for two."""

    times: np.ndarray
    """The position of its frame among those that the run covers."""
    points: np.ndarray
    """(n, parts) a pose's parts, or a box's corners."""
    weights: np.ndarray
    """(n, parts) how far to trust each point."""
    centres: np.ndarray
    lengths: np.ndarray
    """In pixels: the unit of its moves."""
    scores: np.ndarray
    """From 0 to 1."""
    classes: np.ndarray

    def chosen(self, which: np.ndarray) -> "Sightings":
        return Sightings(*(values[which] for values in self))

    def then(self, later: "Sightings") -> "Sightings":
        return Sightings(*(np.concatenate(both) for both in zip(self, later)))

    def apart(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """The distances between the centres of pairs of sightings, in their lengths."""
        return 2 * np.abs(self.centres[these] - self.centres[those]) / (self.lengths[these] + self.lengths[those])


def poses_in(rows: np.ndarray, parts: int) -> np.ndarray:
    """A frame's rows as an (individuals, parts, candidates) table, without individuals that have no place."""
    table = rows.reshape(len(set(rows["instance"].tolist())), parts, -1)
    return table[np.isfinite(table["x"][..., 0]).any(1)]


def boxes_in(rows: np.ndarray, threshold: float) -> np.ndarray:
    """The same for the boxes that reach the threshold."""
    return rows[rows["score"] >= threshold].reshape(-1, 1, 1)


def joined(tables: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, which is slow for many small arrays that have fields."""
    rows = np.frombuffer(bytearray().join(table.tobytes() for table in tables), tables[0].dtype)
    return rows.reshape(-1, *tables[0].shape[1:])


def are_boxes(rows: np.ndarray) -> bool:
    return bool(np.isfinite(rows["width"]).any())


def scores_of(rows: np.ndarray) -> np.ndarray:
    """(n,) for (n, parts) rows. A pose goes by its better half, since the other may be hidden."""
    if are_boxes(rows):
        return 0.8 + 0.2 * rows["score"][:, 0].astype(float)  # None is faint: they have passed the model's threshold.
    return np.sort(rows["score"], 1)[:, rows.shape[1] // 2 :].mean(1, dtype=float)


def sightings_of(rows: np.ndarray, times: np.ndarray, as_boxes: bool) -> Sightings:
    """From (n, parts) rows, which are each individual's first choices."""
    places = (rows["x"] + 1j * rows["y"]).astype(complex)
    if as_boxes:
        points = places - (0.5 + 0.5j) + rows["width"] * _BOX_CORNERS.real + 1j * rows["height"] * _BOX_CORNERS.imag
        lengths = np.sqrt(rows["width"] * rows["height"], dtype=float)[:, 0].clip(1)
        classes = rows["label"][:, 0].astype(np.int64)
        return Sightings(times, points, np.ones(points.shape), points.mean(1), lengths, scores_of(rows), classes)
    has_place = np.isfinite(places)
    weights = np.where(has_place, rows["score"].astype(float).clip(_LEAST_WEIGHT), 0)
    centres = np.nansum(places * weights, 1) / weights.sum(1)
    points = np.where(has_place, places, centres[:, None])
    # For parts that are spread evenly along a line, this is its length. A stray one changes it little.
    spans = 3.5 * (np.abs(points - centres[:, None]) * weights).sum(1) / weights.sum(1)
    lengths = np.fmax(spans, _LEAST_LENGTH * np.fmax.reduce(rows["tolerance"], 1)).clip(1)
    classes = np.zeros(len(rows), np.int64)
    return Sightings(times, points, weights.clip(_LEAST_WEIGHT**2), centres, lengths, scores_of(rows), classes)


def gathered(frames: Sequence[SeenFrame], first_time: int, as_boxes: bool) -> tuple[Sightings, np.ndarray]:
    """The frames' sightings, and their (n, bytes) looks."""
    times = np.repeat(first_time + np.arange(len(frames)), [len(frame.table) for frame in frames])
    rows = joined([frame.table[..., 0] for frame in frames])
    return sightings_of(rows, times, as_boxes), np.concatenate([frame.looks for frame in frames])
