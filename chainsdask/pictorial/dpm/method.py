"""The hog and dpm methods. Both train by rounds of finding latent positives and mistakes, then refitting the SVMs."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence

from chainsdask.core.method import Example, Scan, TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import given_settings
from chainsdask.core.storable import Packed
from chainsdask.pictorial.dpm import fitting
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.dpm.examples import ComponentExamples, NumberedExamples, first_examples, latent_examples
from chainsdask.pictorial.dpm.model import LAYOUT, TemplateModel
from chainsdask.pictorial.dpm.settings import Settings, blank_components, choose
from chainsdask.training.objects import (
    UNCALIBRATED,
    HeldOutMatches,
    calibrate,
    held_out_matches,
    split_boxed,
    usable_boxes,
)

# More frames than these would lengthen training, and add little to SVMs that take a few thousand examples.
_MOST_EXAMPLES, _MOST_HELD = 2000, 160
_NEGATIVES_A_ROUND, _FEWEST_NEGATIVES_AN_IMAGE = 3000, 6
_HELD_A_TASK = 8


def check(training_set: TrainingSet) -> Settings:
    defaults = {"components": 1, "parts": 0} if training_set.method == "hog" else {}
    return Settings(**given_settings(Settings, defaults | dict(training_set.settings)))


def load(model: Packed) -> TemplateDetector:
    return TemplateDetector(model.unpack(TemplateModel))


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    settings = check(training_set)
    classes = training_set.classes
    examples = evenly(training_set.examples, _MOST_EXAMPLES)
    fitted, held = split_boxed(examples, classes)
    choices = choose(settings, usable_boxes(training_set.examples, classes), examples, classes)

    # A dpm's components come in mirrored pairs. A hog's one filter is made its own mirror image instead.
    in_pairs = settings.mirror and (training_set.method == "dpm" or settings.parts > 0)
    prior = fitting.Prior(settings.cost, choices.whitening, symmetric=settings.mirror and not in_pairs)
    blank = TemplateModel(
        layout=LAYOUT,
        components=blank_components(examples, classes, choices.window, settings.components),
        mirrored=in_pairs,
        class_count=len(classes),
        sizes=(choices.least_size, choices.most_size),
        scale_step=settings.scale_step,
        overlap=settings.overlap,
        clipped=choices.clipped,
        curve=UNCALIBRATED,
    )

    trainer = _Trainer(blank, classes, prior, runner)
    trainer.fit_warped_boxes(fitted)
    trainer.mine_and_refit(fitted, settings.rounds)
    if settings.parts:
        trainer.add_parts(settings.parts)
        trainer.mine_and_refit(fitted, settings.rounds)

    validated = trainer.model(settings.box_prediction)
    jobs = [(some, classes, validated) for some in batches(evenly(held, _MOST_HELD), _HELD_A_TASK)]
    matches = runner.map("validate", _validate, jobs)
    (calibration,) = runner.map("calibrate scores", calibrate, [(matches, classes)])

    trainer.mine_and_refit(examples, rounds=1)  # The held-out frames have done their job, and can teach too.
    model = dataclasses.replace(trainer.model(settings.box_prediction), curve=calibration.curve)
    most_of_a_class = max(Counter(component.label for component in blank.components).values())
    chosen = vars(settings) | vars(choices) | {"components": most_of_a_class}
    return Trained(Packed.of(model), chosen, calibration.validation, calibration.threshold)


class _Trainer:
    """Each component's latest fit, and the examples that it was fitted to."""

    def __init__(self, blank: TemplateModel, classes: Sequence[str], prior: fitting.Prior, runner: TaskRunner) -> None:
        self._blank = blank
        self._classes = classes
        self._prior = prior
        self._runner = runner
        self._fits: list[fitting.Fit] = []
        self._mined: list[tuple[ComponentExamples, ...]] = []
        self._rounds_done = 0

    def fit_warped_boxes(self, examples: Sequence[Example]) -> None:
        negatives = math.ceil(_NEGATIVES_A_ROUND / 2 / len(examples))
        jobs = [(some, self._classes, self._blank, negatives) for some in _numbered_batches(examples)]
        gathered = self._runner.map("extract examples", first_examples, jobs)
        by_component = zip(*(batch.by_component for batch in gathered))
        fits = [
            (component, some, self._prior, self._blank.mirrored)
            for component, some in zip(self._blank.components, by_component)
        ]
        self._fits = self._runner.map("fit filters", fitting.fit_first, fits)

    def mine_and_refit(self, examples: Sequence[Example], rounds: int) -> None:
        negatives = max(math.ceil(_NEGATIVES_A_ROUND / len(examples)), _FEWEST_NEGATIVES_AN_IMAGE)
        for _ in range(rounds):
            self._rounds_done += 1
            model = self.model(box_prediction=False)
            jobs = [(some, self._classes, model, negatives, self._rounds_done) for some in _numbered_batches(examples)]
            gathered = self._runner.map("mine hard negatives", latent_examples, jobs)
            self._mined = list(zip(*(batch.by_component for batch in gathered)))
            fits = [(fit, some, self._prior) for fit, some in zip(self._fits, self._mined)]
            self._fits = self._runner.map("fit filters", fitting.fit_again, fits)

    def add_parts(self, count: int) -> None:
        self._fits = self._runner.map("place parts", fitting.add_parts, [(fit.component, count) for fit in self._fits])

    def model(self, box_prediction: bool) -> TemplateModel:
        components = [fit.component for fit in self._fits]
        if box_prediction:
            jobs = [(component, some, self._prior.symmetric) for component, some in zip(components, self._mined)]
            components = self._runner.map("fit box prediction", fitting.fit_boxes, jobs)
        return dataclasses.replace(self._blank, components=tuple(components))


def _numbered_batches(examples: Sequence[Example]) -> list[NumberedExamples]:
    """About sixteen tasks, of 2 to 64 examples each."""
    return batches(list(enumerate(examples)), min(max(len(examples) // 16, 2), 64))


def _validate(examples: Sequence[Example], classes: Sequence[str], model: TemplateModel) -> HeldOutMatches:
    detector = TemplateDetector(model)
    return held_out_matches(examples, classes, [detector.raw_rows(example.read(), Scan()) for example in examples])
