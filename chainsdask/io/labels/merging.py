"""Several sets of labels as one."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame

_REPEAT = "is a duplicate. Whatever is repeated is used once"


def merged(files: Sequence[tuple[Path, Labels]]) -> Labels:
    """Parts and individuals are matched by name. A part that a file has no place for is unlabelled in it."""
    with_labels = [(path, labels) for path, labels in files if any(labels.frames.values())]
    if len({bool(labels.parts) for _, labels in with_labels}) > 1:
        path = next(path for path, labels in with_labels if not labels.parts)
        raise UsageError(f"{path}: it has only boxes, while the other labels have keypoints")
    # A table that is still empty may have columns for parts that nobody ever labelled.
    naming = [labels for _, labels in with_labels or files]
    whole = Labels(
        parts=distinct(part for labels in naming for part in labels.parts),
        classes=distinct(name for labels in naming for name in labels.classes),
        individuals=_individuals(naming),
        notes=distinct(note for _, labels in files for note in labels.notes),
    )
    whole.notes += _notes_on_lacking_parts(with_labels, whole.parts)
    for path, labels in files:
        for frame, instances in labels.frames.items():
            if labels.parts != whole.parts:
                instances = [with_parts(instance, labels.parts, whole.parts) for instance in instances]
            if labels.individuals != whole.individuals:
                instances = [_with_individuals(instance, labels, whole.individuals) for instance in instances]
            add_frame(whole, frame, instances, str(path))
        whole.offsets |= labels.offsets
        _add_pairs(whole, labels.pairs, path)
        _add_edges(whole, labels.skeleton)
    listed = dict.fromkeys(frame for _, labels in files for frame in labels.unlabelled)
    whole.unlabelled = [frame for frame in listed if frame not in whole.frames]
    return whole


def distinct(names: Iterable[str]) -> list[str]:
    """In the order in which they first come."""
    return list(dict.fromkeys(names))


def with_parts(instance: Instance, names: Sequence[str], parts: Sequence[str]) -> Instance:
    """The instance, whose points are called `names`, with a point for each of `parts`. New ones are unlabelled."""
    if instance.points is None or list(names) == list(parts):
        return instance
    labelled = {
        name: point for i, (name, point) in enumerate(zip(names, instance.points)) if i not in instance.unlabelled
    }
    points = np.array([labelled.get(part, (np.nan, np.nan)) for part in parts], float).reshape(-1, 2)
    unlabelled = tuple(i for i, part in enumerate(parts) if part not in labelled)
    return dataclasses.replace(instance, points=points, unlabelled=unlabelled)


def add_frame(labels: Labels, frame: Frame, instances: list[Instance], place: str) -> None:
    """Add a frame's labels. A repeat is noted if it agrees with the first, and refused if not."""
    if frame not in labels.frames:
        labels.frames[frame] = instances
    elif set(map(_geometry, labels.frames[frame])) == set(map(_geometry, instances)):
        note_repeat(labels, f"{place}: {frame}")
    else:
        raise UsageError(f"{place}: {frame} is labelled twice, differently; delete the duplicate that is wrong")


def note_repeat(labels: Labels, subject: str) -> None:
    """Only the first, so that a file pasted twice does not bury the other notes."""
    if not any(note.endswith(_REPEAT) for note in labels.notes):
        labels.notes.append(f"{subject} {_REPEAT}")


def without_repeats(instances: list[Instance]) -> list[Instance]:
    """Two objects with their own identities are not one, even where they lie in one place."""
    first: dict[object, Instance] = {}
    for instance in instances:
        points = None if instance.points is None else instance.points.tobytes()
        key = (instance.name, instance.box, points, instance.identity, instance.crowd, instance.difficult)
        first.setdefault(key, instance)
    return list(first.values())


def _geometry(instance: Instance) -> str:
    """As text, in which NaN equals NaN."""
    return str((instance.name, instance.box) if instance.points is None else instance.points.round(2).tolist())


def _individuals(files: Sequence[Labels]) -> list[str]:
    """Once any file names its individuals, those of the other files are named by their numbers."""
    names = [name for labels in files for name in labels.individuals]
    if names:
        numbered = (instance for labels in files if not labels.individuals for instance in labels.instances())
        names += [str(instance.identity) for instance in numbered if instance.identity is not None]
    return distinct(names)


def _with_individuals(instance: Instance, origin: Labels, individuals: list[str]) -> Instance:
    if instance.identity is None:
        return instance
    name = origin.individuals[instance.identity] if origin.individuals else str(instance.identity)
    return dataclasses.replace(instance, identity=individuals.index(name))


def _notes_on_lacking_parts(files: Sequence[tuple[Path, Labels]], parts: Sequence[str]) -> list[str]:
    paths_lacking: dict[str, list[Path]] = {}
    for path, labels in files:
        if lacking := [part for part in parts if part not in labels.parts]:
            paths_lacking.setdefault(", ".join(lacking), []).append(path)
    notes = []
    for names, paths in paths_lacking.items():
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        notes.append(
            f"{paths[0]}{others}: other files have {names}, which count as unlabelled here, not as hidden. "
            "If a part was renamed, give it one name in every file"
        )
    return notes


def _add_pairs(whole: Labels, pairs: Iterable[tuple[str, str]], path: Path) -> None:
    for pair in pairs:
        if pair[0] == pair[1] or not set(pair) <= set(whole.parts):
            continue
        known = next((known for known in whole.pairs if set(known) & set(pair)), None)
        if known is None:
            whole.pairs.append(pair)
        elif set(known) != set(pair):
            raise UsageError(
                f"{path}: {' and '.join(pair)} are a left and right pair here, but so are {' and '.join(known)}; "
                "a part can have only one partner"
            )


def _add_edges(whole: Labels, edges: Iterable[tuple[str, str]]) -> None:
    for start, end in edges:
        is_new = (start, end) not in whole.skeleton and (end, start) not in whole.skeleton
        if is_new and start != end and start in whole.parts and end in whole.parts:
            whole.skeleton.append((start, end))
