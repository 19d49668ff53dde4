"""Pictures of why a chains model answered as it did."""

from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.chains.keypoints.explanation import FeatureGraph
from chainsdask.chains.objects.detector import ObjectDetector, SearchedTile
from chainsdask.core import boxes
from chainsdask.core.method import Scan
from chainsdask.core.records import boxes_of, points_of
from chainsdask.report.colours import WHITE, colour_of
from chainsdask.report.drawing import Canvas, heat_colours
from chainsdask.report.skeletons import guessed_skeleton
from chainsdask.report.subjects import Style, draw_subjects, outlines

PANEL = 480
"""The longer side of a panel, in pixels."""
# More than these, and the heaviest are lost among the rest.
_MOST_LINKS = 1500
_MOST_FEATURES = 3000
# The heat colours span this many powers of ten.
_DECADES = 4
# With no reference, a panel closes in on the features of at least this share of the greatest weight.
_LEAST_SHOWN_WEIGHT = 1e-3
_DIMMED = 0.6
_PEAK_RADIUS = 6
_BOX_ROOM = 4


def _canvas(image: np.ndarray, graph: FeatureGraph, side: int, brightness: float = 1.0) -> Canvas:
    """Closed in on the features that matter."""
    features = graph.points
    if graph.reference is None:
        features = features[graph.weights >= _LEAST_SHOWN_WEIGHT * graph.weights.max(initial=0)]
    shown = np.vstack([features, graph.parts[np.isfinite(graph.parts).all(1)]])
    return Canvas.around((image * brightness).astype(np.uint8), shown, side)


def _heat(weights: np.ndarray) -> np.ndarray:
    """(n, 3) colours on a log scale, from red for the heaviest."""
    decades = np.log10(weights / weights.max(initial=1e-300) + 1e-300)
    return heat_colours(1 + decades / _DECADES)


def winning_chains(image: np.ndarray, graph: FeatureGraph, names: Sequence[str], side: int = PANEL) -> Canvas:
    canvas = _canvas(image, graph, side)
    if graph.reference is not None:
        canvas.box(graph.reference, WHITE, weight=1)
    for parent, part in graph.skeleton:
        if np.isfinite(graph.parts[[parent, part]]).all():
            canvas.line(graph.parts[parent], graph.parts[part], colour_of(part), 3)
    for part in range(len(names)):
        _draw_chain(canvas, graph, part)
    canvas.legend(names)
    return canvas


def _draw_chain(canvas: Canvas, graph: FeatureGraph, part: int) -> None:
    features = graph.points[graph.chain(part)]
    if not len(features):
        return
    colour = colour_of(part)
    if graph.reference is not None:
        start = boxes.centres(np.asarray(graph.reference))
        if len(features) > 1:
            canvas.line(start, features[0], colour, 2)
        elif not any(part in limb for limb in graph.skeleton):
            # A chain of one feature starts wherever that feature is; a thin line then shows only whose part it is.
            canvas.line(start, features[0], colour, 1)
    for start, end in zip(features, [*features[1:], graph.parts[part]]):
        canvas.line(start, end, colour, 2)
    for point in features:
        canvas.dot(point, WHITE, 2.5)
    canvas.dot(graph.parts[part], colour, 5)


def part_panels(image: np.ndarray, graph: FeatureGraph, names: Sequence[str], part: int) -> list[np.ndarray]:
    """The feature graph, the posterior of one part, the limbs if the model has any, and the winning chains."""
    posterior = _canvas(image, graph, PANEL, _DIMMED)
    posterior.splat(*graph.votes(part))
    posterior.caption(f"posterior of {names[part]}")
    panels = [_graph_panel(image, graph), posterior.pixels]
    if graph.skeleton:
        panels.append(_limb_panel(image, graph))
    chains = winning_chains(image, graph, names)
    is_linked = graph.A.data.any() or graph.skeleton
    chains.caption("winning chains" if is_linked else "the strongest voter for each part (links are off)")
    return [*panels, chains.pixels]


def _graph_panel(image: np.ndarray, graph: FeatureGraph) -> np.ndarray:
    canvas = _canvas(image, graph, PANEL, _DIMMED)
    links = graph.affinities
    flows = links.data * graph.weights[links.col]
    heaviest = np.argsort(flows)[-_MOST_LINKS:]
    for link, colour in zip(heaviest, _heat(flows[heaviest]).tolist()):
        canvas.line(graph.points[links.row[link]], graph.points[links.col[link]], colour)
    for point, colour in zip(graph.points, _heat(graph.weights).tolist()):
        canvas.dot(point, colour, 2.5)
    canvas.caption("feature graph: red is the heaviest, and blue 10,000 times lighter")
    return canvas.pixels


def _limb_panel(image: np.ndarray, graph: FeatureGraph) -> np.ndarray:
    canvas = _canvas(image, graph, PANEL, _DIMMED)
    colours = heat_colours(0.5 + graph.limb_odds / np.log(10) / _DECADES).tolist()
    for limb in np.argsort(graph.limb_odds):
        start, end = graph.limbs[limb]
        canvas.line(start, end, colours[limb], 2 if graph.limb_odds[limb] > 0 else 1)
    canvas.caption("limbs weighed: red is 100 to 1 for, and blue 100 to 1 against")
    return canvas.pixels


def individuals_panel(
    image: np.ndarray, rows: np.ndarray, names: Sequence[str], threshold: float, chosen: int
) -> np.ndarray:
    """All the individuals with their numbers, and a box round the one that is explained."""
    held = outlines(rows, threshold)
    canvas = Canvas.around(image, np.vstack([np.zeros((0, 2)), *held.values()]), PANEL)
    skeleton = guessed_skeleton(names, points_of(rows).reshape(-1, len(names), 2))
    draw_subjects(canvas, rows, Style(names, threshold, skeleton, has_identities=True, several=True))
    if chosen in held:
        corner = held[chosen].min(0) - _BOX_ROOM
        canvas.box([*corner, *(held[chosen].max(0) + _BOX_ROOM - corner)], WHITE, weight=1)
    canvas.caption(f"individual {chosen} is explained; --individual chooses another")
    return canvas.pixels


def object_panels(image: np.ndarray, detector: ObjectDetector) -> list[np.ndarray]:
    """The features that were searched for, and the peaks of their votes."""
    zoom = PANEL / max(image.shape[:2])
    dimmed = cv2.convertScaleAbs(image, alpha=_DIMMED)
    tiles = list(detector.search(image, Scan()))
    features = Canvas(dimmed, zoom)
    _draw_features(features, tiles, detector)
    features.caption("features searched: red where all neighbours are from objects")
    rows = detector.vote(tiles, image.shape, detector.model.params)
    peaks = Canvas(dimmed, zoom)
    peaks.splat(boxes.centres(boxes_of(rows)), np.exp(rows["score"]), _PEAK_RADIUS / zoom)
    peaks.caption("peaks of the votes for an object's centre")
    return [features.pixels, peaks.pixels]


def _draw_features(canvas: Canvas, tiles: Sequence[SearchedTile], detector: ObjectDetector) -> None:
    if not tiles:
        return
    unit = detector.config.sampling.unit
    points = np.vstack([searched.tile.view.to_image(searched.positions * unit) for searched in tiles])
    shares = np.concatenate([detector.model.bank.on_object[searched.neighbours.rows].mean(1) for searched in tiles])
    colours = heat_colours(shares).tolist()
    for feature in np.argsort(shares)[-_MOST_FEATURES:]:
        canvas.dot(points[feature], colours[feature], 2)
