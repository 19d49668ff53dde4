"""Several label files as one set."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame


def merged(files: Sequence[tuple[Path, Labels]]) -> Labels:
    """Parts are matched by name, and a part that a file lacks is not visible in it."""
    with_labels = [(path, labels) for path, labels in files if any(labels.frames.values())]
    if len({bool(labels.parts) for _, labels in with_labels}) > 1:
        path = next(path for path, labels in with_labels if not labels.parts)
        raise UsageError(f"{path}: it has only boxes, while the other labels have keypoints")
    whole = Labels(
        parts=list(dict.fromkeys(part for _, labels in files for part in labels.parts)),
        classes=list(dict.fromkeys(name for _, labels in files for name in labels.classes)),
        notes=[note for _, labels in files for note in labels.notes],
    )
    for path, labels in files:
        for frame, instances in labels.frames.items():
            if labels.parts != whole.parts:
                instances = [with_parts(one, labels.parts, whole.parts) for one in instances]
            add_frame(whole, frame, instances, str(path))
    listed = dict.fromkeys(frame for _, labels in files for frame in labels.unlabelled)
    whole.unlabelled = [frame for frame in listed if frame not in whole.frames]
    return whole


def with_parts(instance: Instance, own: Sequence[str], parts: Sequence[str]) -> Instance:
    """The instance with its points, named `own`, in the order of `parts`."""
    if instance.points is None:
        return instance
    named = dict(zip(own, instance.points))
    points = np.array([named.get(part, (np.nan, np.nan)) for part in parts], float).reshape(-1, 2)
    return dataclasses.replace(instance, points=points)


def add_frame(labels: Labels, frame: Frame, instances: list[Instance], place: str) -> None:
    """Add a frame's labels. A repeat is noted if it agrees with the first, and refused if not."""
    if frame not in labels.frames:
        labels.frames[frame] = instances
    elif _content(labels.frames[frame]) == _content(instances):
        labels.notes.append(f"{place}: {frame} is a duplicate, and is used once")
    else:
        raise UsageError(f"{place}: {frame} is labelled twice, differently; delete the duplicate that is wrong")


def _content(instances: list[Instance]) -> list[str]:
    return sorted(str((one.name, one.box) if one.points is None else one.points.round(2).tolist()) for one in instances)
