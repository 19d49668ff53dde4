"""The tasks that gather examples for the SVMs: warped boxes, latent positives, and random or hard negatives."""

import functools
import heapq
import math
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Example
from chainsdask.features.hog import CELL, grey_of, hog
from chainsdask.features.pyramid import Pyramid, zooms_for
from chainsdask.features.views import View, view_of
from chainsdask.pictorial.dpm.component import Component
from chainsdask.pictorial.dpm.detector import components_in
from chainsdask.pictorial.dpm.scanning import LEAST_GATE, Hits, Level, hits_on, margin_for, promising
from chainsdask.pictorial.filters import places_of, window
from chainsdask.training.objects import boxes_in

_POSITIVE_OVERLAP, _NEGATIVE_OVERLAP = 0.68, 0.3
_MARGIN = -1.05
_MINED_RADIUS = 200
_MINING_STEP = 1.3


def warped(grey: np.ndarray, box: np.ndarray, component: Component) -> np.ndarray:
    """The root features of a box that is stretched to the component's shape."""
    zooms, size = component.extent / box[2:], CELL * (np.array(component.shape[::-1]) + 2)
    even = view_of(grey.shape, zooms.max(), boxes.centres(box), (size * zooms.max() / zooms).max(), margin=size.max())
    stretch = zooms / zooms.max()
    matrix = np.column_stack([np.diag(stretch), (size - 1) / 2 - stretch * even.from_image(boxes.centres(box))])
    return hog(cv2.warpAffine(even.render(grey), matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE))


def _by_component(lists: dict[str, list[list[np.ndarray]]]) -> Bundle:
    return {f"{name}{i}": np.array(rows, np.float32) for name, each in lists.items() for i, rows in enumerate(each)}


def first_examples(
    examples: Sequence[tuple[int, Example]], classes: Sequence[str], arrays: Bundle, negatives: int
) -> Bundle:
    """Each box, warped for the component of its class that is nearest in shape, and random windows off the objects."""
    components = components_in(dict(arrays) | {"mirrored": False})
    lists: dict[str, list[list[np.ndarray]]] = {name: [[] for _ in components] for name in ("positives", "negatives")}
    for number, example in examples:
        grey, (found, kinds), rng = grey_of(example.read()), boxes_in(example, classes), np.random.default_rng(number)
        for box, kind in zip(found[kinds >= 0], kinds[kinds >= 0]):
            misfits = [
                abs(math.log(c.extent[0] / c.extent[1] * box[3] / box[2])) + 99 * (c.kind != kind) for c in components
            ]
            nearest = int(np.argmin(misfits))
            lists["positives"][nearest].append(warped(grey, box, components[nearest]).ravel())
        levels = _mined_levels(grey, found, components, arrays["sizes"], rng)
        for component, own in zip(components, lists["negatives"]):
            for level in rng.choice(np.array(levels), negatives):
                room = np.array(level.features.shape[1::-1]) - component.shape[::-1] + 1
                place = rng.integers(room.clip(1))
                placed = level.to_image(component.boxes(place[None]))
                if room.min() > 0 and _off_objects(placed, component, found, kinds, grey.shape)[0]:
                    own.append(window(level.features, place[1], place[0], component.shape).ravel())
    return _by_component(lists)


def _mined_levels(
    grey: np.ndarray,
    found: np.ndarray,
    components: Sequence[Component],
    sizes: Sequence[float],
    rng: np.random.Generator,
) -> list[Level]:
    """A piece of each level, half of them around an object, whose limbs are the likeliest mistakes.

    Every scale is needed: with none of the enlarged levels, filters would learn that whatever is blurred is an object.
    """
    pyramid, levels, extent = Pyramid(grey), [], np.array(grey.shape[::-1])
    for zoom in zooms_for(grey.shape, math.sqrt(components[0].extent.prod()), (sizes[0], sizes[1]), _MINING_STEP):
        zoom *= _MINING_STEP ** rng.uniform(-0.5, 0.5)
        aim = boxes.centres(rng.choice(found)) if len(found) and rng.random() < 0.5 else rng.uniform(0, extent)
        inset = np.minimum(_MINED_RADIUS / zoom, extent / 2)
        margin = max(margin_for(components)) + rng.uniform(0, CELL)
        view = view_of(grey.shape, zoom, np.clip(aim, inset, extent - inset), _MINED_RADIUS + margin, margin=margin)
        levels.append(Level.of(pyramid, view))
    return levels


