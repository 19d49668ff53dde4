"""Drawn scenes with exact labels, for the demo, the tests and the benchmarks. Points are complex numbers, x + iy."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from chainsdask.core import boxes

FACE = 24
"""A face's width in pixels."""
PARTS = ("head", "hand")
_UPPER_ARM, _FOREARM = 1.7 * FACE, 1.9 * FACE
_SLEEVE, _SKIN = (52, 72, 128), (240, 200, 170)
KINDS = ("cart", "lamp")
_ASPECTS = {"cart": 2.0, "lamp": 0.55}
# Corners, as shares of the box's width and height.
_OUTLINES = {
    "cart": [(0, 0.35), (0.25, 0.35), (0.35, 0), (0.7, 0), (0.8, 0.35), (1, 0.4), (1, 0.75), (0, 0.75)],
    "lamp": [
        (0.3, 0),
        (0.7, 0),
        (1, 0.4),
        (0.58, 0.4),
        (0.58, 0.88),
        (0.85, 1),
        (0.15, 1),
        (0.42, 0.88),
        (0.42, 0.4),
        (0, 0.4),
    ],
}
# OpenCV draws between pixels from integers that have this many bits of fraction.
_FRACTION_BITS = 4
_SUBPIXELS = 2**_FRACTION_BITS


class Scene(NamedTuple):
    """An RGB image, with (n, 4) boxes: of faces, with (n, parts, 2) `poses`, or of objects, with their `kinds`."""

    image: np.ndarray
    boxes: np.ndarray
    poses: np.ndarray | None = None
    kinds: Sequence[int] = ()


