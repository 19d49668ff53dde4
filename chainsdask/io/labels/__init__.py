"""Label files. A format is a module of this package, named in `FORMATS`, with two functions:

claims(path: Path) -> bool      whether a file or folder is of this format
read(path: Path) -> Labels      raises UsageError, naming the file, the place and the cause
"""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.io.labels import coco, cvat, deeplabcut, label_studio, labelme, mot, plain, sleap, voc, yolo
from chainsdask.io.labels.locating import names_in
from chainsdask.io.labels.merging import merged, note_repeat, without_repeats
from chainsdask.io.labels.recognition import is_label_file
from chainsdask.io.labels.sleap import PROOFREAD
from chainsdask.io.paths import StrPath

__all__ = ["FORMATS", "PROOFREAD", "is_label_file", "read_labels"]

FORMATS = (coco, label_studio, plain, deeplabcut, cvat, voc, yolo, labelme, sleap, mot)
_NAMED_FILES = 5


def read_labels(paths: Iterable[StrPath], proofread: str | None = None) -> Labels:
    """The labels of several files or project folders, as one set.

    `proofread` is one of `PROOFREAD`: the frames of a SLEAP file whose predicted instances count as labels.
    """
    if proofread is not None and proofread not in PROOFREAD:
        raise UsageError(f"--proofread {proofread}: give {' or '.join(PROOFREAD)}")
    files = []
    has_sleap = False
    for given in map(Path, paths):
        form, path = _format_of(given)
        has_sleap = has_sleap or form is sleap
        files.append((given, _tidied(sleap.read(path, proofread) if form is sleap else form.read(path), path)))
    if proofread and not has_sleap:
        raise UsageError("--proofread is for the predictions in SLEAP's .slp files, and these labels have none")
    return merged(files)


def _format_of(path: Path) -> tuple[ModuleType, Path]:
    """With the file or folder that has it, which may be inside the one given."""
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    for form in FORMATS:
        if form.claims(path):
            return form, path
    inside = _label_files_in(path)
    if len(inside) == 1:
        return _format_of(inside[0])
    if inside:
        names = ", ".join(str(file.relative_to(path)) for file in inside[:_NAMED_FILES])
        raise UsageError(f"{path}: it holds {len(inside)} label files, such as {names}; name the ones to use")
    raise UsageError(
        f"{path}: not labels in a known form. Known: COCO JSON, DeepLabCut (project folder, or table with bodyparts "
        "and coords rows), PASCAL VOC, YOLO, MOT, SLEAP, LabelMe, Label Studio, CVAT XML, and CSV with the columns "
        "image, label, x, y"
    )


def _label_files_in(folder: Path) -> list[Path]:
    """Where exports keep them."""
    files = (place / name for place in (folder, folder / "annotations", folder / "gt") for name in names_in(place))
    return [file for file in files if is_label_file(file) and any(form.claims(file) for form in FORMATS)]


def _tidied(labels: Labels, path: Path) -> Labels:
    """Without repeats. With keypoints, a frame in which no instance has any is unlabelled."""
    tidy = dataclasses.replace(labels, frames={})
    for frame, listed in labels.frames.items():
        instances = without_repeats(listed)
        if len(instances) < len(listed):
            note_repeat(tidy, f"{path}: an object in {frame}")
        if not labels.parts:
            tidy.frames[frame] = instances
        elif instances and not any(map(_has_pose, instances)):
            tidy.unlabelled.append(frame)
        else:
            tidy.frames[frame] = [instance for instance in instances if instance.box or _has_pose(instance)]
    return tidy


def _has_pose(instance: Instance) -> bool:
    return instance.points is not None and bool(np.isfinite(instance.points).any())
