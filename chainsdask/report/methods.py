"""A paragraph for a paper's methods section, which says how a run was measured."""

import dataclasses
import textwrap
from collections.abc import Mapping, Sequence

from chainsdask.core.version import __version__
from chainsdask.measures.kinematics import SHORTEST_REST, STILL_FACTOR
from chainsdask.measures.smoothing import Smoothing
from chainsdask.store.headers import RunHeader

_LINE_WIDTH = 100


@dataclasses.dataclass(frozen=True)
class Used:
    """The values with which one recording was measured."""

    unit: str
    pixel_aspect: float
    pixels_per_unit: float
    min_move: float
    still_speed: float
    corrections: int


@dataclasses.dataclass(frozen=True)
class Method:
    header: RunHeader
    smoothing: Smoothing
    part: str | None
    near: float | None
    distances: Mapping[str, Sequence[str]]
    angles: Mapping[str, Sequence[str]]
    has_zones: bool
    has_outline: bool
    used: Sequence[Used]


def methods_paragraph(method: Method) -> str:
    sentences = [_detection(method), *_cleaning(method), _position(method), *_kinematics(method)]
    return textwrap.fill(" ".join(sentences), _LINE_WIDTH, break_on_hyphens=False) + "\n"


def _detection(method: Method) -> str:
    header, model = method.header, method.header.model
    if model is None:
        return f"Objects were followed from their boxes in a first frame with chainsdask {__version__}."
    what = f"Body parts ({', '.join(model.names)})" if header.finds == "parts" else "Objects"
    sentence = f"{what} were located with chainsdask {__version__}, by a {model.method} model"
    sentence += f" trained on {len(model.trained_on)} labelled frames"
    if model.validation.get("median_px") is not None:
        sentence += f" (median error {model.validation['median_px']:.1f} px on frames kept aside)"
    return f"{sentence}."


def _cleaning(method: Method) -> list[str]:
    smoothing = method.smoothing
    sentences = []
    if corrections := sum(used.corrections for used in method.used):
        sentences.append(f"Identities were corrected by hand ({corrections:,} in all).")
    dropped = f"Points that scored below {smoothing.min_score:.3g} were dropped"
    if smoothing.window:
        dropped += ", as were spikes of one or two frames (Hampel filter)"
    if method.has_outline:
        dropped += ", and so were individuals that lay wholly outside the arena"
    sentences.append(f"{dropped}.")
    if smoothing.max_gap:
        sentences.append(f"Gaps of up to {smoothing.max_gap:g} s were interpolated linearly, and longer ones left out.")
    else:
        sentences.append("Gaps were left out.")
    if smoothing.window:
        most = f", or {smoothing.most_frames} frames if that was shorter" if smoothing.most_frames else ""
        sentences.append(f"Paths were smoothed by a quadratic Savitzky-Golay filter over {smoothing.window:g} s{most}.")
    return sentences


def _position(method: Method) -> str:
    if method.part is not None:
        return f"An individual's position was that of its {method.part}."
    if method.header.finds != "parts":
        return "An individual's position was the centre of its box."
    return "An individual's position was the mean of its parts, with hidden ones placed by fitting the mean pose."


def _kinematics(method: Method) -> list[str]:
    used = method.used
    sentences = []
    if scales := [(one.pixels_per_unit, "px/cm") for one in used if one.unit == "cm"]:
        sentences.append(f"The scale was {_span(scales)}.")
    if any(one.pixel_aspect != 1 for one in used):
        sentences.append("Non-square pixels were corrected.")
    if any(one.min_move for one in used):
        sentences.append(
            f"Distance was summed in steps of at least {_span([(one.min_move, one.unit) for one in used])} "
            f"({STILL_FACTOR} times that at rest), so that jitter added none."
        )
    else:
        sentences.append("Distance was summed from frame to frame.")
    sentences.append("Mean speed is distance over the time tracked.")
    if used:
        speeds = _span([(one.still_speed, f"{one.unit}/s") for one in used])
        sentences.append(f"An individual was still when it moved less than {speeds} over at least {SHORTEST_REST:g} s.")
    if method.has_zones:
        sentences.append(
            "It entered or left a zone when a step ended past the edge by half the smallest step (less for narrow "
            "zones); starting in a zone was not an entry."
        )
    if method.near is not None and used:
        near = " or ".join(f"{method.near:g} {unit}" for unit in sorted({one.unit for one in used}))
        sentences.append(f"Two individuals were near when within {near} of each other.")
    for name, (start, end) in method.distances.items():
        sentences.append(f'"{name}" is the distance from {start} to {end}.')
    for name, (first, vertex, last) in method.angles.items():
        sentences.append(f'"{name}" is the angle at {vertex} between {first} and {last}.')
    return sentences


def _span(amounts: Sequence[tuple[float, str]]) -> str:
    """The amounts, each with its unit, as one value or as a range for each unit."""
    spans = []
    for unit in sorted({unit for _, unit in amounts}):
        values = [value for value, its_unit in amounts if its_unit == unit]
        ends = dict.fromkeys(f"{float(f'{value:.3g}'):g}" for value in (min(values), max(values)))
        spans.append(f"{' to '.join(ends)} {unit}")
    return " or ".join(spans)
