"""The explain command."""

import contextlib
import os
from pathlib import Path

import numpy as np

from chainsdask.chains.keypoints.explanation import FeatureGraph
from chainsdask.chains.objects.detector import ObjectDetector
from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.naming import check_not_among
from chainsdask.io.paths import StrPath
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import NO_BOXES, open_boxes
from chainsdask.report.chains import PANEL, object_panels, part_panels
from chainsdask.report.drawing import Canvas, draw_rows, save_picture, sheet
from chainsdask.report.pictorial import template_panels, tree_panels

_COLUMNS = 3


def explain(
    model: StrPath | Model,
    image: StrPath,
    out: StrPath,
    *,
    reference: StrPath | None = None,
    frame: int = 0,
    part: str | None = None,
) -> Path:
    """Draw why a model answers as it does for one image, or for one `frame` of a video, in the picture `out`.

    For chains of parts: the feature graph, the posterior of `part` (by default the least certain), the winning chains
    and the training frames behind that part. For pictorial structures: the filters, springs and confidence map.
    """
    model, source = model if isinstance(model, Model) else Model(model), os.path.realpath(image)
    model.check_references(reference is not None)
    check_not_among(Path(out), [source])
    if part is not None and part not in model.names:
        raise UsageError(f"--part {part}: the model has {', '.join(model.names)}")
    if frame < 0:
        raise UsageError(f"--frame {frame}: frames count from 0")
    try:
        pixels = read_frame(Frame(source, frame))
    except UnreadableError as error:
        raise UsageError(f"{Frame(source, frame)}: {error}") from None
    given = (
        None if reference is None else open_boxes(reference, [source]).fetcher(source, [frame])().get(frame, NO_BOXES)
    )
    references, detector = model.references_in(pixels, given), model.detector
    if references is not None and not len(references):
        raise UsageError(f"{Frame(source, frame)}: it has no reference to start from")
    rows = model.rows(pixels, references, Scan(part_boxes=True))
    names = model.names + [f"{name} part" for name in model.names]
    answer = draw_rows(pixels, rows, names, model.threshold, "detections", PANEL)
    columns = _COLUMNS
    if isinstance(detector, ObjectDetector):
        panels = [*object_panels(pixels, detector), answer]
    elif isinstance(detector, TemplateDetector):
        confidence, *learned = template_panels(pixels, detector, model.names, model.arrays["detector.mirrored"])
        panels = [confidence, answer, *[np.full_like(answer, 255)] * (len(learned) > 1), *learned]
    elif isinstance(detector, TreeDetector):
        panels = tree_panels(pixels, detector, None if references is None else references[0], model.names)
    else:
        graph = model.graph(pixels, references)
        chosen = model.names.index(part) if part else int(rows["score"][: len(model.names)].argmin())
        panels = part_panels(pixels, graph, model.names, chosen)
        panels, columns = panels + _training_frames(model, graph, chosen), len(panels)
    return save_picture(sheet(panels, columns), Path(out).absolute())


def _training_frames(model: Model, graph: FeatureGraph, part: int) -> list[np.ndarray]:
    shares, panels = graph.drew_on(part), []
    for example in np.argsort(-shares)[: min(_COLUMNS, np.count_nonzero(shares))]:
        source, number, _ = model.header["trained_on"][example]
        canvas, note = Canvas(np.full((PANEL // 2, PANEL, 3), 60, np.uint8)), " (no longer there)"
        with contextlib.suppress(UnreadableError):
            pixels = read_frame(Frame(source, number))
            canvas, note = Canvas(pixels, PANEL / max(pixels.shape[:2])), ""
        name = Frame(os.path.basename(source), number)
        canvas.caption(f"{shares[example]:.0%} of {model.names[part]}: training frame {name}{note}")
        panels.append(canvas.pixels)
    return panels
