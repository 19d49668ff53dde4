"""Label files. A format is a module of this package, named in `FORMATS`, with two functions:

claims(path: Path) -> bool      whether a file or folder is of this format
read(path: Path) -> Labels      raises UsageError, naming the file, the place and the cause
"""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.io.labels import coco, deeplabcut, mot, plain, sleap, voc, yolo
from chainsdask.io.labels.merging import merged
from chainsdask.io.labels.recognition import is_label_file
from chainsdask.io.paths import StrPath

__all__ = ["is_label_file", "read_labels"]

FORMATS = (coco, plain, deeplabcut, voc, yolo, sleap, mot)


def read_labels(paths: Iterable[StrPath]) -> Labels:
    """The labels of several files or project folders, as one set."""
    return merged([(Path(path), _read(Path(path))) for path in paths])


def _read(path: Path) -> Labels:
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    for form in FORMATS:
        if form.claims(path):
            return _tidied(form.read(path))
    raise UsageError(
        f"{path}: not labels in a known form. Known: COCO JSON, DeepLabCut (project folder, or CSV with bodyparts and "
        "coords rows), PASCAL VOC, YOLO, MOT, SLEAP, and CSV with the columns image, label, x, y"
    )


def _tidied(labels: Labels) -> Labels:
    """With keypoints, an instance that has none is no label, and a frame of only such instances is unlabelled."""
    if not labels.parts:
        return labels
    frames, unlabelled = {}, list(labels.unlabelled)
    for frame, instances in labels.frames.items():
        posed = [one for one in instances if one.points is not None and np.isfinite(one.points).any()]
        if instances and not posed:
            unlabelled.append(frame)
        else:
            frames[frame] = [one for one in instances if one in posed or one.box is not None]
    return dataclasses.replace(labels, frames=frames, unlabelled=unlabelled)
