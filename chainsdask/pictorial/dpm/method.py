"""The hog and dpm methods. Both train by rounds of finding latent positives and mistakes, then refitting the SVMs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Example, Scan, TaskRunner, Trained, TrainingSet, under
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import Fraction, Pixels, Positive, Ratio, given_settings
from chainsdask.core.storable import Packed
from chainsdask.features.hog import CELL, CHANNELS
from chainsdask.pictorial.dpm import fitting
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.dpm.examples import first_examples, latent_examples
from chainsdask.training.objects import (
    assess_held_out,
    boxes_in,
    is_clipped,
    is_cropped,
    match_held_out,
    size_range,
    split_boxed,
    usable_boxes,
)

_MOST_EXAMPLES, _MOST_HELD = 2000, 160
_NEGATIVES_A_ROUND = 3000
_FEWEST_A_COMPONENT = 20
# One window covers shapes closer than this. A second would only take examples from it, and turn out weak.
_DISTINCT_ASPECTS = 1.35
# It sharpens filters, which helps where objects line up cell by cell, and harms where their shapes vary.
_WHITENING = 0.2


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


def check(lesson: TrainingSet) -> Settings:
    defaults = {"components": 1, "parts": 0} if lesson.method == "hog" else {}
    return Settings(**given_settings(Settings, defaults | dict(lesson.settings)))


def load(model: Packed) -> TemplateDetector:
    return TemplateDetector(model.fields)


def train(lesson: TrainingSet, runner: TaskRunner) -> Trained:
    settings, classes = check(lesson), lesson.classes
    examples, labelled = evenly(lesson.examples, _MOST_EXAMPLES), usable_boxes(lesson.examples, classes)
    fitted, held = split_boxed(examples, classes)
    least, most = size_range(labelled)
    window = settings.window or round(float(np.clip(np.quantile(boxes.sizes(labelled), 0.2), 56, 72)))
    least = settings.least_size or least
    settings = dataclasses.replace(
        settings, window=window, least_size=least, most_size=max(settings.most_size or most, least)
    )
    if settings.clipped is None:
        settings = dataclasses.replace(settings, clipped=is_clipped(examples, classes))
    if settings.whitening is None:
        alike = all(map(_of_one_shape, _aspects(examples, classes).values()))
        settings = dataclasses.replace(settings, whitening=_WHITENING * alike)
    trainer = _Trainer(classes, settings, lesson.method == "dpm", runner)
    components = trainer.start(fitted, _blank_components(examples, classes, window, settings.components))
    most_of_a_class = int(np.bincount([component["kind"] for component in components]).max())
    for _ in range(settings.rounds):
        components = trainer.round(fitted, components)
    if settings.parts:
        components = runner.map("place parts", fitting.add_parts, [(one, settings.parts) for one in components])
        for _ in range(settings.rounds):
            components = trainer.round(fitted, components)
    jobs = [(some, classes, trainer.finished(components)) for some in batches(evenly(held, _MOST_HELD), 8)]
    matches = runner.map("validate", _validate, jobs)
    (report,) = runner.map("calibrate scores", assess_held_out, [(matches, classes)])
    arrays = trainer.finished(trainer.round(examples, components)) | {"curve": report["curve"]}
    return Trained(
        Packed(arrays), vars(settings) | {"components": most_of_a_class}, report["validation"], report["threshold"]
    )


def _aspects(examples: Sequence[Example], classes: Sequence[str]) -> dict[int, np.ndarray]:
    """The sorted widths over heights of each class's boxes."""
    found, kinds = map(np.concatenate, zip(*(boxes_in(example, classes) for example in examples)))
    return {kind: np.sort(np.divide(*found[kinds == kind, 2:].T)) for kind in np.unique(kinds[kinds >= 0]).tolist()}


def _of_one_shape(aspects: np.ndarray) -> bool:
    return bool(np.quantile(aspects, 0.75) <= _DISTINCT_ASPECTS * np.quantile(aspects, 0.25))


