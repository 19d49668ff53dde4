"""From one subject's neighbours to the places of its parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.keypoints.features import SubjectFeatures
from chainsdask.chains.keypoints.limbs import ABSENT, best_limb_logits
from chainsdask.chains.keypoints.springs import Springs
from chainsdask.chains.params import InferenceParams
from chainsdask.chains.strengths import strengths_of
from chainsdask.chains.votes import Peaks, VoteMap
from chainsdask.index.search import Neighbours

NO_LIMB = ABSENT / 2
"""What stands for a limb's logit in a model that has no limbs."""


class Evidence(NamedTuple):
    """What the search found for a subject's n features. Parameters are tuned on this, without searching again."""

    positions: np.ndarray
    """(n, 2)"""
    neighbours: Neighbours
    logits: np.ndarray
    """(n, parts + 1), or (n, 0) if the encoder has no network."""


class Estimate(NamedTuple):
    candidates: Peaks
    """The peaks of each part's posterior, highest first."""
    sharpness: np.ndarray
    """(parts, candidates) how closely the votes around each candidate agree."""
    chosen: np.ndarray
    """(parts,) the candidate that each part takes."""
    log_shares: np.ndarray
    """(parts, candidates) the log of each candidate's share of all whole poses."""
    limb_logits: np.ndarray
    """(parts, candidates) of each candidate's best limb."""

    def of_chosen(self, values: np.ndarray) -> np.ndarray:
        """From (parts, candidates, ...) to (parts, ...)."""
        return values[np.arange(len(self.chosen)), self.chosen]

    @property
    def pose(self) -> np.ndarray:
        """(parts, 2)"""
        return self.of_chosen(self.candidates.places)

    def moved(self, steps: np.ndarray) -> "Estimate":
        """With each part's chosen candidate moved by its row of (parts, 2) `steps`."""
        places = self.candidates.places.copy()
        places[np.arange(len(self.chosen)), self.chosen] += steps
        return self._replace(candidates=Peaks(places, self.candidates.heights))


def gather_evidence(features: SubjectFeatures, encoder: Encoder, bank: FeatureBank) -> Evidence:
    queries = features.queries(encoder)
    return Evidence(queries.positions, bank.index.search(queries.vectors, features.config.neighbours), queries.logits)


def estimate_of(
    evidence: Evidence,
    bank: FeatureBank,
    springs: Springs,
    params: InferenceParams,
    referenced: bool,
    score_limbs: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Estimate:
    """`score_limbs` gives the `LimbClassifier.logits` of the candidates' places."""
    matches = bank.matches(evidence.positions, evidence.neighbours, params.descriptor_width)
    strengths = strengths_of(matches, params, referenced)
    strengths = strengths / strengths.max(initial=1e-30)  # Chain weights span more than float32 does.
    vote_map = VoteMap(matches, bank.voters, bank.targets, params.reach)
    find_peaks = vote_map.map_peaks if params.inference == "map" else vote_map.peaks
    candidates = _highest_first(find_peaks(strengths, params.bandwidth, params.candidates))
    sharpness = vote_map.sharpness(strengths, params.bandwidth, candidates)
    if score_limbs is None or not params.limb_weight:
        chosen, log_shares = springs.choose(candidates, params.stiffness, 0.0)
        limb_logits = np.full(log_shares.shape, NO_LIMB)
    else:
        pair_logits = score_limbs(candidates.places)
        chosen, log_shares = springs.choose(candidates, params.stiffness, params.limb_weight * pair_logits)
        limb_logits = best_limb_logits(pair_logits, springs.parents, chosen)
    return Estimate(candidates, sharpness, chosen, log_shares, limb_logits)


def _highest_first(peaks: Peaks) -> Peaks:
    order = np.arange(len(peaks.heights))[:, None], np.argsort(-peaks.heights, axis=1, kind="stable")
    return Peaks(peaks.places[order].astype(float), peaks.heights[order].astype(float))
