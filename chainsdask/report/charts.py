"""The report's charts, each as PNG bytes, whose size does not grow with the data."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chainsdask.report.drawing import colour_of


def _colour(number: int) -> str:
    return "#" + "".join(f"{round(0.82 * value):02x}" for value in colour_of(number))


def _figure(width: float = 5.8, height: float = 3.8) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _png(figure: Figure, names: Sequence[str] = ()) -> bytes:
    if names:
        handles = [Line2D([], [], color=_colour(i), linewidth=3) for i in range(len(names))][:24]
        legend = figure.legend(handles, names[:24], loc="outside right upper", fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def error_curves(errors: Mapping[str, np.ndarray]) -> bytes:
    """The share of points within each distance, for each named set of errors."""
    figure = _figure()
    axes, distances = figure.subplots(), np.geomspace(0.25, 256, 200)
    for i, values in enumerate(errors.values()):
        values = np.sort(values[~np.isnan(values)])
        axes.plot(distances, np.searchsorted(values, distances, "right") / max(len(values), 1), color=_colour(i))
    axes.set(
        xscale="log", xlabel="error (pixels)", ylabel="share of points within it", ylim=(0, 1.02), title="Error curve"
    )
    axes.set_xticks([0.25, 1, 4, 16, 64, 256], ["0.25", "1", "4", "16", "64", "256"])
    return _png(figure, list(errors))


def precision_curves(curves: Mapping[str, Sequence[float]], title: str) -> bytes:
    figure = _figure()
    axes = figure.subplots()
    for i, precision in enumerate(curves.values()):
        axes.plot(np.linspace(0, 1, len(precision)), precision, color=_colour(i), drawstyle="steps-pre")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=title)
    return _png(figure, list(curves))


def score_shares(counts: Mapping[str, np.ndarray]) -> bytes:
    figure = _figure()
    axes = figure.subplots()
    for i, bins in enumerate(counts.values()):
        axes.stairs(bins, np.linspace(0, 1, len(bins) + 1), color=_colour(i), linewidth=1.5)
    axes.set(xlabel="score", ylabel="rows", yscale="symlog", title="Scores")
    return _png(figure, list(counts))


def trajectories(samples: np.ndarray, names: Sequence[str], tracks: bool) -> bytes:
    """The paths of `SAMPLE` rows, and their position and score over time: by identity for tracks, or else by label."""
    figure = _figure(12, 4.6)
    axes: dict[str, Any] = figure.subplot_mosaic([["path", "x"], ["path", "y"], ["path", "score"]], width_ratios=(2, 3))
    is_timed = bool(len(samples)) and not np.isnan(samples["time"][0])
    keys = np.unique(samples["instance"]).tolist() if tracks else range(len(names))
    for position, key in enumerate(keys):
        rows = samples[samples["instance" if tracks else "label"] == key]
        style = {"color": _colour(position), "linestyle": "", "marker": ".", "markeredgewidth": 0}
        axes["path"].plot(rows["x"], rows["y"], markersize=3, **style)
        for name in ("x", "y", "score"):
            axes[name].plot(rows["time" if is_timed else "frame"], rows[name], markersize=2, **style)
            axes[name].set_ylabel(name)
    axes["path"].set(xlabel="x", ylabel="y", aspect="equal", title="Trajectories")
    axes["path"].invert_yaxis()
    axes["score"].set(xlabel="time (s)" if is_timed else "frame", ylim=(-0.04, 1.04))
    return _png(figure, [f"object {key}" for key in keys] if tracks else names)
