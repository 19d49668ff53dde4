"""The training frames behind a model's answer, with the part marked where it was labelled."""

import os
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.poses import posed
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.pictures import picture_id
from chainsdask.report.chains import PANEL
from chainsdask.report.colours import WHITE, colour_of
from chainsdask.report.drawing import Canvas
from chainsdask.store.headers import TrainedFrame
from chainsdask.store.sources import relocated

_RING_RADIUS = 10
_GREY = 60


def present_path(model: Model, path: str) -> str:
    return relocated(path, model.header.home, model.path)


def training_panels(model: Model, shares: np.ndarray, part: int, most: int) -> list[np.ndarray]:
    """A panel for each of the frames with the greatest of the (training frames,) `shares` in the part's place."""
    labels = _labels_of(model)
    name = model.names[part]
    panels = []
    for example in np.argsort(-shares)[: min(most, np.count_nonzero(shares))]:
        trained = model.header.trained_on[example]
        frame = Frame(present_path(model, trained.source), trained.number)
        caption = (
            f"{shares[example]:.0%} of {name}: training frame {Frame(os.path.basename(frame.source), frame.number)}"
        )
        image = _picture(frame, trained)
        if image is None:
            canvas = Canvas(np.full((PANEL // 2, PANEL, 3), _GREY, np.uint8))
            canvas.caption(f"{caption} (no longer there)")
        else:
            poses = posed(labels.frames.get(frame, [])) if name in labels.parts else []
            points = np.vstack([np.zeros((0, 2)), *poses])
            canvas = Canvas.around(image, points[np.isfinite(points[:, 0])], PANEL)
            for point in (pose[labels.parts.index(name)] for pose in poses):
                if np.isfinite(point).all():
                    canvas.dot(point, WHITE, _RING_RADIUS, filled=False)
                    canvas.dot(point, colour_of(part), 5)
            canvas.caption(caption if poses else f"{caption} (its labels are gone)")
        panels.append(canvas.pixels)
    return panels


def _labels_of(model: Model) -> Labels:
    """As they are today, since a model keeps no labels. Empty if they cannot be read."""
    try:
        return read_labels([Path(present_path(model, path)) for path in model.header.labels])
    except UsageError:
        return Labels()


def _picture(frame: Frame, trained: TrainedFrame) -> np.ndarray | None:
    """None if it has gone, or if another picture has taken its place."""
    try:
        image = read_frame(frame)
    except UnreadableError:
        return None
    return image if trained.picture in ("", picture_id(image)) else None
