"""Drawn scenes with exact labels, for the demo, the tests and the benchmarks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

FACE = 24
PARTS = ("head", "hand")
_UPPER_ARM, _FOREARM = 1.7 * FACE, 1.9 * FACE
_SLEEVE, _SKIN = (52, 72, 128), (240, 200, 170)
KINDS = ("cart", "lamp")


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
    return round(point.real * 16), round(point.imag * 16)


def _stroke(image: np.ndarray, start: complex, end: complex, colour: Sequence[int], width: float) -> None:
    cv2.line(image, _fixed(start), _fixed(end), colour, max(round(width), 1), cv2.LINE_AA, 4)


def _disc(image: np.ndarray, centre: complex, radius: float, colour: Sequence[int]) -> None:
    cv2.circle(image, _fixed(centre), round(radius * 16), colour, -1, cv2.LINE_AA, 4)


def _arm(rng: np.random.Generator, head: complex, size: float, bends: tuple[float, float]) -> np.ndarray:
    """Head, elbow and hand, as complex numbers."""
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
    image, middle = backdrop(rng, side, side), complex(*(side / 2 + rng.uniform(-8, 8, 2)))
    spread = FACE * size * np.exp(2j * np.pi * (np.arange(count) / count + rng.random())) * (count > 1)
    heads, arms = middle + spread, list[np.ndarray]()
    while len(arms) < count + decoys:
        arm = _arm(rng, heads[len(arms) % count], size, bends)
        if len(arms) >= count:
            arm[0] = arm[1] = (3 * arm[1] + arm[2]) / 4
        others = np.concatenate([heads[np.abs(heads - arm[0]) > 0], *map(_points_along, arms)])
        if np.abs(_points_along(arm)[:, None] - others).min(initial=np.inf) > FACE * size:
            arms.append(arm)
        elif rng.random() < 0.02:  # The arms so far may leave no room.
            arms = []
    for shoulder, elbow, wrist in arms:
        _stroke(image, shoulder, elbow, _SLEEVE, 11 * size)
        _stroke(image, elbow, wrist, _SLEEVE, 11 * size)
        _disc(image, wrist, 8 * size * hand, _SKIN)
    for head in heads:
        _disc(image, head, FACE / 2 * size, _SKIN)
        for eye in (-4.5 - 3j, 4.5 - 3j):
            _disc(image, head + eye * size, 1.8 * size, (40, 30, 30))
        _stroke(image, head + (-4 + 5j) * size, head + (4 + 5j) * size, (150, 50, 50), 1.5 * size)
    joints = np.array(arms[:count])[:, [0, 2]]
    poses, extent = np.stack([joints.real, joints.imag], -1), np.full((count, 2), FACE * size)
    return Scene(image, np.hstack([poses[:, 0] + 0.5 - extent / 2, extent]), poses)


def draw_object(image: np.ndarray, kind: int, box: Sequence[float], colour: Sequence[int]) -> None:
    left, top, width, height = box

    def at(across: float, down: float) -> complex:
        return complex(left - 0.5 + across * width, top - 0.5 + down * height)

    outlines = {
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
    cv2.fillPoly(image, [np.array([_fixed(at(*corner)) for corner in outlines[KINDS[kind]]])], colour, cv2.LINE_AA, 4)
    if KINDS[kind] == "cart":
        for across in (0.22, 0.78):
            _disc(image, at(across, 0.76), 0.24 * height, (30, 30, 30))
            _disc(image, at(across, 0.76), 0.09 * height, (210, 210, 210))


def objects(rng: np.random.Generator, count: int = 3, width: int = 320, height: int = 240) -> Scene:
    """Up to `count` carts and lamps, of varied size and proportions, among clutter."""
    image, found, kinds = backdrop(rng, width, height), list[np.ndarray](), []
    for _ in range(width * height // 6000):
        start, colour = complex(*rng.uniform(0, (width, height))), rng.integers(30, 230, 3).tolist()
        _stroke(image, start, start + complex(*rng.normal(0, 25, 2)), colour, rng.uniform(2, 12))
    for _ in range(count):
        kind = int(rng.integers(len(KINDS)))
        aspect = (2.0, 0.55)[kind] * rng.uniform(0.8, 1.25)
        extent = rng.uniform(42, 80) * np.array([aspect**0.5, aspect**-0.5])
        box = np.concatenate([rng.uniform(0, (width, height) - extent), extent])
        if not any(
            (np.maximum(box[:2], other[:2]) < np.minimum(box[:2] + extent, other[:2] + other[2:])).all()
            for other in found
        ):
            draw_object(image, kind, box.tolist(), rng.integers(20, 110, 3).tolist())
            found.append(box)
            kinds.append(kind)
    return Scene(image, np.reshape(found, (-1, 4)), kinds=kinds)


def save_scenes(scenes: Sequence[Scene], labels: Path) -> Path:
    """Write the scenes' images, in a folder named after the COCO file `labels`. A person's bbox is the face's."""
    folder = labels.with_suffix("")
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], list[dict[str, object]]()
    for number, scene in enumerate(scenes):
        name, (height, width, _) = f"{number:04d}.png", scene.image.shape
        (folder / name).write_bytes(cv2.imencode(".png", scene.image[..., ::-1])[1].tobytes())
        images.append({"id": number, "file_name": f"{folder.name}/{name}", "width": width, "height": height})
        for i, box in enumerate(scene.boxes.tolist()):
            note = {"id": len(annotations) + 1, "image_id": number, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            if scene.poses is None:
                annotations.append(note | {"category_id": scene.kinds[i] + 1})
            else:
                keypoints = [value for point in scene.poses[i].tolist() for value in (*point, 2)]
                annotations.append(note | {"category_id": 1, "keypoints": keypoints, "area": 12 * box[2] * box[3]})
    if scenes[0].poses is None:
        categories: list[dict[str, object]] = [{"id": i + 1, "name": kind} for i, kind in enumerate(KINDS)]
    else:
        categories = [{"id": 1, "name": "person", "keypoints": PARTS}]
    labels.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories}), encoding="utf-8"
    )
    return labels


def crossing(rng: np.random.Generator, frames: int = 60, shake: float = 5.0) -> list[Scene]:
    """Four identical lamps in two columns that slowly pass each other, filmed by a shaking camera.

    The shake is as large as the gap between passing lamps, so only the places of the others tell them apart.
    """
    world, starts = backdrop(rng, 320, 300), np.array([[110.0, 40], [110, 170], [170, 50], [170, 160]])
    scenes = []
    for number in range(frames):
        places = (
            starts + np.array([[1, 0], [1, 0], [-1, 0], [-1, 0]]) * 60 * number / frames + rng.uniform(-shake, shake, 2)
        )
        image, found = world.copy(), np.hstack([places, np.tile([30.0, 54.0], (4, 1))])
        for box in found:
            draw_object(image, 1, box.tolist(), (60, 50, 90))
        scenes.append(Scene(image, found, kinds=[1] * 4))
    return scenes
