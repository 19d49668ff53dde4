"""The tasks that turn labelled boxes into features: of each object at its own scale, and of everything else."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import piece_of
from chainsdask.chains.learning import lesson_of
from chainsdask.chains.objects.features import MARGIN, STRIDE, Level, Recipe
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Example
from chainsdask.features.lattice import UNIT
from chainsdask.features.pyramid import Pyramid, zooms_for
from chainsdask.features.views import view_of
from chainsdask.training.augmentation import relit
from chainsdask.training.objects import boxes_in

# Features on an object within this ratio of the level's size are not background.
_SIMILAR_SIZE = 1.55
_BACKGROUND_RADIUS = 200
_LESSON_A_VIEW, _MEMORY_A_VIEW = 40, 64


@dataclass(frozen=True)
class Share:
    """One task's examples, numbered. Each object gets `copies`, and each example gives `background` features."""

    examples: Sequence[tuple[int, Example]]
    classes: Sequence[str]
    recipe: Recipe
    copies: float
    background: int


@dataclass(frozen=True)
class _Seen:
    """A view's level, the `points` of it to use, and the (classes, 4) centre and log extent of its object, in units."""

    level: Level
    points: np.ndarray
    targets: np.ndarray


def _objects(
    share: Share, example: Example, pyramid: Pyramid, rng: np.random.Generator, relight: bool
) -> Iterator[_Seen]:
    recipe, (found, kinds) = share.recipe, boxes_in(example, share.classes)
    for box, kind in zip(found[kinds >= 0], kinds[kinds >= 0]):
        first = int(rng.integers(2))
        for copy in range(first, first + int(share.copies + rng.random())):
            zoom = recipe.window / boxes.sizes(box) * recipe.scale_step ** rng.uniform(-0.6, 0.6)
            radius = zoom * box[2:].max() / 2 + (0.75 + 1.2 * recipe.context) * UNIT + rng.uniform(0, STRIDE)
            degrees, mirrored = rng.uniform(-1, 1) * recipe.rotation, recipe.mirror and copy % 2 == 1
            middle, margin = boxes.centres(box), MARGIN + rng.uniform(0, STRIDE)
            view = view_of(example.shape, zoom, middle, radius, degrees=degrees, mirrored=mirrored, margin=margin)
            picture = pyramid.render(view)
            level = Level(relit(picture, rng) if relight else picture, view, example.shape, recipe)
            centre, targets = view.from_image(boxes.centres(box)), np.full((len(share.classes), 4), np.nan, np.float32)
            targets[kind] = *centre / UNIT, *np.log(box[2:] * zoom / UNIT)
            yield _Seen(level, level.points[(np.abs(level.points - centre) < box[2:] * zoom / 2).all(1)], targets)


def _background(share: Share, example: Example, pyramid: Pyramid, rng: np.random.Generator) -> Iterator[_Seen]:
    recipe, (found, kinds) = share.recipe, boxes_in(example, share.classes)
    for zoom in zooms_for(example.shape, recipe.window, recipe.sizes, recipe.scale_step):
        zoom *= recipe.scale_step ** rng.uniform(-0.5, 0.5)
        extent = np.array(example.shape[::-1])
        inset = np.minimum(_BACKGROUND_RADIUS / zoom, extent / 2)
        mirrored = recipe.mirror and rng.random() < 0.5
        middle = rng.uniform(inset, extent - inset)
        view = view_of(example.shape, zoom, middle, _BACKGROUND_RADIUS, mirrored=mirrored, margin=MARGIN)
        level = Level(pyramid.render(view), view, example.shape, recipe)
        misfits = np.abs(np.log(boxes.sizes(found) * zoom / recipe.window))
        similar = found[(kinds < 0) | (misfits < math.log(_SIMILAR_SIZE))]
        offsets = np.abs(view.to_image(level.points)[:, None] - boxes.centres(similar))
        on_object = (offsets < similar[:, 2:] / 2 + STRIDE / 2 / zoom).all(2).any(1)
        yield _Seen(level, level.points[~on_object], np.full((len(share.classes), 4), np.nan, np.float32))


def _sample(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return points[np.sort(rng.permutation(len(points))[:most])]


def _misleading(
    views: Sequence[_Seen], encoder: Encoder | None, most: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The `most` background points of some views that the encoder takes for objects; with no gates, any."""
    if encoder is None:
        total = sum(len(seen.points) for seen in views)
        return [_sample(seen.points, math.ceil(most * len(seen.points) / max(total, 1)), rng) for seen in views]
    gates = [seen.level.respond(seen.points, encoder).gates.max(1) for seen in views]
    least = np.sort(np.concatenate([[-np.inf] * most, *gates]))[-most]
    return [seen.points[own >= least] for seen, own in zip(views, gates)]


def extract_lesson(share: Share, encoder_arrays: Bundle | None) -> Bundle:
    """Features on objects and off them. Given an encoder, the latter are the ones that mislead it."""
    encoder = None if encoder_arrays is None else Encoder(encoder_arrays)
    descriptors, offsets = [], []
    for number, example in share.examples:
        pyramid, rng = Pyramid(example.read()), np.random.default_rng([encoder is None, number])
        views = list(_background(share, example, pyramid, rng))
        chosen = list(zip(views, _misleading(views, encoder, share.background, rng)))
        copies = _objects(share, example, pyramid, rng, relight=not share.recipe.paper)
        sampled = ((seen, _sample(seen.points, _LESSON_A_VIEW, rng)) for seen in copies)
        for seen, points in itertools.chain(chosen, sampled):
            descriptors.append(seen.level.describe(points))
            offsets.append((seen.targets[:, :2] - points[:, None] / UNIT) * (2 / share.recipe.span))
    return lesson_of(descriptors, offsets, [np.isfinite(offset[..., 0]) for offset in offsets])


def extract_piece(share: Share, encoder_arrays: Bundle) -> Bundle:
    """Features on objects, and the background features that detection would search for."""
    encoder, paper = Encoder(encoder_arrays), share.recipe.paper
    views: list[dict[str, Any]] = []
    for number, example in share.examples:
        pyramid, rng = Pyramid(example.read()), np.random.default_rng([2, number])
        others = list(_background(share, example, pyramid, rng))
        chosen = list(zip(others, _misleading(others, None if paper else encoder, share.background, rng)))
        copies = _objects(share, example, pyramid, rng, relight=False)
        most = 10**6 if paper else _MEMORY_A_VIEW
        for seen, points in itertools.chain(chosen, ((seen, _sample(seen.points, most, rng)) for seen in copies)):
            features = seen.level.respond(points, encoder)
            voters = np.tile(np.isfinite(seen.targets[:, 0]), (len(points), 1))
            views.append(
                {
                    "vectors": encoder.vectors(features.descriptors, features.learned),
                    "positions": (points / UNIT).astype(np.float32),
                    "on_object": voters.any(1),
                    "voters": voters,
                    "targets": seen.targets,
                    "run": example.group,
                    "example": number,
                }
            )
    return piece_of(views)