def _blank_components(
    examples: Sequence[Example], classes: Sequence[str], window: float, count: int | None
) -> list[Bundle]:
    """Components of each class for its narrower and its wider boxes. Each sees a cell of the surroundings, if shown."""
    surroundings, blank = 0 if is_cropped(examples, classes) else 2, list[Bundle]()
    for kind, aspects in _aspects(examples, classes).items():
        wanted = count or (1 if _of_one_shape(aspects) else 2)
        groups = np.array_split(aspects, max(min(wanted, len(aspects) // _FEWEST_A_COMPONENT), 1))
        for aspect in sorted({round(float(np.clip(np.median(group), 1 / 8, 8)), 2) for group in groups}):
            extent = window * np.array([math.sqrt(aspect), 1 / math.sqrt(aspect)])
            columns, rows = np.maximum(np.rint(extent / CELL).astype(int) + surroundings, 3)
            blank.append(vars(Component.rigid(kind, extent, np.zeros((rows, columns, CHANNELS), np.float32), -2.0)))
    return blank


class _Trainer:
    """A dpm's components come in mirrored pairs; a hog's one filter is made its own mirror image instead."""

    def __init__(self, classes: Sequence[str], settings: Settings, paired: bool, runner: TaskRunner) -> None:
        self._classes, self._settings, self._runner = classes, settings, runner
        self._mirrored = settings.mirror and (paired or settings.parts > 0)
        self._prior = fitting.Prior(settings.cost, settings.whitening or 0.0, settings.mirror and not self._mirrored)
        self._mined: Sequence[Bundle] = []
        self._turn = 0

    def _arrays(self, components: Sequence[Bundle]) -> dict[str, Any]:
        settings = self._settings
        arrays = {
            "components": len(components),
            "mirrored": self._mirrored,
            "classes": len(self._classes),
            "sizes": [settings.least_size, settings.most_size],
            "scale_step": settings.scale_step,
            "overlap": settings.overlap,
            "clipped": settings.clipped,
        }
        for i, component in enumerate(components):
            arrays |= under(f"component{i}", component)
        return {key: value for key, value in arrays.items() if not key.endswith(".kept")}

    def _shares(self, examples: Sequence[Example]) -> list[Sequence[tuple[int, Example]]]:
        return batches(list(enumerate(examples)), min(max(len(examples) // 16, 2), 64))

    def start(self, examples: Sequence[Example], blank: Sequence[Bundle]) -> list[Bundle]:
        negatives = math.ceil(_NEGATIVES_A_ROUND / 2 / len(examples))
        jobs = [(some, self._classes, self._arrays(blank), negatives) for some in self._shares(examples)]
        first = self._runner.map("extract examples", first_examples, jobs)
        fits = [(one, i, first, self._prior, self._mirrored) for i, one in enumerate(blank)]
        return self._runner.map("fit filters", fitting.fit_first, fits)

    def round(self, examples: Sequence[Example], components: Sequence[Bundle]) -> list[Bundle]:
        self._turn += 1
        negatives = max(math.ceil(_NEGATIVES_A_ROUND / len(examples)), 6)
        jobs = [
            (some, self._classes, self._arrays(components), negatives, self._turn) for some in self._shares(examples)
        ]
        self._mined = self._runner.map("mine hard negatives", latent_examples, jobs)
        fits = [(one, i, self._mined, self._prior) for i, one in enumerate(components)]
        return self._runner.map("fit filters", fitting.fit_again, fits)

    def finished(self, components: Sequence[Bundle]) -> dict[str, Any]:
        if self._settings.box_prediction:
            jobs = [(one, i, self._mined, self._prior.symmetric) for i, one in enumerate(components)]
            components = self._runner.map("fit box prediction", fitting.fit_boxes, jobs)
        return self._arrays(components)


def _validate(examples: Sequence[Example], classes: Sequence[str], arrays: Bundle) -> Bundle:
    detector = TemplateDetector(arrays)
    found = [detector.merits(detector.hits(example.read(), Scan()), example.shape) for example in examples]
    return match_held_out(examples, classes, found)
