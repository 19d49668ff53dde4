"""Individuals, drawn with their skeletons, colours and names."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.core.records import boxes_of, points_of
from chainsdask.report.colours import colour_of, individual_colour

if TYPE_CHECKING:
    from chainsdask.report.drawing import Canvas

# In pixels of the picture. Between these, dots grow with the subject, and cover about a tenth of a round one.
_SMALLEST_DOT, _LARGEST_DOT = 1.0, 3.5
_DOTS_A_LENGTH = 9
# On a subject of fewer pixels than this, dots would merge, and its skeleton is drawn alone.
_SHORTEST_DOTTED = 40


@dataclasses.dataclass(frozen=True)
class Style:
    names: Sequence[str]
    threshold: float
    skeleton: Sequence[tuple[int, int]] = ()
    individuals: Sequence[str] = ()
    has_identities: bool = False
    several: bool = False
    """Whether colours tell individuals apart. Otherwise they tell parts apart."""

    def name_of(self, instance: int) -> str:
        return self.individuals[instance] if instance < len(self.individuals) else str(instance)


def is_several(rows: np.ndarray) -> bool:
    return len(np.unique(rows["instance"])) > 1


def outlines(rows: np.ndarray, threshold: float) -> dict[int, np.ndarray]:
    """For each instance that is drawn, the (n, 2) points that hold it: its sure parts, or else all, or its box."""
    found = {}
    rows = rows[np.isfinite(rows["x"]) & (np.isnan(rows["width"]) | (rows["score"] >= threshold))]
    for instance in np.unique(rows["instance"]).tolist():
        own = rows[rows["instance"] == instance]
        if np.isfinite(own["width"]).any():
            left, top, width, height = boxes_of(own).T
            found[instance] = np.column_stack([np.append(left, left + width), np.append(top, top + height)])
        else:
            sure = own[own["score"] >= threshold]
            found[instance] = points_of(sure if len(sure) > 1 else own)
    return found


def draw_subjects(canvas: "Canvas", rows: np.ndarray, style: Style) -> None:
    """Points below the threshold are hollow and have no lines, and boxes below it are left out."""
    is_box = np.isfinite(rows["width"])
    for row in rows[is_box & (rows["score"] >= style.threshold)][::-1]:
        _draw_box(canvas, row, style)
    points = rows[~is_box & np.isfinite(rows["x"])]
    held = outlines(points, style.threshold)
    for instance, outline in reversed(held.items()):
        _draw_pose(canvas, points[points["instance"] == instance], outline, style)
    if style.has_identities and (style.several or style.individuals):
        for instance, outline in held.items():
            canvas.tag(outline, style.name_of(instance), individual_colour(instance))


def _draw_box(canvas: "Canvas", row: np.ndarray, style: Style) -> None:
    (box,) = boxes_of(row[None])
    instance, label = int(row["instance"]), int(row["label"])
    colour = individual_colour(instance) if style.has_identities else colour_of(label)
    if style.names[label].endswith(" part"):
        canvas.box(box, colour, weight=1)
    elif style.has_identities:
        canvas.box(box, colour, weight=1 if box[2:].max() * canvas.zoom < _SHORTEST_DOTTED else 2)
        canvas.tag(np.array([box[:2], box[:2] + box[2:]]), style.name_of(instance), colour)
    else:
        canvas.box(box, colour, f"{style.names[label]} {row['score']:.2f}")


def _draw_pose(canvas: "Canvas", rows: np.ndarray, outline: np.ndarray, style: Style) -> None:
    own_colour = individual_colour(int(rows["instance"][0]))
    is_sure = rows["score"] >= style.threshold
    sure = dict(zip(rows["label"][is_sure].tolist(), points_of(rows[is_sure])))
    bones = [(sure[start], sure[end]) for start, end in style.skeleton if start in sure and end in sure]
    length = np.hypot(*np.ptp(outline, axis=0)) * canvas.zoom / canvas.weight if len(outline) > 1 else np.inf
    for start, end in bones:
        canvas.line(start, end, own_colour, min(length / _SHORTEST_DOTTED, 1))
    if bones and length < _SHORTEST_DOTTED:
        return
    radius = float(np.clip(length / (_DOTS_A_LENGTH * np.sqrt(len(rows))), _SMALLEST_DOT, _LARGEST_DOT))
    for label, point, filled in zip(rows["label"].tolist(), points_of(rows), is_sure.tolist()):
        canvas.dot(point, own_colour if style.several else colour_of(label), radius, filled)
