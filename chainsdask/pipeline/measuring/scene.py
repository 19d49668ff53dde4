"""A recording's own scale, zones and clock, from its arena and from what the file says of itself."""

import dataclasses
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.poses import as_complex
from chainsdask.io.arenas import Arena, polygon
from chainsdask.measures.body import mean_shape
from chainsdask.measures.kinematics import SHORTEST_REST
from chainsdask.measures.subjects import Ruler
from chainsdask.pipeline.measuring.plan import Plan, Recording
from chainsdask.pipeline.measuring.sightings import Overview, Sifter, look_over
from chainsdask.pipeline.measuring.timeline import Timeline
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import read_index

MOST_BINS = 100_000


class Scale(NamedTuple):
    pixel_aspect: float
    pixels_per_unit: float

    def converted(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) pixels as x + iy, in a unit that is the same across and down."""
        return as_complex(points * (np.array([self.pixel_aspect, 1]) / self.pixels_per_unit))


class Scene(NamedTuple):
    sifter: Sifter
    overview: Overview
    timeline: Timeline
    scale: Scale
    ruler: Ruler


def scene_of(plan: Plan, recording: Recording, reader: BatchReader) -> Scene | None:
    """None if the run has none of its frames."""
    source = recording.source
    if not source.batches:
        return None
    arena = recording.arena or Arena("*")
    settings = plan.settings
    try:
        index = read_index(plan.folder, source)
    except UnreadableError as error:
        raise UsageError(f"{source.path}: {error}") from None
    if index.times is None and not arena.frame_rate:
        raise UsageError(
            f"{source.path}: it does not say when its frames were taken. Give an --arena file whose [[arena]] for it "
            "has frames a second, as in frame_rate = 30"
        )
    aspect = arena.pixel_aspect or index.pixel_aspect
    scale = Scale(aspect, arena.scale(aspect) or 1.0)
    outline = polygon(arena.outline, aspect) if arena.outline else None
    sifter = Sifter(plan.finds == "parts", len(plan.names), settings.smoothing.min_score, plan.is_linked, outline)
    overview = look_over(reader, source, sifter)
    if not overview.frames:
        return None
    _require_in_view(plan, recording, overview.size, aspect)
    times = None if arena.frame_rate else index.times
    timeline = Timeline(overview.frames, times, arena.frame_rate or index.rate, settings.bin_seconds)
    if len(timeline.bins) > MOST_BINS:
        raise UsageError(f"--bin {settings.bin_seconds:g}: {source.path} would have more than {MOST_BINS:,} bins")
    jitters = overview.sample.jitters[np.isfinite(overview.sample.jitters)]
    jitter = float(np.median(jitters)) / scale.pixels_per_unit if len(jitters) else 0.0
    ruler = dataclasses.replace(
        plan.blank_ruler(recording.arena),
        shape=mean_shape(scale.converted(overview.sample.points[:, plan.centre_parts])),
        min_move=jitter if settings.min_move is None else settings.min_move,
        still_speed=jitter / SHORTEST_REST if settings.still_speed is None else settings.still_speed,
        zones={name: scale.converted(polygon(shape, aspect)) for name, shape in arena.zones.items()},
    )
    return Scene(sifter, overview, timeline, scale, ruler)


def _require_in_view(plan: Plan, recording: Recording, size: tuple[int, int], aspect: float) -> None:
    """A zone that no animal could be in was drawn for another camera, or in another unit."""
    arena = recording.arena
    if arena is None or not all(size):
        return
    shapes = {f"zones.{name}": shape for name, shape in arena.zones.items()}
    if arena.outline:
        shapes["outline"] = arena.outline
    for key, shape in shapes.items():
        corners = polygon(shape, aspect)
        place = f"{plan.arena_file}: arena {arena.title}, {key}"
        if (corners.min(0) >= size).any() or (corners.max(0) <= 0).any():
            raise UsageError(f"{place}: it lies outside the {size[0]} x {size[1]} pixels of {recording.source.path}")
        if np.ptp(corners, axis=0).max() <= 1:
            raise UsageError(f"{place}: it is no larger than a pixel; give pixels, and not shares of the frame")
