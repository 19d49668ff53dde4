"""The report's charts, each as PNG bytes, whose size does not grow with the data."""

import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chainsdask.report.colours import as_hex, colour_of

_MOST_NAMED = 24
# The pictures' bright colours are darkened to show on white.
_SHADE = 0.82


def _colour(number: int) -> str:
    red, green, blue = (round(_SHADE * value) for value in colour_of(number))
    return as_hex((red, green, blue))


def new_figure(width: float = 5.8, height: float = 3.8) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _coloured(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, _colour(number)) for number, name in enumerate(names)][:_MOST_NAMED]


def as_png(figure: Figure, key: Sequence[tuple[str, str]]) -> bytes:
    """With a legend, if the `key` has any names and their colours."""
    if key:
        handles = [Line2D([], [], color=colour, linewidth=3) for _, colour in key]
        legend = figure.legend(
            handles, [name for name, _ in key], loc="outside right upper", fontsize=8, frameon=False, labelspacing=0.2
        )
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
    figure = new_figure()
    axes = figure.subplots()
    distances = np.geomspace(0.25, 256, 200)
    for i, values in enumerate(errors.values()):
        values = np.sort(values[~np.isnan(values)])
        axes.plot(distances, np.searchsorted(values, distances, "right") / max(len(values), 1), color=_colour(i))
    axes.set(
        xscale="log", xlabel="error (pixels)", ylabel="share of points within it", ylim=(0, 1.02), title="Error curve"
    )
    axes.set_xticks([0.25, 1, 4, 16, 64, 256], ["0.25", "1", "4", "16", "64", "256"])
    return as_png(figure, _coloured(errors))


def precision_curves(curves: Mapping[str, Sequence[float]], title: str) -> bytes:
    figure = new_figure()
    axes = figure.subplots()
    for i, precision in enumerate(curves.values()):
        axes.plot(np.linspace(0, 1, len(precision)), precision, color=_colour(i), drawstyle="steps-pre")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=title)
    return as_png(figure, _coloured(curves))


def score_shares(counts: Mapping[str, np.ndarray]) -> bytes:
    figure = new_figure()
    axes = figure.subplots()
    for i, bins in enumerate(counts.values()):
        axes.stairs(bins, np.linspace(0, 1, len(bins) + 1), color=_colour(i), linewidth=1.5)
    axes.set(xlabel="score", ylabel="rows", yscale="symlog", title="Scores")
    return as_png(figure, _coloured(counts))
