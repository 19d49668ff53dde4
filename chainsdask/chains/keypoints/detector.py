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
from chainsdask.core.method import Scan
from chainsdask.core.records import DETECTION, point_rows
from chainsdask.core.storable import Record
from chainsdask.training.calibration import probabilities
from chainsdask.training.subjects import reference_width

# The whole frame is searched after all, unless this share of the parts plainly show in the proposed window. More
# catches more wrong windows, and pays for the whole frame whenever a few parts are hidden.
_LEAST_SHOWING = 0.75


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


class Examination(NamedTuple):
    """Each stage's result, for one subject."""

    features: SubjectFeatures
    evidence: Evidence
    estimate: Estimate


class PartDetector:
    def __init__(self, model: KeypointModel) -> None:
        """The model must be in memory."""
        self.model = model

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        rows = [np.empty(0, DETECTION)]
        for instance, reference in enumerate([None] if references is None else references):
            rows.append(self._rows(instance, self.examine(image, reference), reference, scan.candidates))
        return np.concatenate(rows)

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

    def _rows(self, instance: int, examination: Examination, reference: np.ndarray | None, most: int) -> np.ndarray:
        """Up to `most` for each part: its chosen candidate, and then the others from the highest."""
        features, evidence, estimate = examination
        part_count, candidate_count = estimate.candidates.heights.shape
        parts = np.arange(part_count)[:, None]
        is_runner_up = np.arange(candidate_count) != estimate.chosen[:, None]
        shown = np.argsort(is_runner_up, axis=1, kind="stable")[:, :most]
        places = features.to_image(estimate.candidates.places[parts, shown]).reshape(-1, 2)
        cues = self.model.scorer.config.cues(evidence, estimate, self.model.springs.parents)
        scores = probabilities(cues[parts, shown], parts, self.model.scorer.curve).ravel()
        rows = point_rows(instance, places, scores, self.model.tolerance * reference_width(reference))
        rows["score"][np.isnan(rows["x"])] = 0
        rows["label"] = parts.repeat(shown.shape[1])
        return rows
