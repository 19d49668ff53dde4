"""The train command."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from chainsdask.commands.options import Computing, Form, Option, StrPath, StrPaths, command
from chainsdask.core import poses
from chainsdask.core.catalogue import EFFORTS, FACE, METHODS, NORMAL, SIFT
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.io.labels import PROOFREAD, read_labels
from chainsdask.io.paths import as_paths
from chainsdask.pipeline.methods import training_set_for
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import Boxes, open_boxes
from chainsdask.pipeline.training import TrainingRequest, check_model_folder, train_into
from chainsdask.store.headers import ModelHeader, ReferenceKind


@dataclasses.dataclass(frozen=True)
class TrainOptions(Computing):
    labels: Annotated[
        StrPaths,
        Option(Form.PATHS, "LABELS", "a DeepLabCut project, or labels from another tool", positional=True),
    ]
    out: Annotated[StrPath, Option(Form.PATH, "MODEL")]
    _: dataclasses.KW_ONLY
    method: Annotated[str, Option(Form.TEXT, help="default: chains", choices=tuple(METHODS))] = "chains"
    reference: Annotated[
        StrPath | None,
        Option(Form.NAME_OR_PATH, "REF", "where chains start: a file or run of boxes, a labelled part, or face"),
    ] = None
    descriptor: Annotated[
        str | None, Option(Form.TEXT, "NAME", "sift (the default), or network, which adds a pretrained backbone")
    ] = None
    preset: Annotated[
        str | None, Option(Form.TEXT, help="follow the paper wherever it fixes a choice", choices=("paper",))
    ] = None
    effort: Annotated[
        str, Option(Form.TEXT, help="parts: more time buys accuracy (default: normal)", choices=EFFORTS)
    ] = NORMAL
    holdout: Annotated[
        float, Option(Form.NUMBER, "SHARE", "keep this share of the frames aside, in whole videos where it can")
    ] = 0.0
    proofread: Annotated[
        str | None, Option(Form.TEXT, help="SLEAP: the frames whose predictions count as labels", choices=PROOFREAD)
    ] = None
    settings: Annotated[Mapping[str, Any] | None, Option(Form.SETTINGS, help="fix one of training's choices")] = None


@command(TrainOptions)
def train(options: TrainOptions) -> Model:
    """Train a model on labelled frames, and store it in the folder `out`.

    Keypoints train a part detector, and boxes an object detector. `reference` says where chains start: a label file or
    an object run with boxes, a labelled part's name, or "face". `holdout` is a share of the frames to keep aside, and
    `settings` fixes choices that validation would otherwise make. The `descriptor` "network" adds a pretrained
    backbone's features. `effort` is "quick", "normal" or "thorough".

    Calling again resumes, and with a few more frames it reuses the stored features.
    """
    train_into(Path(options.out).absolute(), check_training(options), options.where)
    return Model(options.out)


def check_training(options: TrainOptions) -> TrainingRequest:
    if not 0 <= options.holdout < 1:
        raise UsageError(f"--holdout {options.holdout}: give a share from 0 up to 1, such as 0.2")
    paths = as_paths(options.labels)
    labels, origin = read_labels(paths, options.proofread), ", ".join(map(str, paths))
    if not any(one.box or one.points is not None for instances in labels.frames.values() for one in instances):
        raise UsageError(f"{origin}: nothing is labelled there")
    descriptor = options.descriptor or SIFT
    training_set = training_set_for(
        labels, origin, options.method, options.preset, descriptor, options.settings or {}, options.effort
    )
    labels = dataclasses.replace(labels, parts=list(training_set.parts))
    reference = _reference(options.reference, labels, training_set.parts)
    several = bool(labels.parts) and any(len(poses.posed(instances)) > 1 for instances in labels.frames.values())
    check_model_folder(Path(options.out).absolute())
    header = ModelHeader(
        method=options.method,
        finds=training_set.finds,
        names=list(training_set.parts or training_set.classes),
        reference=_kind_of(reference, several),
        several=several,
        settings={name: _plain(value) for name, value in training_set.settings.items()},
        preset=options.preset,
        descriptor=descriptor,
        effort=options.effort,
        skeleton=labels.skeleton,
        individuals=labels.individuals,
        labels=[str(path.absolute()) for path in paths],
        skipped_rows=len(labels.unlabelled),
    )
    return TrainingRequest(header, labels, training_set, reference, options.holdout)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _reference(given: StrPath | None, labels: Labels, parts: Sequence[str]) -> Boxes | str | None:
    if given is None:
        return None
    if not parts:
        raise UsageError("--reference is for finding parts, and this would find whole objects")
    if os.fspath(given) in (*parts, FACE):
        return os.fspath(given)
    if not os.path.exists(given):
        raise UsageError(f"--reference {given}: not a file, not {FACE!r}, and not one of the parts: {', '.join(parts)}")
    return open_boxes(given, [frame.source for frame in labels.frames])


def _kind_of(reference: Boxes | str | None, several: bool) -> ReferenceKind | None:
    if isinstance(reference, Boxes):
        return "boxes"
    return "found" if reference or several else None
