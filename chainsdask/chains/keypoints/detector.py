"""A trained chains model of parts, and detecting with it."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.keypoints.cues import Scorer
from chainsdask.chains.keypoints.estimate import Estimate, Evidence, estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import KeypointFeaturizer, SubjectFeatures, Window
from chainsdask.chains.keypoints.limbs import LimbClassifier
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.keypoints.springs import Springs
from chainsdask.chains.params import InferenceParams
from chainsdask.core import poses
from chainsdask.core.method import Scan
from chainsdask.core.records import DETECTION, point_rows, points_of
from chainsdask.core.storable import Record
from chainsdask.features.views import View, view_of
from chainsdask.networks.refiner.model import Pose, Refiner, RefinerModel
from chainsdask.training.calibration import probabilities
from chainsdask.training.subjects import reference_width

# The whole frame is searched after all, unless this share of the parts plainly show in the proposed window. More
# catches more wrong windows, and pays for the whole frame whenever a few parts are hidden.
_LEAST_SHOWING = 0.75
# With no reference to give its size, a subject whose pose is doubtful is sought at these zooms too, the cheapest
# first. The chains bear sizes a quarter off, and the refiner does the rest, which covers 0.35 to 2.9 times.
_OTHER_ZOOMS = (0.65, 0.43, 1.55, 2.3)
# A pose is doubtful if its best third of parts score less than this. Higher mends more, and makes more frames slow.
_SURE_POSE = 0.7


@dataclass(frozen=True, eq=False)
class KeypointModel(Record):
    featurizer: KeypointFeaturizer
    proposer: RegionProposer | None
    encoder: Encoder
    bank: FeatureBank
    params: InferenceParams
    springs: Springs
    limbs: LimbClassifier | None
    scorer: Scorer
    tolerance: float
    """The error that scores speak of: in reference widths, or in pixels if there is no reference."""
    refiner: RefinerModel | None


class Examination(NamedTuple):
    """Each stage's result, for one subject."""

    features: SubjectFeatures
    evidence: Evidence
    estimate: Estimate


class PartDetector:
    def __init__(self, model: KeypointModel) -> None:
        """The model must be in memory."""
        self.model = model
        self.refiner = Refiner(model.refiner) if model.refiner else None

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        if references is None:
            return self._at_any_size(image, scan.candidates).ravel()
        rows = [np.empty(0, DETECTION)]
        for instance, reference in enumerate(references):
            rows.append(self._refined(image, self._rows(image, reference, scan.candidates)).ravel())
            rows[-1]["instance"] = instance
        return np.concatenate(rows)

    def rough_pose(self, image: np.ndarray, reference: np.ndarray | None) -> Pose:
        """The chains' own answer."""
        return _chosen_pose(self._rows(image, reference, 1))

    def _at_any_size(self, image: np.ndarray, most: int) -> np.ndarray:
        first = self._refined(image, self._rows(image, None, most))
        if self.refiner is None or _certainty(first) >= _SURE_POSE or np.isnan(first["x"]).all():
            return first
        _, length, _ = self.refiner.model.template.lengths
        middle = poses.median(_chosen_pose(first).points)
        for zoom in _OTHER_ZOOMS:
            # Enlarging the whole frame would cost too much, and a small subject draws the first guess to itself.
            view = view_of(image.shape, zoom) if zoom < 1 else view_of(image.shape, zoom, middle, 1.5 * length)
            rows = self._refined(image, self._rows_through(view, image, most))
            if _certainty(rows) >= _SURE_POSE:
                return rows
        return first

    def _rows_through(self, view: View, image: np.ndarray, most: int) -> np.ndarray:
        rows = self._rows(view.render(image), None, most)
        points = view.to_image(points_of(rows.ravel())).reshape(*rows.shape, 2)
        rows["x"], rows["y"] = points[..., 0], points[..., 1]
        return rows

    def _refined(self, image: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The (parts, candidates) rows, with the refiner's answer in place of each part's chosen candidate."""
        if self.refiner is None:
            return rows
        rough = _chosen_pose(rows)
        points, scores = self.refiner.refine(image, rough)
        # Where the refiner overrules the chains, their choice is the first runner-up, for linking to fall back on.
        overruled = np.linalg.norm(points - rough.points, axis=1) > rows["tolerance"][:, 0]
        rows[overruled, 1:] = rows[overruled, :-1]
        chosen = rows[:, 0]
        chosen["x"], chosen["y"] = points.T
        chosen["score"] = scores
        return rows

    def examine(self, image: np.ndarray, reference: np.ndarray | None) -> Examination:
        model = self.model
        window = model.proposer.window(image) if model.proposer else None
        features, evidence = self._search(image, reference, window)
        if window is not None and (evidence.logits > 0).any(0).mean() < _LEAST_SHOWING:
            features, evidence = self._search(image, reference, None)
        score_limbs = functools.partial(model.limbs.logits, features) if model.limbs else None
        estimate = estimate_of(evidence, model.bank, model.springs, model.params, reference is not None, score_limbs)
        if model.limbs and model.params.settle:
            estimate = estimate.moved(model.limbs.settling_steps(features, estimate.pose))
        return Examination(features, evidence, estimate)

    def _search(
        self, image: np.ndarray, reference: np.ndarray | None, window: Window | None
    ) -> tuple[SubjectFeatures, Evidence]:
        features = self.model.featurizer.of_image(image, reference, window)
        return features, gather_evidence(features, self.model.encoder, self.model.bank)

    def _rows(self, image: np.ndarray, reference: np.ndarray | None, most: int) -> np.ndarray:
        """(parts, up to `most`): each part's chosen candidate, and then the others from the highest."""
        features, evidence, estimate = self.examine(image, reference)
        part_count, candidate_count = estimate.candidates.heights.shape
        parts = np.arange(part_count)[:, None]
        is_runner_up = np.arange(candidate_count) != estimate.chosen[:, None]
        shown = np.argsort(is_runner_up, axis=1, kind="stable")[:, :most]
        places = features.to_image(estimate.candidates.places[parts, shown]).reshape(-1, 2)
        cues = self.model.scorer.config.cues(evidence, estimate, self.model.springs.parents)
        scores = probabilities(cues[parts, shown], parts, self.model.scorer.curve).ravel()
        rows = point_rows(0, places, scores, self.model.tolerance * reference_width(reference))
        rows["score"][np.isnan(rows["x"])] = 0
        rows["label"] = parts.repeat(shown.shape[1])
        return rows.reshape(shown.shape)


def _chosen_pose(rows: np.ndarray) -> Pose:
    return Pose(points_of(rows[:, 0]), rows["score"][:, 0].astype(float))


def _certainty(rows: np.ndarray) -> float:
    """Of the best parts alone, since many may be hidden."""
    scores = np.sort(rows["score"][:, 0])
    return float(scores[-max(len(scores) // 3, 2) :].mean())
