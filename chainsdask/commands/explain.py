"""The explain command."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

import numpy as np

from chainsdask.chains.individuals.detector import IndividualsDetector, rows_of
from chainsdask.chains.keypoints.detector import PartDetector
from chainsdask.chains.keypoints.explanation import FeatureGraph
from chainsdask.chains.keypoints.rows import chosen_pose
from chainsdask.chains.objects.detector import ObjectDetector
from chainsdask.commands.options import Form, Option, Overwrite, StrPath, command
from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.outputs import Outputs
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pipeline.model import Model, as_model, check_references
from chainsdask.pipeline.references import NO_BOXES, open_boxes
from chainsdask.pipeline.training_frames import present_path, training_panels
from chainsdask.report.chains import PANEL, individuals_panel, object_panels, part_panels
from chainsdask.report.drawing import check_picture_name, draw_rows, save_picture, sheet
from chainsdask.report.pictorial import template_panels, tree_panels
from chainsdask.report.refiner import refiner_panels
from chainsdask.report.subjects import is_several

_COLUMNS = 3


@dataclasses.dataclass(frozen=True)
class ExplainOptions:
    model: Annotated[StrPath, Option(Form.PATH, "MODEL", positional=True)]
    image: Annotated[StrPath, Option(Form.PATH, "IMAGE", "an image, or a video with --frame", positional=True)]
    out: Annotated[StrPath, Option(Form.PATH, "PICTURE")]
    _: dataclasses.KW_ONLY
    reference: Annotated[StrPath | None, Option(Form.PATH, "BOXES", "a label file or an object run")] = None
    frame: Annotated[int, Option(Form.INTEGER, "N")] = 0
    part: Annotated[str | None, Option(Form.TEXT, "NAME", "default: the part that the model is least sure of")] = None
    individual: Annotated[
        int | None,
        Option(Form.INTEGER, "N", "as its picture of all the individuals numbers them (default: 0, the surest)"),
    ] = None
    overwrite: Overwrite = False


@command(ExplainOptions)
def explain(options: ExplainOptions) -> Path:
    """Draw why a model answers as it does for one image, or for one `frame` of a video, in the picture `out`.

    For chains of parts: the feature graph, the posterior of `part` (by default the least certain), the winning chains,
    the refiner's map and the training frames behind that part. For pictorial structures:
    the filters, springs and confidence map. Where the model finds several, `individual` chooses one, from 0.
    """
    model, out = as_model(options.model), Path(options.out).absolute()
    frame = Frame(os.path.realpath(options.image), options.frame)
    _check(options, model)
    inputs = [frame.source, *(present_path(model, trained.source) for trained in model.header.trained_on)]
    with Outputs(out, options.overwrite, inputs) as outputs:
        outputs.check(out)
        check_picture_name(out)
        try:
            image = read_frame(frame)
        except UnreadableError as error:
            raise UsageError(f"{frame}: {error}") from None
        references = model.references_in(image, _given_boxes(options.reference, frame))
        if references is not None and not len(references):
            raise UsageError(f"{frame}: it has no reference to start from")
        if model.finds == "objects":
            picture = _objects_explanation(model, image)
        else:
            picture = _parts_explanation(model, image, references, options.individual or 0, options.part)
        return save_picture(picture, out, outputs)


def _check(options: ExplainOptions, model: Model) -> None:
    check_references(model.header, model.path, options.reference is not None)
    if options.part is not None and not isinstance(model.detector, PartDetector):
        raise UsageError("--part is for chains and star models of parts")
    if options.part is not None and options.part not in model.names:
        raise UsageError(f"--part {options.part}: the model has {', '.join(model.names)}")
    if options.individual is not None and model.finds != "parts":
        raise UsageError("--individual is for models of parts")
    if options.frame < 0:
        raise UsageError(f"--frame {options.frame}: frames count from 0")


def _given_boxes(path: StrPath | None, frame: Frame) -> np.ndarray | None:
    if path is None:
        return None
    fetch = open_boxes(path, [frame.source]).fetcher(frame.source, [frame.number])
    return fetch().get(frame.number, NO_BOXES)


def _objects_explanation(model: Model, image: np.ndarray) -> np.ndarray:
    detector = model.detector
    rows = model.rows(image, None, Scan(part_boxes=True))
    names = model.names + [f"{name} part" for name in model.names]
    answer = draw_rows(image, rows, names, model.threshold, "detections", PANEL)
    if isinstance(detector, ObjectDetector):
        return sheet([*object_panels(image, detector), answer], _COLUMNS)
    assert isinstance(detector, TemplateDetector)
    confidence, *learned = template_panels(image, detector, model.names)
    first_row = [confidence, answer]
    if len(learned) > 1:  # Each component's panels then have a row of their own.
        first_row.append(np.full_like(answer, 255))
    return sheet([*first_row, *learned], _COLUMNS)


def _parts_explanation(
    model: Model, image: np.ndarray, references: np.ndarray | None, individual: int, part: str | None
) -> np.ndarray:
    detector = model.detector
    if isinstance(detector, IndividualsDetector):
        found = detector.individuals(image, Scan())
        if not found:
            raise UsageError("the model finds no individual in this image")
        rows = rows_of(found, Scan())
    else:
        rows = model.rows(image, references, Scan())
    own = rows[rows["instance"] == individual]
    if not len(own):
        count = len(np.unique(rows["instance"]))
        raise UsageError(f"--individual {individual}: the model finds {count} in this image, counted from 0")
    everyone = [individuals_panel(image, rows, model.names, model.threshold, individual)] if is_several(rows) else []
    if isinstance(detector, TreeDetector):
        reference = None if references is None else references[individual]
        return sheet([*tree_panels(image, detector, reference, model.names), *everyone], _COLUMNS)
    if isinstance(detector, IndividualsDetector):  # `Model.graph` would find them all again.
        graph = FeatureGraph(detector, image, None, detector.crop_at(found[individual].alignment))
    else:
        graph = model.graph(image, references, individual)
    chosen = model.names.index(part) if part else int(own["score"].argmin())
    panels = part_panels(image, graph, model.names, chosen)
    columns = len(panels)
    if isinstance(detector, PartDetector) and detector.refiner and np.isfinite(graph.parts).any():
        pose = chosen_pose(own[:, None])
        if isinstance(detector, IndividualsDetector):  # Looked at afresh, it could be mistaken for a neighbour.
            sightings = found[individual].sightings
        else:
            sightings = detector.refiner.sightings(image, pose)
        panels += refiner_panels(image, graph.rough, pose, sightings[0], model.names, chosen, PANEL)
    return sheet([*panels, *everyone, *training_panels(model, graph.drew_on(chosen), chosen, _COLUMNS)], columns)
