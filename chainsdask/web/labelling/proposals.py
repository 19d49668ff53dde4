"""A model's answer for a frame, as marks that wait for a person to accept them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core.boxes import overlaps
from chainsdask.core.errors import UsageError
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.points import image_names
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.io.labels.deeplabcut import PREDICTIONS, tables_in
from chainsdask.io.labels.deeplabcut.tables import SCENE, load_table
from chainsdask.io.labels.merging import distinct

# A hundredth of a pixel is finer than any click.
_DECIMALS = 2
# Boxes that overlap by more are of one object. Lower hides the proposals for touching objects.
_SAME_OBJECT = 0.4


@dataclasses.dataclass(frozen=True)
class Prediction:
    instances: list[list[Mark]]
    """The points of each pose, or each box by itself. They belong to no individual yet."""
    doubt: float
    """From 0 to 1. A label teaches most where this is high."""


def prediction_of(rows: np.ndarray, names: Sequence[str], threshold: float) -> Prediction:
    """From the `records.DETECTION` rows of one frame."""
    rows = rows[np.isfinite(rows["x"])]
    if not len(rows):
        return Prediction([], 0)  # With nothing in it, a frame teaches little.
    if np.isfinite(rows["width"]).any():
        nearest = float(np.abs(rows["score"] - threshold).min())
        return Prediction([[mark_of(row, names)] for row in rows[rows["score"] >= threshold]], 1 - nearest)
    poses = [rows[rows["instance"] == instance] for instance in np.unique(rows["instance"])]
    return Prediction([[mark_of(row, names) for row in pose] for pose in poses], 1 - float(rows["score"].mean()))


def mark_of(row: np.void, names: Sequence[str]) -> Mark:
    numbers = [round(float(row[name]), _DECIMALS) for name in ("x", "y", "width", "height") if np.isfinite(row[name])]
    return Mark(names[row["label"]], "", *numbers)


def saved_prediction(image: Path) -> Prediction | None:
    """From the machine labels that `suggest` or DeepLabCut left beside the image."""
    for path in reversed(tables_in(image.parent, PREDICTIONS)):
        try:
            table = load_table(path)
        except UsageError:
            continue
        if image.name in (names := image_names(table)):
            places = table.values[names.index(image.name)].round(_DECIMALS).tolist()
            found = [(point, place) for point, place in zip(table.points, places) if np.isfinite(place).all()]
            individuals = distinct(point.individual for point, _ in found if point.individual != SCENE)
            poses = [
                [Mark(point.part, "", *place) for point, place in found if point.individual == individual]
                for individual in individuals
            ]
            return Prediction(poses, 0)
    return None


def proposals_for(prediction: Prediction, marks: Sequence[Mark], scheme: Scheme) -> list[Mark]:
    """What the prediction adds to the frame's marks. It never proposes to change one."""
    if scheme.classes:
        boxes = [box for instance in prediction.instances for box in instance if scheme.allows(box)]
        return [] if Mark("") in marks else [box for box in boxes if not any(_covers(mark, box) for mark in marks)]
    taken = {mark.slot for mark in marks}
    proposals = []
    for individual, pose in _owners(prediction.instances, marks, scheme).items():
        proposals += [Mark(point.name, individual, point.x, point.y) for point in pose]
    return [mark for mark in proposals if scheme.allows(mark) and mark.slot not in taken]


def _owners(poses: Sequence[list[Mark]], marks: Sequence[Mark], scheme: Scheme) -> dict[str, list[Mark]]:
    """An individual that has points gets the pose nearest them. Those with no marks get the others, in order."""
    individuals = scheme.individuals or [""]
    placed = {name: [mark for mark in marks if mark.individual == name and mark.is_placed] for name in individuals}
    begun = [name for name in individuals if placed[name]]
    gaps = np.reshape([[_gap(placed[name], pose) for pose in poses] for name in begun], (len(begun), len(poses)))
    chosen = {begun[owner]: pose for owner, pose in zip(*linear_sum_assignment(gaps))}
    absent = {name for name in individuals if sum(mark.individual == name for mark in marks) == len(scheme.parts)}
    waiting = [name for name in individuals if name not in begun and name not in absent]
    unclaimed = [pose for pose in range(len(poses)) if pose not in chosen.values()]
    chosen.update(zip(waiting, unclaimed))
    return {name: poses[pose] for name, pose in chosen.items()}


def _gap(placed: Sequence[Mark], pose: Sequence[Mark]) -> float:
    """The mean distance from each placed point to that part of the pose or, if it lacks the part, to its middle."""
    places = {point.name: _place(point) for point in pose}
    middle = np.mean(list(places.values()), axis=0)
    return float(np.mean([np.linalg.norm(places.get(mark.name, middle) - _place(mark)) for mark in placed]))


def _place(mark: Mark) -> np.ndarray:
    return np.array([mark.x, mark.y], float)


def _covers(mark: Mark, box: Mark) -> bool:
    """Whether a labelled box is of the same object as a predicted one."""
    both = np.array([[one.x, one.y, one.width, one.height] for one in (mark, box)], float)
    return bool(overlaps(both[:1], both[1:]) > _SAME_OBJECT)
