"""The settings of hog and dpm, and what the labels suggest for those that the user leaves open."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from chainsdask.core import boxes
from chainsdask.core.method import Example
from chainsdask.core.settings import Fraction, Pixels, Positive, Ratio
from chainsdask.features.hog import CELL, CHANNELS
from chainsdask.pictorial.dpm.component import Component
from chainsdask.training.objects import boxes_in, is_clipped, is_cropped, size_range

# The window is the size of the smaller labelled objects, within these bounds. A larger one shows more detail, but
# enlarges the image more, which is slower.
_SMALLER_OBJECTS, _WINDOW_RANGE = 0.2, (56, 72)
# A class gets no more components than leave this many boxes to each.
_FEWEST_A_COMPONENT = 20
# One window covers shapes closer than this. A second would only take examples from it, and turn out weak.
_DISTINCT_ASPECTS = 1.35
_MOST_ASPECT, _FEWEST_CELLS = 8, 3
# It sharpens filters, which helps where objects line up cell by cell, and harms where their shapes vary.
_WHITENING = 0.2
# Below the margin, so that a component that gets no positive finds nothing.
_BLANK_BIAS = -2.0


@dataclasses.dataclass(frozen=True)
class Settings:
    window: Annotated[float, Meta(ge=24, le=200)] | None = None
    """The square root of the area, in pixels, that objects are resized to."""
    least_size: Pixels | None = None
    most_size: Pixels | None = None
    components: Annotated[int, Meta(ge=1, le=6)] | None = None
    """For each class, before mirroring. By default two, or one for a class whose boxes are all of one shape."""
    parts: Annotated[int, Meta(ge=0, le=16)] = 6
    mirror: bool = True
    box_prediction: bool = True
    cost: Positive = 0.01
    """The SVM's C."""
    whitening: Annotated[float, Meta(ge=0, le=0.4)] | None = None
    """The share of its neighbours that the SVM takes from a cell. By default none, unless boxes are of one shape."""
    rounds: Annotated[int, Meta(ge=1, le=20)] = 2
    """Of mining with roots alone, and as many again with parts."""
    clipped: bool | None = None
    """Whether boxes stop at the image's border, as the labels' do or do not."""
    scale_step: Ratio = 1.15
    overlap: Fraction = 0.4


@dataclasses.dataclass(frozen=True)
class Choices:
    """The settings that have no fixed default, as the user gave them or else as the labels suggest."""

    window: float
    least_size: float
    most_size: float
    whitening: float
    clipped: bool


def choose(settings: Settings, labelled: np.ndarray, examples: Sequence[Example], classes: Sequence[str]) -> Choices:
    """From all the (n, 4) `labelled` boxes, and the examples that will be trained on."""
    window = settings.window or round(
        float(np.clip(np.quantile(boxes.sizes(labelled), _SMALLER_OBJECTS), *_WINDOW_RANGE))
    )
    usual_least, usual_most = size_range(labelled)
    least_size = settings.least_size or usual_least
    most_size = max(settings.most_size or usual_most, least_size)
    whitening = settings.whitening
    if whitening is None:
        are_alike = all(_of_one_shape(aspects) for aspects in _aspects(examples, classes).values())
        whitening = _WHITENING if are_alike else 0.0
    clipped = is_clipped(examples, classes) if settings.clipped is None else settings.clipped
    return Choices(window, least_size, most_size, whitening, clipped)


def blank_components(
    examples: Sequence[Example], classes: Sequence[str], window: float, count: int | None
) -> tuple[Component, ...]:
    """Components of each class for its narrower and its wider boxes. Each sees a cell of the surroundings, if shown."""
    surrounding_cells = 0 if is_cropped(examples, classes) else 2
    components = []
    for label, aspects in _aspects(examples, classes).items():
        for aspect in _typical_aspects(aspects, count):
            extent = window * np.array([math.sqrt(aspect), 1 / math.sqrt(aspect)])
            columns, rows = np.maximum(np.rint(extent / CELL).astype(int) + surrounding_cells, _FEWEST_CELLS)
            root = np.zeros((rows, columns, CHANNELS), np.float32)
            components.append(Component.rigid(label, extent, root, _BLANK_BIAS))
    return tuple(components)


def _aspects(examples: Sequence[Example], classes: Sequence[str]) -> dict[int, np.ndarray]:
    """The sorted widths over heights of the boxes of each class that has any."""
    usable = [boxes_in(example, classes).usable() for example in examples]
    widths, heights = boxes.extents(np.concatenate([some.boxes for some in usable])).T
    labels = np.concatenate([some.labels for some in usable])
    return {label: np.sort((widths / heights)[labels == label]) for label in np.unique(labels).tolist()}


def _of_one_shape(aspects: np.ndarray) -> bool:
    return bool(np.quantile(aspects, 0.75) <= _DISTINCT_ASPECTS * np.quantile(aspects, 0.25))


def _typical_aspects(aspects: np.ndarray, count: int | None) -> list[float]:
    """The distinct medians of up to `count` equal groups of the sorted aspects."""
    wanted = count or (1 if _of_one_shape(aspects) else 2)
    affordable = max(len(aspects) // _FEWEST_A_COMPONENT, 1)
    medians = [np.median(group) for group in np.array_split(aspects, min(wanted, affordable))]
    return sorted({round(float(np.clip(median, 1 / _MOST_ASPECT, _MOST_ASPECT)), 2) for median in medians})
