"""The tasks that gather examples for the SVMs: warped boxes, latent positives, and random or hard negatives."""

import dataclasses
import heapq
import math
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.core.method import Example
from chainsdask.core.storable import Record, in_memory
from chainsdask.features.hog import CELL, grey_of, hog
from chainsdask.features.pyramid import Pyramid
from chainsdask.features.views import View, view_of
from chainsdask.pictorial.dpm.component import FLIP_X, Component
from chainsdask.pictorial.dpm.model import TemplateModel
from chainsdask.pictorial.dpm.negatives import Background
from chainsdask.pictorial.dpm.scanning import FeatureTile, Placements, placements_on, window_size
from chainsdask.pictorial.filters import places_of
from chainsdask.training.objects import boxes_in

NumberedExamples = Sequence[tuple[int, Example]]
"""An example's number seeds its random choices, so that they do not depend on how examples are shared among tasks."""

# A latent positive overlaps its box by more than this. Less lets parts line up better, and teaches looser boxes.
_POSITIVE_OVERLAP = 0.68
# Just beyond the SVM's margin: a negative that scores less would not change the filters.
_LEAST_HARD_SCORE = -1.05
# The cells of room, both sides together, in which a latent positive is sought around its box.
_LATENT_ROOM = 6


@dataclasses.dataclass(frozen=True, eq=False)
class ComponentExamples(Record):
    """For one component with n parts. Those that its mirror image found have been mirrored back."""

    positives: np.ndarray
    """(p, weights) feature vectors."""
    negatives: np.ndarray
    """(q, weights)"""
    moves: np.ndarray
    """(p, n, 2) the parts' moves in each latent positive."""
    box_errors: np.ndarray
    """(p, 4) the shift and log stretch that would turn each latent positive's root into the labelled box."""


@dataclasses.dataclass(frozen=True, eq=False)
class Gathered(Record):
    by_component: list[ComponentExamples]


class _Collector:
    """A `ComponentExamples` in the making."""

    def __init__(self) -> None:
        self.positives: list[np.ndarray] = []
        self.negatives: list[np.ndarray] = []
        self.moves: list[np.ndarray] = []
        self.box_errors: list[np.ndarray] = []

    def record(self) -> ComponentExamples:
        return ComponentExamples(
            positives=np.array(self.positives, np.float32),
            negatives=np.array(self.negatives, np.float32),
            moves=np.array(self.moves, np.float32),
            box_errors=np.array(self.box_errors, np.float32),
        )


def first_examples(
    examples: NumberedExamples, classes: Sequence[str], model: TemplateModel, negatives_an_image: int
) -> Gathered:
    """Each box, warped for the component of its class that is nearest in shape, and random windows off the objects."""
    components = in_memory(model).components
    collectors = [_Collector() for _ in components]
    for number, example in examples:
        grey = grey_of(example.read())
        labelled = boxes_in(example, classes)
        rng = np.random.default_rng(number)
        for box, label in zip(*labelled.usable()):
            nearest = _nearest_in_shape(components, box, label)
            collectors[nearest].positives.append(_warped(grey, box, components[nearest]).ravel())
        background = Background(grey, labelled, components, model.sizes, rng)
        for component, collector in zip(components, collectors):
            collector.negatives += background.random_windows(component, negatives_an_image, rng)
    return Gathered([collector.record() for collector in collectors])


def _nearest_in_shape(components: Sequence[Component], box: np.ndarray, label: int) -> int:
    _, _, box_width, box_height = box

    def misfit(i: int) -> float:
        width, height = components[i].extent
        return abs(math.log(width / height * box_height / box_width))

    return min((i for i, component in enumerate(components) if component.label == label), key=misfit)


def _warped(grey: np.ndarray, box: np.ndarray, component: Component) -> np.ndarray:
    """The root features of a box that is stretched to the component's shape."""
    zooms = component.extent / boxes.extents(box)
    size = CELL * (component.size + 2)
    centre = boxes.centres(box)
    # A view zooms both axes alike and skips no pixel. What is left is a slight squeeze of one axis.
    even = view_of(grey.shape, zooms.max(), centre, (size * zooms.max() / zooms).max(), margin=size.max())
    squeeze = zooms / zooms.max()
    matrix = np.column_stack([np.diag(squeeze), (size - 1) / 2 - squeeze * even.from_image(centre)])
    return hog(cv2.warpAffine(even.render(grey), matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE))


