"""Pictures of what pictorial structures have learned."""

import cv2
import numpy as np

from chainsdask.pictorial.dpm.component import PART_SIDE, Component
from chainsdask.pictorial.dpm.detector import TemplateDetector
from chainsdask.pictorial.mixture.detector import CELLS_A_UNIT, SIDE, TreeDetector
from chainsdask.report.chains import PANEL
from chainsdask.report.drawing import WHITE, Canvas, colour_of

_GLYPH = 21
_MOST_COMPONENTS = 4


def hog_picture(weights: np.ndarray) -> np.ndarray:
    """A filter's positive weights: in each cell, a stroke along each edge that it looks for."""
    strokes, middle = np.zeros((9, _GLYPH, _GLYPH), np.uint8), _GLYPH // 2
    for k, stroke in enumerate(strokes):
        along = middle * np.array([-np.sin(k * np.pi / 9), np.cos(k * np.pi / 9)])
        cv2.line(stroke, *(np.rint(middle + way * along).astype(int).tolist() for way in (1, -1)), 255, 1, cv2.LINE_AA)
    strength = (weights[..., :9] + weights[..., 9:18] + weights[..., 18:27]).clip(0)
    cells = (strength[..., None, None] * strokes / max(strength.max(), 1e-9)).max(2)
    return cv2.cvtColor(np.hstack(list(np.hstack(list(cells)))).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def _panel(picture: np.ndarray, caption: str) -> np.ndarray:
    canvas = Canvas(np.zeros((PANEL * 3 // 4, PANEL, 3), np.uint8))
    fitted = Canvas(picture, min((len(canvas.pixels) - 16) / picture.shape[0], PANEL / picture.shape[1])).pixels
    left = (PANEL - fitted.shape[1]) // 2
    canvas.pixels[: fitted.shape[0], left : left + fitted.shape[1]] = fitted
    canvas.caption(caption)
    return canvas.pixels


def _component_panels(component: Component, name: str) -> list[np.ndarray]:
    root = hog_picture(component.root)
    if not len(component.parts):
        return [_panel(root, f"{name}: HOG weights")]
    layout, costs = Canvas(root // 3, 2), Canvas(np.zeros_like(root), 2)
    side = PART_SIDE * _GLYPH
    moves = np.linspace(-PART_SIDE / 2, PART_SIDE / 2, side)
    for weights, (x, y), (dx, dy, dxx, dyy) in zip(component.parts, component.anchors * _GLYPH, component.costs):
        layout.pixels[y : y + side, x : x + side] = hog_picture(weights)
        cost = (dx * moves + dxx * moves**2) + (dy * moves + dyy * moves**2)[:, None]
        costs.pixels[y : y + side, x : x + side] = ((cost - cost.min()) * 400).clip(0, 255)[..., None]
    for number, corner in enumerate(component.anchors * _GLYPH / 2):
        for canvas in (layout, costs):
            canvas.box([*corner, side / 2, side / 2], colour_of(number))
    return [
        _panel(root, f"{name}: root filter"),
        _panel(layout.pixels, "part filters, at their anchors"),
        _panel(costs.pixels, "deformation costs: dark is cheap"),
    ]


def template_panels(
    image: np.ndarray, detector: TemplateDetector, names: list[str], mirrored: bool
) -> list[np.ndarray]:
    """The confidence map, then the components."""
    canvas = Canvas(cv2.convertScaleAbs(image, alpha=0.6), PANEL / max(image.shape[:2]))
    canvas.glow(cv2.resize((detector.confidence_map(image) + 1.2).clip(0) / 2, canvas.pixels.shape[1::-1]))
    canvas.caption("confidence map of the roots, over all scales")
    components = detector.components[:: 1 + mirrored][:_MOST_COMPONENTS]
    return [canvas.pixels, *(panel for one in components for panel in _component_panels(one, names[one.kind]))]


def tree_panels(
    image: np.ndarray, detector: TreeDetector, reference: np.ndarray | None, names: list[str]
) -> list[np.ndarray]:
    """The tree on the image, its springs, and each node's filter of the commonest type."""
    arrays = detector.arrays
    parents = arrays["parents"]
    points = detector.place(*detector.appearance(image, reference), reference, arrays["weight"]).points
    usual = arrays["pairings"].mean(1).argmax(1)
    rests, spreads = (arrays[key][np.arange(len(parents)), usual] for key in ("rests", "stiffness"))
    home = np.zeros((len(parents), 2))
    for _ in parents:
        home = np.where(np.array(parents)[:, None] < 0, 0, home[parents] + rests)
    unit, half = CELLS_A_UNIT * _GLYPH, SIDE * _GLYPH // 2
    home = np.rint((home - home.min(0)) * unit + 2 * half).astype(int)
    filters = np.zeros((*(home.max(0)[::-1] + 2 * half), 3), np.uint8)
    for node, (x, y) in enumerate(home - half):
        own = filters[y : y + SIDE * _GLYPH, x : x + SIDE * _GLYPH]
        np.maximum(own, hog_picture(arrays["filters"][node, usual[node]]), out=own)
    found, springs = Canvas.around(image, points[np.isfinite(points[:, 0])], PANEL), Canvas(np.zeros_like(filters))
    for canvas, places in ((found, np.nan_to_num(points)), (springs, home)):
        for node, parent in enumerate(parents):
            canvas.line(places[node], places[node if parent < 0 else parent], WHITE, 2)
        for node, place in enumerate(places):
            canvas.dot(place, colour_of(node) if node < len(names) else WHITE, 5 if node < len(names) else 3)
    for node, axes in enumerate(np.rint(unit / np.sqrt(2 * spreads)).astype(int).tolist()):
        if parents[node] >= 0:
            cv2.ellipse(springs.pixels, home[node].tolist(), axes, 0, 0, 360, colour_of(node), 2, cv2.LINE_AA)
    found.legend(names)
    found.caption("the best configuration of the tree")
    return [
        found.pixels,
        _panel(filters, "HOG weights of each node's commonest type"),
        _panel(springs.pixels, "springs, and one standard deviation of each"),
    ]
