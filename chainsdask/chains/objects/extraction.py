"""Views of labelled objects at their own scale, and of everything else: samples for the encoder, and then the bank."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from chainsdask.chains.bank_building import BankView
from chainsdask.chains.encoder import Encoder
from chainsdask.chains.encoder_training import LabelledFeatures
from chainsdask.chains.objects.features import ObjectFeaturizer
from chainsdask.chains.presets import Preset
from chainsdask.chains.view_features import ViewFeatures
from chainsdask.core import boxes
from chainsdask.core.method import Example
from chainsdask.features.pyramid import Pyramid, zooms_for
from chainsdask.features.views import view_of
from chainsdask.training.augmentation import relit
from chainsdask.training.objects import boxes_in

# Features on an object within this ratio of the level's size are not background. Less teaches size more sharply, and
# calls features background that look just like the object's.
_SIMILAR_SIZE = 1.55
# In a level's pixels. Larger views of the background hold more hard negatives, and take longer to describe.
_BACKGROUND_RADIUS = 200
# Fewer samples from a view leave room for more views.
_SAMPLES_PER_OBJECT = 40
# In steps between levels. A little over a half, so that no size falls between two levels.
_SIZE_JITTER = 0.6
# In units: a view shows this much around an object, for its outermost features, and more for each wider patch.
_ROOM = 0.75
_ROOM_PER_CONTEXT = 1.2


class Stream(IntEnum):
    """Each use of an example has random numbers of its own."""

    MINING = 0
    ENCODER = 1
    BANK = 2


class _TrainingView(NamedTuple):
    features: ViewFeatures
    points: np.ndarray
    """(n, 2) those of its features to use."""
    centres: np.ndarray
    """(classes, 2) in units: of the view's object under its class, and NaN under the others."""
    log_extents: np.ndarray
    """(classes, 2) likewise."""

    @property
    def is_of_class(self) -> np.ndarray:
        """(n, classes)"""
        return np.tile(np.isfinite(self.centres).all(1), (len(self.points), 1))