def latent_examples(
    examples: NumberedExamples, classes: Sequence[str], model: TemplateModel, negatives_an_image: int, round_number: int
) -> Gathered:
    """The best-scoring placement that covers each box, and the worst mistakes in each image."""
    model = in_memory(model)
    components = model.scanned_components()
    collectors = [_Collector() for _ in model.components]

    def unmirrored_vector(placements: Placements, i: int) -> np.ndarray:
        _, is_mirror = model.origin_of(placements.number)
        vector = placements.feature_vector(i)
        return placements.component.mirror_vector(vector) if is_mirror else vector

    def keep_positive(placements: Placements, box: np.ndarray) -> None:
        i = int(placements.scores.argmax())
        origin, is_mirror = model.origin_of(placements.number)
        signs = FLIP_X if is_mirror else 1
        root_box = placements.boxes(predicted=False)[i]
        shift = (boxes.centres(box) - boxes.centres(root_box)) / boxes.extents(root_box)
        log_stretch = np.log(boxes.extents(box) / boxes.extents(root_box))
        collectors[origin].positives.append(unmirrored_vector(placements, i))
        collectors[origin].moves.append(placements.moves[i] * signs)
        collectors[origin].box_errors.append(np.append(shift * signs, log_stretch))

    for number, example in examples:
        grey = grey_of(example.read())
        labelled = boxes_in(example, classes)
        pyramid = Pyramid(grey)
        rng = np.random.default_rng([round_number, number])
        for box, label in zip(*labelled.usable()):
            if covers := _covers(pyramid, box, label, components, model.scale_step, rng):
                keep_positive(max(covers, key=lambda placements: placements.scores.max()), box)
        mistakes = Background(grey, labelled, components, model.sizes, rng).mistakes(2 * negatives_an_image)
        for placements, i in _hardest(mistakes, negatives_an_image):
            origin, _ = model.origin_of(placements.number)
            collectors[origin].negatives.append(unmirrored_vector(placements, i))
    return Gathered([collector.record() for collector in collectors])


def _hardest(mistakes: Sequence[Placements], most: int) -> list[tuple[Placements, int]]:
    ranked = [(score, n, i) for n, some in enumerate(mistakes) for i, score in enumerate(some.scores.tolist())]
    return [(mistakes[n], i) for score, n, i in heapq.nlargest(most, ranked) if score > _LEAST_HARD_SCORE]


def _covers(
    pyramid: Pyramid,
    box: np.ndarray,
    label: int,
    components: Sequence[Component],
    scale_step: float,
    rng: np.random.Generator,
) -> list[Placements]:
    """The placements of the box's class, at three scales, whose roots overlap it enough to be its positive."""

    def covering(tile: FeatureTile, scanned: Sequence[Component], maps: Sequence[np.ndarray]) -> list[np.ndarray]:
        masks = []
        for component, scores in zip(scanned, maps):
            roots = tile.to_image(component.boxes(places_of(scores.shape).reshape(-1, 2)))
            overlaps = boxes.overlaps(roots, box[None]).reshape(scores.shape)
            masks.append((overlaps > _POSITIVE_OVERLAP) & (component.label == label))
        return masks

    size = CELL * (np.max([component.size for component in components], axis=0) + _LATENT_ROOM)
    covers: list[Placements] = []
    # The scales and the grid are offset at random, as they will be from the objects that the model meets.
    for steps in np.array([-1, 0, 1]) + rng.uniform(-0.5, 0.5):
        zoom = window_size(components) / boxes.sizes(box) * scale_step**steps
        shift = size / 2 + rng.uniform(-CELL / 2, CELL / 2, 2) - zoom * boxes.centres(box)
        view = View(np.column_stack([zoom * np.eye(2), shift]), tuple(size.tolist()))
        covers += placements_on(FeatureTile.of(pyramid, view), components, covering)
    return covers
