"""The scout: a coarse first pass that finds the region worth describing, for a small subject with no reference."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.keypoints.extraction import Copies, extract_lesson
from chainsdask.chains.keypoints.features import Window, look_at
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.learning import fit_encoder
from chainsdask.core.method import Bundle, under, within
from chainsdask.core.sequences import evenly
from chainsdask.training.calibration import logistic
from chainsdask.training.subjects import Subject

_VIEWS, _STEPS, _WIDTH = 500, 600, 128
_UNITS_ACROSS = 1.6
# Room around the pose, in the part model's units, for the patches of the features that vote.
_ROOM = 1.75
_LEAST_COARSENING, _MOST_AREA = 2.0, 0.4


class Scout:
    def __init__(self, arrays: Bundle) -> None:
        self._recipe, self._encoder = msgspec.convert(arrays["recipe"], Recipe), Encoder(within(arrays, "encoder"))
        self._radius = arrays.get("radius", 0.0)

    def window(self, image: np.ndarray) -> Window | None:
        """Around the features that most look like the body. None if there is no feature."""
        look = look_at(image, None, self._recipe)
        if not len(look.points):
            return None
        gates = self._encoder.respond(look.describe())[1][:, -1]
        near = np.linalg.norm(look.positions - look.positions[gates.argmax()], axis=1) < _UNITS_ACROSS
        weights = near * logistic(gates) + 1e-9 * near
        return Window(look.to_image(weights @ look.positions / weights.sum()), self._radius)


def fit_scout(fitted: Sequence[Subject], held: Sequence[Subject], recipe: Recipe, shape: tuple[int, int]) -> Bundle:
    """A scout's arrays, or none if it would save little, as when it misplaces a held-out subject."""
    posed = [subject for subject in (*fitted, *held) if np.isfinite(subject.points).any()]
    extent = max(float(np.linalg.norm(np.nanmax(one.points, 0) - np.nanmin(one.points, 0))) for one in posed)
    room, area = (_ROOM + recipe.context) * recipe.scale, _MOST_AREA * shape[0] * shape[1]
    scale = max(extent / _UNITS_ACROSS, _LEAST_COARSENING * recipe.scale)
    if (extent + 2 * room) ** 2 > area:
        return {}
    coarse, some = dataclasses.replace(recipe, scale=scale, context=0), evenly(fitted, _VIEWS // 4)
    encoder = fit_encoder([extract_lesson(Copies(some, coarse, _VIEWS // len(some)))], _STEPS, _WIDTH)
    arrays: dict[str, Any] = {"recipe": dataclasses.asdict(coarse)} | under("encoder", encoder)
    scout, reach = Scout(arrays), 0.0
    for subject in (subject for subject in held if np.isfinite(subject.points).any()):
        window = scout.window(subject.read())
        reach = max(reach, np.inf if window is None else float(np.nanmax(np.abs(subject.points - window.centre))))
    radius = max(reach, extent / 2) + room
    return arrays | {"radius": radius} if (2 * radius) ** 2 <= area else {}
