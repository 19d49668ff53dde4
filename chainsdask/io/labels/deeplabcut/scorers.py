"""Each scorer's labels in a DeepLabCut table, and whose count where several have labelled one frame."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.deeplabcut.hidden import read_hidden
from chainsdask.io.labels.deeplabcut.tables import LABELS, SCENE, Table
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame, distinct, with_parts

# In pixels. A spreadsheet's rounding stays below this, and a point that was dragged does not.
SAME_PLACE = 0.01


class Scored(NamedTuple):
    """One scorer's labels in one file."""

    path: Path
    scorer: str
    labels: Labels

    def __str__(self) -> str:
        return f"{self.scorer or 'an unnamed scorer'} in {self.path.name}"


def by_scorer(table: Table) -> list[Scored]:
    scorers = distinct(point.scorer for point in table.points)
    return [Scored(table.path, scorer, _labels(table, scorer)) for scorer in scorers]


def owner_of(table: Table) -> str:
    """Whose table it is: its only scorer, or else the one that its file is named after."""
    scorers = distinct(point.scorer for point in table.points)
    return scorers[0] if len(scorers) == 1 else table.path.stem.removeprefix(f"{LABELS}_")


def settled(rivals: Sequence[Scored], chief: str) -> list[Scored]:
    """The labels of one folder, with each frame left to one scorer: the `chief` if they labelled it."""
    ranked = sorted(rivals, key=lambda scored: _rank(scored, chief))
    owners: dict[Frame, Scored] = {}
    kept = []
    for scored in ranked:
        contested = [frame for frame in scored.labels.frames if frame in owners]
        differing = [frame for frame in contested if not agree(owners[frame].labels, scored.labels, frame)]
        for frame in differing:
            if _rank(owners[frame], chief) == _rank(scored, chief):
                raise UsageError(
                    f"{scored.path}: {frame} is labelled differently by two scorers, {owners[frame]} and {scored}. "
                    "Keep one of them, or name one as the scorer in the project's config.yaml"
                )
        frames = {frame: instances for frame, instances in scored.labels.frames.items() if frame not in owners}
        notes = list(scored.labels.notes)
        if differing:
            notes.append(
                f"{scored.path}: {len(differing)} frames are labelled differently by {scored} and by "
                f"{owners[differing[0]]}. The latter are used, as the config's scorer is {chief}"
            )
        elif contested:
            notes.append(f"{scored.path}: {len(contested)} frames are labelled alike by two scorers, and are used once")
        owners |= dict.fromkeys(frames, scored)
        kept.append(scored._replace(labels=dataclasses.replace(scored.labels, frames=frames, notes=notes)))
    return kept


def agree(first: Labels, second: Labels, frame: Frame) -> bool:
    """Whether both give a frame the same points, whatever the order of their columns."""
    first_points = _visible_points(first, frame)
    second_points = _visible_points(second, frame)
    if first_points.keys() != second_points.keys():
        return False
    return all(np.abs(point - second_points[key]).max() <= SAME_PLACE for key, point in first_points.items())


def _visible_points(labels: Labels, frame: Frame) -> dict[tuple[str, str], np.ndarray]:
    """By individual and part."""
    points = {}
    for instance in labels.frames.get(frame, []):
        individual = labels.individuals[instance.identity or 0] if labels.individuals else ""
        for part, point in zip(labels.parts, () if instance.points is None else instance.points):
            if not np.isnan(point).any():
                points[individual, part] = point
    return points


def _rank(scored: Scored, chief: str) -> tuple[bool, bool]:
    """Least for the table that DeepLabCut itself trains from. A copy of it under another name comes after it."""
    return scored.path.stem != f"{LABELS}_{chief}", not chief or scored.scorer != chief


def _labels(table: Table, scorer: str) -> Labels:
    labels = Labels(classes=["animal"])
    columns: dict[str, dict[str, int]] = {}
    for column, point in enumerate(table.points):
        if point.scorer == scorer:
            columns.setdefault(point.individual, {})[point.part] = column
    if SCENE in columns and len(columns) > 1:
        del columns[SCENE]
        labels.notes.append(f"{table.path}: the unique body parts belong to no individual, and are left out")
    labels.parts = distinct(part for parts in columns.values() for part in parts)
    labels.individuals = list(columns) if any(columns) else []
    locate = Locator(table.path)
    hidden = read_hidden(table.path) if scorer == owner_of(table) else {}
    unfinished = 0
    for image, place, values in zip(table.images, table.places, table.values):
        if not image:
            raise UsageError(f"{place}: the row names no image")
        is_half_given = np.isnan(values).sum(1) == 1
        if is_half_given.any():
            raise UsageError(f"{place}: {table.points[is_half_given.argmax()].part} has only one of x and y")
        instances = []
        has_unlabelled_animal = False
        for identity, (individual, parts) in enumerate(columns.items()):
            pose = values[list(parts.values())]
            unlabelled = _unlabelled_parts(pose, individual, list(parts), hidden.get(PureWindowsPath(image).name))
            if np.isfinite(pose).any():
                instance = Instance("animal", points=pose, identity=identity, unlabelled=unlabelled)
                instances.append(with_parts(instance, list(parts), labels.parts))
            elif len(unlabelled) == len(parts):
                has_unlabelled_animal = True
        if instances and not has_unlabelled_animal:
            add_frame(labels, Frame(locate(image)), instances, place)
        else:
            # An animal that nobody has labelled yet would be learned as background.
            labels.unlabelled.append(Frame(locate(image)))
            unfinished += bool(instances)
    if unfinished:
        labels.notes.append(
            f"{table.path}: {unfinished} frames are left out, since an individual in them is neither labelled nor "
            "marked as hidden. Finish them with chainsdask label"
        )
    labels.notes += locate.notes
    return labels


def _unlabelled_parts(
    pose: np.ndarray, individual: str, parts: Sequence[str], hidden: Sequence[tuple[str, str]] | None
) -> tuple[int, ...]:
    if hidden is None:
        return ()
    return tuple(i for i, part in enumerate(parts) if np.isnan(pose[i]).all() and (individual, part) not in hidden)
