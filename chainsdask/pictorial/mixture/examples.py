"""The tasks that gather windows for each node's filters, and fit them."""

from collections.abc import Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.method import Bundle, gathered, stacked_of
from chainsdask.features.hog import CELL, CHANNELS, COLOUR_CHANNELS, hog_and_colour
from chainsdask.pictorial.filters import responses, window
from chainsdask.pictorial.mixture.detector import INSET, MARGIN, SIDE, UNIT
from chainsdask.pictorial.mixture.structure import limbs_of, nodes_of, types_of
from chainsdask.pictorial.svm import fit_svms
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject

Numbered = Sequence[tuple[int, Subject]]
_NEGATIVE_DISTANCE = 0.6 * UNIT
_COST, _BALANCE = 0.03, 3.0
_BYTE = np.float32(255)


def copied_poses(subjects: Sequence[Subject], framing: CropConfig, copies: int) -> np.ndarray:
    """The poses of the subjects' training copies, in units from the reference."""
    rng, found = np.random.default_rng(0), []
    for subject in subjects:
        for number in range(copies):
            view, pose = framing.copy((1, 1), subject, number, rng, UNIT, MARGIN, around=1)
            found.append(
                (pose - (0 if subject.reference is None else view.from_image(boxes.centres(subject.reference)))) / UNIT
            )
    return np.array(found)


def gather_windows(subjects: Numbered, framing: CropConfig, copies: int, arrays: Bundle, turn: int) -> Bundle:
    """For each node and copy, its window and type, and one other window: the most misleading, given filters."""
    arrays = gathered(arrays)
    count = len(arrays["parents"])
    lists: dict[str, list[list[np.ndarray]]] = {
        name: [[] for _ in range(count)] for name in ("positives", "negatives", "types")
    }
    for number, subject in subjects:
        image, rng = subject.read(), np.random.default_rng([turn, number])
        for copy in range(turn * copies, (turn + 1) * copies):
            view, pose = framing.copy(image.shape, subject, copy, rng, UNIT, MARGIN, around=2)
            features, nodes = hog_and_colour(view.render(image)), nodes_of(pose, arrays["blends"])
            types = types_of(limbs_of(nodes, arrays["parents"]) / UNIT, arrays["rests"])
            shape = np.array(features.shape[:2]) - SIDE + 1
            if shape.min() < 1:
                continue
            scores = rng.random((count, *shape))
            if "filters" in arrays:
                filters = arrays["filters"]
                scores = responses(features, filters.reshape(-1, *filters.shape[2:])).reshape(count, -1, *shape)
                scores = (scores + arrays["biases"][..., None, None]).max(1)
            down, across = (np.arange(length) * CELL + INSET for length in shape)
            for node, (x, y) in enumerate(nodes):
                near = (down[:, None] - y) ** 2 + (across - x) ** 2 < _NEGATIVE_DISTANCE**2
                row, column = np.unravel_index(np.where(near, -np.inf, scores[node]).argmax(), near.shape)
                lists["negatives"][node].append(window(features, int(row), int(column), (SIDE, SIDE)))
                row, column = np.rint((np.array([y, x]) - INSET) / CELL)
                if 0 <= row < shape[0] and 0 <= column < shape[1]:
                    lists["positives"][node].append(window(features, int(row), int(column), (SIDE, SIDE)))
                    lists["types"][node].append(types[node])
    stored = {f"types{node}": np.array(own, int) for node, own in enumerate(lists.pop("types"))}
    for name, each in lists.items():
        for node, own in enumerate(each):
            stored[f"{name}{node}"] = (
                np.rint(np.array(own).reshape(len(own), SIDE * SIDE * (CHANNELS + COLOUR_CHANNELS)) * _BYTE)
                .clip(0, 255)
                .astype(np.uint8)
            )
    return stored


def fit_node(node: int, windows: Sequence[Bundle], count: int) -> Bundle:
    """One filter for each of the node's `count` types. A type with no example never wins."""
    positives, negatives, types = (
        stacked_of(windows, f"{name}{node}").whole() for name in ("positives", "negatives", "types")
    )
    filters, biases = np.zeros((count, positives.shape[1]), np.float32), np.full(count, -9, np.float32)
    present = np.unique(types)
    for kind, fit in zip(
        present, fit_svms([positives[types == kind] / _BYTE for kind in present], negatives / _BYTE, _COST, _BALANCE)
    ):
        filters[kind], biases[kind] = fit
    return {"filters": filters.reshape(count, SIDE, SIDE, -1), "biases": biases}