def backdrop(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    blotches = rng.normal(165, 9, (height // 16 + 2, width // 16 + 2, 1)) + rng.normal(0, 8, 3)
    return cv2.resize(blotches.clip(0, 255).astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def _fixed(point: complex) -> tuple[int, int]:
    return round(point.real * _SUBPIXELS), round(point.imag * _SUBPIXELS)


def _stroke(image: np.ndarray, start: complex, end: complex, colour: Sequence[int], width: float) -> None:
    cv2.line(image, _fixed(start), _fixed(end), colour, max(round(width), 1), cv2.LINE_AA, _FRACTION_BITS)


def _disc(image: np.ndarray, centre: complex, radius: float, colour: Sequence[int]) -> None:
    cv2.circle(image, _fixed(centre), round(radius * _SUBPIXELS), colour, -1, cv2.LINE_AA, _FRACTION_BITS)


def _arm(rng: np.random.Generator, head: complex, size: float, bends: tuple[float, float]) -> np.ndarray:
    """Head, elbow and hand."""
    heading = rng.uniform(0, 2 * np.pi)
    elbow = head + size * _UPPER_ARM * np.exp(1j * heading)
    return np.array([head, elbow, elbow + size * _FOREARM * np.exp(1j * (heading + rng.uniform(*bends)))])


def _points_along(arm: np.ndarray) -> np.ndarray:
    return np.linspace(arm[:-1], arm[1:], 6).ravel()


def people(
    rng: np.random.Generator,
    count: int = 1,
    decoys: int = 2,
    size: float = 1.0,
    side: int = 240,
    bends: tuple[float, float] = (-0.9, 0.9),
    hand: float = 1.0,
) -> Scene:
    """Faces, each with one arm, among `decoys` forearms that look the same but are joined to nobody.

    Several people stand so close that each has the others' hands within its own reach. `bends` is the range of
    elbows, in radians from straight, and `hand` scales the hands.
    """
    image = backdrop(rng, side, side)
    middle = complex(*(side / 2 + rng.uniform(-8, 8, 2)))
    around_middle = np.exp(2j * np.pi * (np.arange(count) / count + rng.random()))
    heads = middle + FACE * size * around_middle if count > 1 else np.full(count, middle)
    arms = _arms_apart(rng, heads, decoys, size, bends)
    for shoulder, elbow, wrist in arms:
        _stroke(image, shoulder, elbow, _SLEEVE, 11 * size)
        _stroke(image, elbow, wrist, _SLEEVE, 11 * size)
        _disc(image, wrist, 8 * size * hand, _SKIN)
    for head in heads:
        _disc(image, head, FACE / 2 * size, _SKIN)
        for eye in (-4.5 - 3j, 4.5 - 3j):
            _disc(image, head + eye * size, 1.8 * size, (40, 30, 30))
        _stroke(image, head + (-4 + 5j) * size, head + (4 + 5j) * size, (150, 50, 50), 1.5 * size)
    joints = np.array([(head, wrist) for head, _, wrist in arms[:count]])
    faces = boxes.around(np.column_stack([heads.real, heads.imag]), np.full(2, FACE * size))
    return Scene(image, faces, np.stack([joints.real, joints.imag], -1))


def _arms_apart(
    rng: np.random.Generator, heads: np.ndarray, decoys: int, size: float, bends: tuple[float, float]
) -> list[np.ndarray]:
    """An arm for each head and then the decoys, each a face's width from the other arms and heads."""
    arms: list[np.ndarray] = []
    while len(arms) < len(heads) + decoys:
        shoulder, elbow, wrist = _arm(rng, heads[len(arms) % len(heads)], size, bends)
        is_decoy = len(arms) >= len(heads)
        if is_decoy:
            shoulder = elbow = (3 * elbow + wrist) / 4
        arm = np.array([shoulder, elbow, wrist])
        obstacles = np.concatenate([heads[heads != shoulder], *map(_points_along, arms)])
        if np.abs(_points_along(arm)[:, None] - obstacles).min(initial=np.inf) > FACE * size:
            arms.append(arm)
        elif rng.random() < 0.02:  # The arms so far may leave no room.
            arms = []
    return arms


def draw_object(image: np.ndarray, kind: int, box: Sequence[float], colour: Sequence[int]) -> None:
    left, top, width, height = box

    def at(across: float, down: float) -> complex:
        return complex(left - 0.5 + across * width, top - 0.5 + down * height)

    outline = np.array([_fixed(at(*corner)) for corner in _OUTLINES[KINDS[kind]]])
    cv2.fillPoly(image, [outline], colour, cv2.LINE_AA, _FRACTION_BITS)
    if KINDS[kind] == "cart":
        for across in (0.22, 0.78):
            _disc(image, at(across, 0.76), 0.24 * height, (30, 30, 30))
            _disc(image, at(across, 0.76), 0.09 * height, (210, 210, 210))


def objects(rng: np.random.Generator, count: int = 3, width: int = 320, height: int = 240) -> Scene:
    """Up to `count` carts and lamps, of varied size and proportions, among clutter."""
    image = backdrop(rng, width, height)
    for _ in range(width * height // 6000):
        start = complex(*rng.uniform(0, (width, height)))
        colour = rng.integers(30, 230, 3).tolist()
        _stroke(image, start, start + complex(*rng.normal(0, 25, 2)), colour, rng.uniform(2, 12))
    found = np.zeros((0, 4))
    kinds = []
    for _ in range(count):
        kind = int(rng.integers(len(KINDS)))
        aspect = _ASPECTS[KINDS[kind]] * rng.uniform(0.8, 1.25)
        extent = rng.uniform(42, 80) * np.array([aspect**0.5, aspect**-0.5])
        box = np.concatenate([rng.uniform(0, (width, height) - extent), extent])
        if not boxes.intersections(box[None], found).any():
            draw_object(image, kind, box.tolist(), rng.integers(20, 110, 3).tolist())
            found = np.vstack([found, box])
            kinds.append(kind)
    return Scene(image, found, kinds=kinds)


def save_scenes(scenes: Sequence[Scene], labels: Path) -> Path:
    """Write the scenes' images, in a folder named after the COCO file `labels`. A person's bbox is the face's."""
    folder = labels.with_suffix("")
    folder.mkdir(parents=True, exist_ok=True)
    images = []
    annotations: list[dict[str, Any]] = []
    for number, scene in enumerate(scenes):
        name = f"{number:04d}.png"
        height, width, _ = scene.image.shape
        _, encoded = cv2.imencode(".png", cv2.cvtColor(scene.image, cv2.COLOR_RGB2BGR))
        (folder / name).write_bytes(encoded.tobytes())
        images.append({"id": number, "file_name": f"{folder.name}/{name}", "width": width, "height": height})
        for i in range(len(scene.boxes)):
            annotations.append({"id": len(annotations) + 1, "image_id": number} | _annotation(scene, i))
    if scenes[0].poses is None:
        categories: list[dict[str, Any]] = [{"id": i + 1, "name": kind} for i, kind in enumerate(KINDS)]
    else:
        categories = [{"id": 1, "name": "person", "keypoints": PARTS}]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    labels.write_text(json.dumps(coco), encoding="utf-8")
    return labels


def _annotation(scene: Scene, i: int) -> dict[str, Any]:
    box = scene.boxes[i].tolist()
    _, _, width, height = box
    if scene.poses is None:
        return {"bbox": box, "area": width * height, "iscrowd": 0, "category_id": scene.kinds[i] + 1}
    keypoints = [value for x, y in scene.poses[i].tolist() for value in (x, y, 2)]  # 2 is COCO's "visible".
    body_area = 12 * width * height
    return {"bbox": box, "area": body_area, "iscrowd": 0, "category_id": 1, "keypoints": keypoints}


def crossing(rng: np.random.Generator, frames: int = 60, shake: float = 5.0) -> list[Scene]:
    """Four identical lamps in two columns that slowly pass each other, filmed by a shaking camera.

    The shake is as large as the gap between passing lamps, so only the places of the others tell them apart.
    """
    world = backdrop(rng, 320, 300)
    lamp = KINDS.index("lamp")
    starts = np.array([[110.0, 40], [110, 170], [170, 50], [170, 160]])
    journeys = np.array([[60, 0], [60, 0], [-60, 0], [-60, 0]])
    scenes = []
    for number in range(frames):
        places = starts + journeys * number / frames + rng.uniform(-shake, shake, 2)
        found = np.hstack([places, np.tile([30.0, 54.0], (len(places), 1))])
        image = world.copy()
        for box in found:
            draw_object(image, lamp, box.tolist(), (60, 50, 90))
        scenes.append(Scene(image, found, kinds=[lamp] * len(found)))
    return scenes