def _off_objects(
    placed: np.ndarray, component: Component, found: np.ndarray, kinds: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    placed = boxes.clipped(placed, shape)
    in_excused = boxes.intersections(placed, found[kinds < 0]).max(1, initial=0) > 0.5 * boxes.areas(placed)
    return (boxes.overlaps(placed, found[kinds == component.kind]).max(1, initial=0) < _NEGATIVE_OVERLAP) & ~in_excused


def latent_examples(
    examples: Sequence[tuple[int, Example]], classes: Sequence[str], arrays: Bundle, negatives: int, turn: int
) -> Bundle:
    """The best-scoring configuration that covers each box, and the `negatives` worst mistakes in each image.

    With each positive go its parts' `moves`, and the `changes` that would turn its root's box into the labelled one.
    """
    components, ways = components_in(arrays), 1 + arrays["mirrored"]
    lists: dict[str, list[list[np.ndarray]]] = {
        name: [[] for _ in components[::ways]] for name in ("positives", "negatives", "moves", "changes")
    }

    def keep(name: str, hits: Hits, i: int) -> None:
        stored, flipped = divmod(hits.number, ways)
        lists[name][stored].append(hits.component.mirror_example(hits.example(i)) if flipped else hits.example(i))

    for number, example in examples:
        grey, (found, kinds) = grey_of(example.read()), boxes_in(example, classes)
        pyramid, rng = Pyramid(grey), np.random.default_rng([turn, number])
        for box, kind in zip(found[kinds >= 0], kinds[kinds >= 0]):
            if best := _best_cover(pyramid, box, kind, components, arrays["scale_step"], rng):
                hits, i = best
                keep("positives", hits, i)
                (stored, flipped), plain = divmod(hits.number, ways), hits.boxes(predicted=False)[i]
                side = np.array([-1 if flipped else 1, 1])
                shift = (boxes.centres(box) - boxes.centres(plain)) / plain[2:] * side
                lists["moves"][stored].append((hits.moves[i] * side).ravel())
                lists["changes"][stored].append(np.append(shift, np.log(box[2:] / plain[2:])))
        choose = functools.partial(_mistakes, found, kinds, grey.shape, 2 * negatives)
        levels = _mined_levels(grey, found, components, arrays["sizes"], rng)
        mistakes = [hits for level in levels for hits in hits_on(level, components, choose)]
        scored = [(score, n, i) for n, hits in enumerate(mistakes) for i, score in enumerate(hits.scores.tolist())]
        for score, n, i in heapq.nlargest(negatives, scored):
            if score > _MARGIN:
                keep("negatives", mistakes[n], i)
    return _by_component(lists)


def _mistakes(
    found: np.ndarray,
    kinds: np.ndarray,
    shape: tuple[int, ...],
    most: int,
    level: Level,
    components: Sequence[Component],
    maps: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """The most promising places that are not on a labelled object."""
    for component, scores in zip(components, maps):
        rows, columns = np.nonzero(scores > LEAST_GATE)
        placed = level.to_image(component.boxes(np.column_stack([columns, rows])))
        scores[rows, columns] -= 99 * ~_off_objects(placed, component, found, kinds, shape)
    return promising(level, components, maps, most=most, sure=np.inf)


def _best_cover(
    pyramid: Pyramid, box: np.ndarray, kind: int, components: Sequence[Component], step: float, rng: np.random.Generator
) -> tuple[Hits, int] | None:
    def covering(level: Level, own: Sequence[Component], maps: Sequence[np.ndarray]) -> list[np.ndarray]:
        masks = []
        for component, scores in zip(own, maps):
            places = places_of(scores.shape).reshape(-1, 2)
            overlaps = boxes.overlaps(level.to_image(component.boxes(places)), box[None]).reshape(scores.shape)
            masks.append((overlaps > _POSITIVE_OVERLAP) & (component.kind == kind))
        return masks

    size = CELL * (np.max([component.shape[::-1] for component in components], axis=0) + 6)
    candidates: list[Hits] = []
    # The scales and the grid are offset at random, as they will be from the objects that the model meets.
    for power in np.array([-1, 0, 1]) + rng.uniform(-0.5, 0.5):
        zoom = math.sqrt(components[0].extent.prod()) / boxes.sizes(box) * step**power
        shift = size / 2 + rng.uniform(-4, 4, 2) - zoom * boxes.centres(box)
        level = Level.of(pyramid, View(np.column_stack([zoom * np.eye(2), shift]), tuple(size.tolist())))
        candidates += hits_on(level, components, covering)
    best = max(candidates, key=lambda hits: hits.scores.max(), default=None)
    return best and (best, int(best.scores.argmax()))
