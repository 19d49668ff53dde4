"""A trained chains model of parts, at work."""

import functools

import msgspec
import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.keypoints.cues import cues_of
from chainsdask.chains.keypoints.estimate import Estimate, Evidence, estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import Look, Window, look_at
from chainsdask.chains.keypoints.limbs import Limbs
from chainsdask.chains.keypoints.network import impress
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.chains.keypoints.scout import Scout
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Scan, within
from chainsdask.core.records import DETECTION, point_rows
from chainsdask.index.search import Index
from chainsdask.networks.dinov2 import Backbone
from chainsdask.training.calibration import probabilities

_SHOWING = 0.75


class PartDetector:
    def __init__(self, arrays: Bundle) -> None:
        self.recipe = msgspec.convert(arrays["recipe"], Recipe)
        self.kernels = msgspec.convert(arrays["kernels"], Kernels)
        self.memory = within(arrays, "memory")
        self._encoder, self.springs = Encoder(within(arrays, "encoder")), within(arrays, "springs")
        self._index = Index(within(self.memory, "index"))
        self._scout = Scout(within(arrays, "scout")) if "scout.radius" in arrays else None
        self._backbone = Backbone(within(arrays, "backbone")) if self.recipe.coverage else None
        self.limbs = Limbs(within(arrays, "limbs")) if "limbs.layers" in arrays else None
        self._curve, self._tolerance = arrays["curve"], arrays["tolerance"]

    def examine(self, image: np.ndarray, reference: np.ndarray | None) -> tuple[Look, Evidence, Estimate]:
        window = self._scout.window(image) if self._scout else None
        look, evidence = self._search(image, reference, window)
        # Unless most parts plainly show in the scout's window, the whole frame is searched after all.
        if window is not None and (evidence.gates > 0).any(0).mean() < _SHOWING:
            look, evidence = self._search(image, reference, None)
        judge = functools.partial(self.limbs.log_odds, look) if self.limbs else None
        estimate = estimate_of(evidence, self.memory, self.springs, self.kernels, reference is not None, judge)
        if self.limbs and self.kernels.settle:
            estimate = estimate.moved(self.limbs.settling(look, estimate.places))
        return look, evidence, estimate

    def _search(self, image: np.ndarray, reference: np.ndarray | None, window: Window | None) -> tuple[Look, Evidence]:
        impression = None
        if self._backbone and self.recipe.coverage:
            middle, ruler = (
                (window and window.centre, 1) if reference is None else (boxes.centres(reference), reference[2])
            )
            impression = impress(image, middle, ruler, self.recipe.coverage, self._backbone)
        look = look_at(image, reference, self.recipe, window, impression)
        return look, gather_evidence(look, self._encoder, self._index)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        found = [np.empty(0, DETECTION)]
        for instance, reference in enumerate([None] if references is None else references):
            look, evidence, estimate = self.examine(image, reference)
            parts = np.arange(len(estimate.chosen))[:, None]
            ranks = np.arange(estimate.candidates.shape[1]) != estimate.chosen[:, None]
            shown = np.argsort(ranks, axis=1, kind="stable")[:, : scan.candidates]
            places = look.to_image(estimate.candidates[parts, shown, :2]).reshape(-1, 2)
            cues = cues_of(evidence, estimate, self.springs["parents"])
            scores = probabilities(cues[parts, shown], parts, self._curve).ravel()
            tolerance = self._tolerance * (1 if reference is None else reference[2])
            found.append(point_rows(instance, places, scores * np.isfinite(places[:, 0]), tolerance))
            found[-1]["label"] //= shown.shape[1]
        return np.concatenate(found)