@dataclass(frozen=True)
class AugmentedExamples:
    """One task's examples, with their numbers. It fits `learning.FeatureSource`."""

    examples: Sequence[tuple[int, Example]]
    classes: Sequence[str]
    featurizer: ObjectFeaturizer
    preset: Preset
    views_per_object: float
    """On average."""
    background_per_example: int
    """How many features."""

    def labelled_features(self, miner: Encoder | None) -> Iterator[LabelledFeatures]:
        config = self.featurizer.config
        stream = Stream.ENCODER if miner is None else Stream.MINING
        labelled = np.ones(len(self.classes), bool)
        for number, example in self.examples:
            rng = np.random.default_rng([stream.value, number])
            for view in self._views(example, miner, _SAMPLES_PER_OBJECT, self.preset.relights, rng):
                # In half sizes of an object, so that the encoder's grid covers it whatever its span.
                offsets = (view.centres - view.points[:, None] / config.sampling.unit) * (2 / config.span)
                yield LabelledFeatures(view.features.describe(view.points), offsets, view.is_of_class, labelled, number)

    def bank_views(self, encoder: Encoder) -> Iterator[BankView]:
        """Features on objects, and the background features that detection would search for."""
        miner = None if encoder.network is None else encoder
        for number, example in self.examples:
            rng = np.random.default_rng([Stream.BANK.value, number])
            for view in self._views(example, miner, self.preset.most_features_per_object, False, rng):
                voters = view.is_of_class
                yield BankView(
                    vectors=encoder.vectors(view.features.encode(view.points, encoder)),
                    positions=self.featurizer.positions(view.points),
                    on_object=np.any(voters, axis=1),
                    voters=voters,
                    targets=view.centres,
                    log_extents=view.log_extents,
                    group=example.group,
                    example=number,
                )

    def _views(
        self, example: Example, miner: Encoder | None, per_object: int | None, relight: bool, rng: np.random.Generator
    ) -> Iterator[_TrainingView]:
        """Of the background, with the points that most mislead the `miner` or else any; and then of the objects."""
        image = example.read()
        pyramid = Pyramid(image)
        background = list(self._background_views(example, image, pyramid, rng))
        if miner is None:
            total = max(sum(len(view.points) for view in background), 1)
            for view in background:
                yield _sampled(view, math.ceil(self.background_per_example * len(view.points) / total), rng)
        else:
            yield from _hard_negatives(background, miner, self.background_per_example)
        for view in self._object_views(example, image, pyramid, relight, rng):
            yield _sampled(view, per_object, rng)

    def _object_views(
        self, example: Example, image: np.ndarray, pyramid: Pyramid, relight: bool, rng: np.random.Generator
    ) -> Iterator[_TrainingView]:
        config = self.featurizer.config
        unit = config.sampling.unit
        room = (_ROOM + _ROOM_PER_CONTEXT * config.context) * unit
        found, labels = boxes_in(example, self.classes)
        for box, label in zip(found[labels >= 0], labels[labels >= 0]):
            extents = boxes.extents(box)
            first = int(rng.integers(2))  # So that an object with one view is as often mirrored as not.
            count = int(self.views_per_object + rng.random())
            for number in range(first, first + count):
                zoom = config.window / boxes.sizes(box) * config.scale_step ** rng.uniform(-_SIZE_JITTER, _SIZE_JITTER)
                radius = zoom * extents.max() / 2 + room + rng.uniform(0, config.stride)
                degrees = rng.uniform(-1, 1) * config.rotation
                mirrored = config.mirror and number % 2 == 1
                margin = config.margin + rng.uniform(0, config.stride)
                view = view_of(
                    example.shape, zoom, boxes.centres(box), radius, degrees=degrees, mirrored=mirrored, margin=margin
                )
                picture = pyramid.render(view)
                features = self.featurizer.of_view(image, view, relit(picture, rng) if relight else picture)
                centre = view.from_image(boxes.centres(box))
                on_object = (np.abs(features.points - centre) < extents * zoom / 2).all(1)
                of_object = self._with_no_object(features, features.points[on_object])
                of_object.centres[label] = centre / unit
                of_object.log_extents[label] = np.log(extents * zoom / unit)
                yield of_object

    def _background_views(
        self, example: Example, image: np.ndarray, pyramid: Pyramid, rng: np.random.Generator
    ) -> Iterator[_TrainingView]:
        """A random part of each level."""
        config = self.featurizer.config
        found, labels = boxes_in(example, self.classes)
        extent = np.array(example.shape[::-1])
        for zoom in zooms_for(example.shape, config.window, config.sizes, config.scale_step):
            zoom *= config.scale_step ** rng.uniform(-0.5, 0.5)
            mirrored = config.mirror and rng.random() < 0.5
            inset = np.minimum(_BACKGROUND_RADIUS / zoom, extent / 2)
            middle = rng.uniform(inset, extent - inset)
            view = view_of(example.shape, zoom, middle, _BACKGROUND_RADIUS, mirrored=mirrored, margin=config.margin)
            features = self.featurizer.of_view(image, view, pyramid.render(view))
            size_errors = np.abs(np.log(boxes.sizes(found) * zoom / config.window))
            avoided = found[(labels < 0) | (size_errors < math.log(_SIMILAR_SIZE))]
            offsets = np.abs(view.to_image(features.points)[:, None] - boxes.centres(avoided))
            on_object = (offsets < boxes.extents(avoided) / 2 + config.stride / 2 / zoom).all(2).any(1)
            yield self._with_no_object(features, features.points[~on_object])

    def _with_no_object(self, features: ViewFeatures, points: np.ndarray) -> _TrainingView:
        nowhere = np.full((len(self.classes), 2), np.nan, np.float32)
        return _TrainingView(features, points, nowhere, nowhere.copy())


def _sampled(view: _TrainingView, most: int | None, rng: np.random.Generator) -> _TrainingView:
    return view._replace(points=view.points[np.sort(rng.permutation(len(view.points))[:most])])


def _hard_negatives(views: Sequence[_TrainingView], miner: Encoder, most: int) -> list[_TrainingView]:
    """With only the `most` points, over all the views, that the miner is surest are on objects."""
    logits = [view.features.encode(view.points, miner).logits.max(1) for view in views]
    ranked = np.sort(np.concatenate(logits))
    least = ranked[-most] if len(ranked) >= most else -np.inf
    return [view._replace(points=view.points[of_view >= least]) for view, of_view in zip(views, logits)]
