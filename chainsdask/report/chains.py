"""Pictures of why a chains model answered as it did."""

from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.chains.keypoints.explanation import FeatureGraph
from chainsdask.chains.objects.detector import ObjectDetector
from chainsdask.core import boxes
from chainsdask.core.method import Scan
from chainsdask.features.lattice import UNIT
from chainsdask.report.drawing import WHITE, Canvas, colour_of, heat_colours

PANEL = 480
_MOST_LINKS = 1500
_DECADES = 4


def _canvas(image: np.ndarray, graph: FeatureGraph, side: int, dim: float = 1.0) -> Canvas:
    """Closed in on the features that matter."""
    strong = (
        graph.points[graph.weights >= 1e-3 * graph.weights.max(initial=0)] if graph.reference is None else graph.points
    )
    shown = np.vstack([strong, graph.parts[np.isfinite(graph.parts[:, 0])]])
    return Canvas.around((image * dim).astype(np.uint8), shown, side)


def _shares(weights: np.ndarray) -> np.ndarray:
    return (1 + np.log10(weights / weights.max(initial=1e-300) + 1e-300) / _DECADES).clip(0, 1)


def winning_chains(image: np.ndarray, graph: FeatureGraph, names: Sequence[str], side: int = PANEL) -> Canvas:
    canvas = _canvas(image, graph, side)
    if graph.reference is not None:
        canvas.box(graph.reference, WHITE, weight=1)
    for parent, part in graph.skeleton:
        if np.isfinite(graph.parts[[parent, part]]).all():
            canvas.line(graph.parts[parent], graph.parts[part], colour_of(part), 3)
    for part in range(len(names)):
        if not (chain := graph.chain(part)):
            continue
        features = graph.points[chain]
        hangs = graph.reference is None or (len(chain) == 1 and any(part in pair for pair in graph.skeleton))
        path = [*([] if hangs else [boxes.centres(np.asarray(graph.reference))]), *features, graph.parts[part]]
        for i in range(len(path) - 1):
            # A chain of one feature starts wherever that feature is; a thin line then shows only whose part it is.
            unlinked = i == 0 and not hangs and len(chain) == 1
            canvas.line(path[i], path[i + 1], colour_of(part), 1 if unlinked else 2)
        for point in features:
            canvas.dot(point, WHITE, 2.5)
        canvas.dot(graph.parts[part], colour_of(part), 5)
    canvas.legend(names)
    return canvas


def part_panels(image: np.ndarray, graph: FeatureGraph, names: Sequence[str], part: int) -> list[np.ndarray]:
    links, network = graph.affinities, _canvas(image, graph, PANEL, 0.6)
    strength = links[:, 2] * graph.weights[links[:, 1].astype(int)]
    order = np.argsort(strength)[-_MOST_LINKS:]
    for (j, k), colour in zip(links[order, :2].astype(int), heat_colours(_shares(strength[order])).tolist()):
        network.line(graph.points[j], graph.points[k], colour)
    for point, colour in zip(graph.points, heat_colours(_shares(graph.weights)).tolist()):
        network.dot(point, colour, 2.5)
    network.caption("feature graph: red is the heaviest, and blue 10,000 times lighter")
    posterior = _canvas(image, graph, PANEL, 0.6)
    posterior.splat(*graph.votes(part))
    posterior.caption(f"posterior of {names[part]}")
    chains = winning_chains(image, graph, names)
    linked = graph.A.data.any() or graph.skeleton
    chains.caption("winning chains" if linked else "the strongest voter for each part (links are off)")
    return [network.pixels, posterior.pixels, *([_limb_panel(image, graph)] if graph.skeleton else []), chains.pixels]


def _limb_panel(image: np.ndarray, graph: FeatureGraph) -> np.ndarray:
    canvas, order = _canvas(image, graph, PANEL, 0.6), np.argsort(graph.limb_odds)
    shares = (0.5 + graph.limb_odds[order] / np.log(10) / _DECADES).clip(0, 1)
    for (start, end), share, colour in zip(graph.limbs[order], shares, heat_colours(shares).tolist()):
        canvas.line(start, end, colour, 1 + (share > 0.5))
    canvas.caption("limbs weighed: red is 100 to 1 for, and blue 100 to 1 against")
    return canvas.pixels


def object_panels(image: np.ndarray, detector: ObjectDetector) -> list[np.ndarray]:
    zoom, dimmed = PANEL / max(image.shape[:2]), cv2.convertScaleAbs(image, alpha=0.6)
    features, peaks, levels = Canvas(dimmed, zoom), Canvas(dimmed, zoom), list(detector.search(image, Scan()))
    points = np.vstack([np.zeros((0, 2)), *(level.tile.view.to_image(level.positions * UNIT) for level in levels)])
    shares = np.concatenate([[], *(detector.memory["on_object"][level.rows].mean(1) for level in levels)])
    for i in np.argsort(shares)[-3000:]:
        features.dot(points[i], heat_colours(shares[i : i + 1])[0].tolist(), 2)
    features.caption("features searched: red where all neighbours are from objects")
    rows = detector.vote(levels, image.shape, detector.kernels)
    found = np.column_stack([rows["x"] + rows["width"] / 2, rows["y"] + rows["height"] / 2])
    peaks.splat(found, np.exp(rows["score"]), 6 / zoom)
    peaks.caption("peaks of the votes for an object's centre")
    return [features.pixels, peaks.pixels]
