"""Pictures of what pictorial structures have learned."""

from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.features.hog import UNSIGNED_DIRECTIONS, unsigned_weights
from chainsdask.pictorial.dpm.component import PART_SIDE, Component
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pictorial.mixture.model import CELLS_A_UNIT, FILTER_SIDE
from chainsdask.report.chains import PANEL
from chainsdask.report.colours import WHITE, Colour, colour_of
from chainsdask.report.drawing import Canvas

# A cell's side in a picture of a filter, in pixels.
_GLYPH = 21
_CAPTION_HEIGHT = 16
_MOST_COMPONENTS = 4
# The confidence map glows from the first of these SVM scores, and is red at the second.
_FAINTEST, _BRIGHTEST = -1.2, 0.8
# Grey levels to a unit of deformation cost.
_COST_CONTRAST = 400


def hog_picture(weights: np.ndarray) -> np.ndarray:
    """A (rows, columns, channels) filter's positive weights: in each cell, a stroke along each edge that it seeks."""
    middle = _GLYPH // 2
    strokes = np.zeros((UNSIGNED_DIRECTIONS, _GLYPH, _GLYPH), np.uint8)
    for direction, stroke in enumerate(strokes):
        gradient = direction * np.pi / UNSIGNED_DIRECTIONS
        along_edge = middle * np.array([-np.sin(gradient), np.cos(gradient)])
        start, end = np.rint([middle + along_edge, middle - along_edge]).astype(int).tolist()
        cv2.line(stroke, start, end, 255, 1, cv2.LINE_AA)
    strengths = unsigned_weights(weights).clip(0)
    glyphs = (strengths[..., None, None] * strokes / max(strengths.max(), 1e-9)).max(2)
    rows, columns = weights.shape[:2]
    grey = glyphs.swapaxes(1, 2).reshape(rows * _GLYPH, columns * _GLYPH)
    return cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)


def _panel(picture: np.ndarray, caption: str) -> np.ndarray:
    """The picture, fitted above its caption."""
    height = PANEL * 3 // 4
    zoom = min((height - _CAPTION_HEIGHT) / picture.shape[0], PANEL / picture.shape[1])
    fitted = Canvas(picture, zoom).pixels
    left = (PANEL - fitted.shape[1]) // 2
    canvas = Canvas(np.zeros((height, PANEL, 3), np.uint8))
    canvas.pixels[: fitted.shape[0], left : left + fitted.shape[1]] = fitted
    canvas.caption(caption)
    return canvas.pixels


def template_panels(image: np.ndarray, detector: TemplateDetector, names: Sequence[str]) -> list[np.ndarray]:
    """The confidence map, then the components."""
    canvas = Canvas(cv2.convertScaleAbs(image, alpha=0.6), PANEL / max(image.shape[:2]))
    shares = (detector.confidence_map(image) - _FAINTEST).clip(0) / (_BRIGHTEST - _FAINTEST)
    canvas.glow(cv2.resize(shares, canvas.pixels.shape[1::-1]))
    canvas.caption("confidence map of the roots, over all scales")
    panels = [canvas.pixels]
    for component in detector.model.components[:_MOST_COMPONENTS]:
        panels += _component_panels(component, names[component.label])
    return panels


def _component_panels(component: Component, name: str) -> list[np.ndarray]:
    root = hog_picture(component.root)
    if not component.has_parts:
        return [_panel(root, f"{name}: HOG weights")]
    # Parts have twice the root's resolution.
    filters = Canvas(root // 3, 2)
    costs = Canvas(np.zeros_like(root), 2)
    side = PART_SIDE * _GLYPH
    corners = component.anchors * _GLYPH
    for part, (x, y) in enumerate(corners):
        filters.pixels[y : y + side, x : x + side] = hog_picture(component.parts[part])
        costs.pixels[y : y + side, x : x + side] = _cost_picture(component, part)[..., None]
    for part, corner in enumerate(corners):
        for canvas in (filters, costs):
            canvas.box(np.append(corner, (side, side)) / 2, colour_of(part))
    return [
        _panel(root, f"{name}: root filter"),
        _panel(filters.pixels, "part filters, at their anchors"),
        _panel(costs.pixels, "deformation costs: dark is cheap"),
    ]


def _cost_picture(component: Component, part: int) -> np.ndarray:
    """In grey levels, the cost of moving the part's centre to each pixel of its square."""
    moves = np.linspace(-PART_SIDE / 2, PART_SIDE / 2, PART_SIDE * _GLYPH)[:, None]
    across, down = (component.linear_costs[part] * moves + component.quadratic_costs[part] * moves**2).T
    costs = across + down[:, None]
    return ((costs - costs.min()) * _COST_CONTRAST).clip(0, 255)


def tree_panels(
    image: np.ndarray, detector: TreeDetector, reference: np.ndarray | None, names: Sequence[str]
) -> list[np.ndarray]:
    """The tree on the image, each node's filter of the commonest type, and its springs."""
    model = detector.model
    parents = model.tree.parents
    points = detector.best_pose(detector.appearance(image, reference), model.weight).points
    found = Canvas.around(image, points[np.isfinite(points).all(-1)], PANEL)
    if np.isfinite(points).all():
        _draw_tree(found, points, parents, len(names))
    found.legend(names)
    found.caption("the best configuration of the tree")

    nodes = np.arange(len(parents))
    commonest = model.springs.type_log_probabilities.mean(1).argmax(1)
    unit = CELLS_A_UNIT * _GLYPH
    side = FILTER_SIDE * _GLYPH
    half = side // 2
    at_rest = _pose_at_rest(parents, model.springs.rests[nodes, commonest])
    centres = np.rint((at_rest - at_rest.min(0)) * unit + 2 * half).astype(int)
    width, height = centres.max(0) + 2 * half

    filters = np.zeros((height, width, 3), np.uint8)
    for weights, (x, y) in zip(model.filters.weights[nodes, commonest], centres - half):
        square = filters[y : y + side, x : x + side]
        np.maximum(square, hog_picture(weights), out=square)

    springs = Canvas(np.zeros_like(filters))
    _draw_tree(springs, centres, parents, len(names))
    deviations = np.rint(unit / np.sqrt(2 * model.springs.stiffness[nodes, commonest])).astype(int)
    for node, parent in enumerate(parents):
        if parent >= 0:
            centre = centres[node].tolist()
            colour = _node_colour(node, len(names))
            cv2.ellipse(springs.pixels, centre, deviations[node].tolist(), 0, 0, 360, colour, 2, cv2.LINE_AA)
    return [
        found.pixels,
        _panel(filters, "HOG weights of each node's commonest type"),
        _panel(springs.pixels, "springs, and one standard deviation of each"),
    ]


def _pose_at_rest(parents: Sequence[int], rests: np.ndarray) -> np.ndarray:
    """(nodes, 2) places, with the root at the origin and every other node at its rest from its parent."""

    def place(node: int) -> np.ndarray:
        return np.zeros(2) if parents[node] < 0 else place(parents[node]) + rests[node]

    return np.array([place(node) for node in range(len(parents))])


def _node_colour(node: int, part_count: int) -> Colour:
    return colour_of(node) if node < part_count else WHITE


def _draw_tree(canvas: Canvas, places: np.ndarray, parents: Sequence[int], part_count: int) -> None:
    for node, parent in enumerate(parents):
        if parent >= 0:
            canvas.line(places[node], places[parent], WHITE, 2)
    for node, place in enumerate(places):
        canvas.dot(place, _node_colour(node, part_count), 5 if node < part_count else 3)
