"""Paths and occupancy maps over the arena, and positions over time, each as PNG bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import PowerNorm
from scipy.ndimage import gaussian_filter

from chainsdask.linking.encounters import Encounter
from chainsdask.report.charts import as_png, new_figure
from chainsdask.report.colours import as_hex, individual_colour

# Up to this many individuals get an occupancy map each, and a place in the legend.
_MOST_MAPPED, _MOST_NAMED = 3, 12
_MOST_DRAWN, _MOST_MARKED = 100, 200
_CELLS = 64
_UNLINKED = "#1f6feb"
_DOUBT = "#b42318"


class Journey(NamedTuple):
    samples: np.ndarray
    """`SAMPLE` rows, in order of frames."""
    individuals: Sequence[str]
    is_linked: bool
    size: tuple[int, int]
    pixel_aspect: float
    background: np.ndarray | None
    zones: Mapping[str, np.ndarray]
    """(corners, 2) pixels."""
    doubts: Sequence[Encounter]


class _Path(NamedTuple):
    name: str
    colour: str
    samples: np.ndarray
    is_one: bool
    """Whether the samples are of one individual, and so can be joined by a line."""

    def values(self, name: str, step: float) -> np.ndarray:
        """With a NaN wherever the individual was out of sight, so that no line is drawn across a gap."""
        gaps = 1 + np.flatnonzero(np.diff(self.samples["frame"]) > 1.5 * step)
        return np.insert(self.samples[name].astype(float), gaps, np.nan)


def _paths(journey: Journey) -> list[_Path]:
    """Those of the individuals that are seen for longest."""
    samples = journey.samples
    instances, counts = np.unique(samples["instance"], return_counts=True)
    if not journey.is_linked and len(instances) > 1:
        return [_Path("all, not linked over time", _UNLINKED, samples, is_one=False)]
    paths = []
    for instance in sorted(instances[np.argsort(-counts)[:_MOST_DRAWN]].tolist()):
        name = journey.individuals[instance] if instance < len(journey.individuals) else f"individual {instance}"
        paths.append(_Path(name, as_hex(individual_colour(instance)), samples[samples["instance"] == instance], True))
    return paths


def _plot(axes: Any, path: _Path, across: str, up: str, step: float) -> None:
    look = {"linewidth": 0.9} if path.is_one else {"linestyle": "", "marker": ".", "markersize": 2}
    axes.plot(path.values(across, step), path.values(up, step), color=path.colour, **look)


def _usual_step(samples: np.ndarray) -> float:
    steps = np.diff(np.unique(samples["frame"]))
    return float(np.median(steps)) if len(steps) else 1.0


def _legend(paths: Sequence[_Path], journey: Journey) -> list[tuple[str, str]]:
    is_needed = len(paths) > 1 or journey.individuals
    return [(path.name, path.colour) for path in paths[:_MOST_NAMED]] if is_needed else []


def arena_maps(journey: Journey) -> bytes:
    """The paths, and beside them where each individual spent its time, or where they all did."""
    paths = _paths(journey)
    groups = [(path.name, path.samples) for path in paths] if 1 < len(paths) <= _MOST_MAPPED else []
    groups = groups or [("", journey.samples)]
    width, height = journey.size
    panel = min(11 / (1 + len(groups)), 5)
    figure = new_figure(panel * (1 + len(groups)) + 1, min(panel * height / (width * journey.pixel_aspect), 6) + 0.5)
    first, *others = figure.subplots(1, 1 + len(groups))
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    for axes in (first, *others):
        if journey.background is not None:
            axes.imshow(journey.background, extent=extent, alpha=0.8)
    step = _usual_step(journey.samples)
    for path in paths:
        _plot(first, path, "x", "y", step)
        if path.is_one:
            first.plot(path.samples["x"][0], path.samples["y"][0], "o", color=path.colour, markeredgecolor="black")
    first.set_title("Paths, from the dot", fontsize=10)
    for axes, (name, samples) in zip(others, groups):
        shares = _occupancy(samples, journey.size)
        opacity = np.clip(4 * np.sqrt(shares), 0, 0.85)
        axes.imshow(shares, extent=extent, cmap="inferno", norm=PowerNorm(0.5, 0, 1), alpha=opacity)
        axes.set_title(f"Occupancy: {name}" if name else "Occupancy", fontsize=10, parse_math=False)
    for axes in (first, *others):
        for name, corners in journey.zones.items():
            axes.fill(*corners.T, fill=False, edgecolor="#1d2530", linestyle="--", linewidth=1)
            plate = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            if name:
                top_left = corners[corners.sum(1).argmin()]
                axes.text(*top_left, name, fontsize=8, parse_math=False, bbox=plate, clip_on=True)
        axes.set(xlim=extent[:2], ylim=extent[2:], aspect=1 / journey.pixel_aspect, xticks=[], yticks=[])
    return as_png(figure, _legend(paths, journey))


def _occupancy(samples: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(down, across) the time spent in each cell, a little blurred, as a share of the most."""
    cells = [max(round(_CELLS * length / max(size)), 1) for length in size[::-1]]
    times, positions = np.unique(samples["time"], return_inverse=True)
    seconds = None
    if len(times) > 1 and np.isfinite(times).all():
        # A frame beside a gap lasts no longer than its neighbour on the other side.
        spans = np.diff(times)
        seconds = np.minimum(np.append(spans, np.inf), np.insert(spans, 0, np.inf))[positions]
    bounds = [(-0.5, length - 0.5) for length in size[::-1]]
    totals = gaussian_filter(np.histogram2d(samples["y"], samples["x"], cells, bounds, weights=seconds)[0], 1)
    return totals / totals.max(initial=1e-300)


def over_time(journey: Journey, with_parts: bool) -> bytes:
    """Each individual's position, and how many of its parts are sure. Doubtful encounters are red bands."""
    titles = {"x": "x (px)", "y": "y (px)"} | ({"score": "sure parts"} if with_parts else {})
    figure = new_figure(12, 0.6 + 1.05 * len(titles))
    panels = figure.subplots(len(titles), sharex=True)
    samples = journey.samples
    clock = "frame" if np.isnan(samples["time"]).any() else "time"
    paths = _paths(journey)
    step = _usual_step(samples)
    for axes, (name, title) in zip(panels, titles.items()):
        for path in paths:
            _plot(axes, path, clock, name, step)
        axes.set_ylabel(title)
    for doubt in sorted(journey.doubts, key=lambda doubt: doubt.certainty)[:_MOST_MARKED]:
        start, end = np.interp([doubt.first, doubt.last], samples["frame"], samples[clock])
        for axes in panels:
            axes.axvspan(start, end, color=_DOUBT, alpha=0.2)
    if with_parts:
        panels[-1].set_ylim(-0.05, 1.05)
    panels[-1].set_xlabel("time (s)" if clock == "time" else "frame")
    return as_png(figure, _legend(paths, journey))
