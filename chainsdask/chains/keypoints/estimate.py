"""From one subject's neighbours to the places of its parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import NEIGHBOURS, Kernels, matches_of, strengths_of
from chainsdask.chains.keypoints.features import Look
from chainsdask.chains.keypoints.limbs import ABSENT, support
from chainsdask.chains.keypoints.springs import choose_candidates
from chainsdask.chains.votes import Ballot
from chainsdask.core.method import Bundle
from chainsdask.index.search import Index


class Evidence(NamedTuple):
    """What the search found for a subject. Kernels are calibrated on this, without searching again."""

    positions: np.ndarray
    rows: np.ndarray
    squared: np.ndarray
    gates: np.ndarray


class Estimate(NamedTuple):
    candidates: np.ndarray
    """(parts, candidates, 3): x, y and height of the posterior's peaks, highest first. An absent one is NaN, NaN, 0."""
    sharpness: np.ndarray
    """(parts, candidates) how closely the votes around each candidate agree."""
    chosen: np.ndarray
    """(parts,) the candidate that each part takes."""
    shares: np.ndarray
    """(parts, candidates) the log of each candidate's share of all whole poses."""
    support: np.ndarray
    """(parts, candidates) the log odds of each candidate's best limb, or a constant with no limbs."""

    @property
    def places(self) -> np.ndarray:
        return self.candidates[np.arange(len(self.chosen)), self.chosen, :2]

    def moved(self, steps: np.ndarray) -> "Estimate":
        """With each part's chosen candidate moved by its row of `steps`."""
        candidates = self.candidates.copy()
        candidates[np.arange(len(self.chosen)), self.chosen, :2] += steps
        return self._replace(candidates=candidates)


def gather_evidence(look: Look, encoder: Encoder, index: Index) -> Evidence:
    positions, vectors, gates = look.encode(encoder)
    return Evidence(positions, *index.search(vectors, NEIGHBOURS), gates)


def estimate_of(
    evidence: Evidence,
    memory: Bundle,
    springs: Bundle,
    kernels: Kernels,
    referenced: bool,
    judge: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Estimate:
    """`judge` gives the `Limbs.log_odds` of candidates."""
    matches = matches_of(evidence.positions, evidence.rows, evidence.squared, memory, kernels.descriptor_width)
    strengths = strengths_of(matches, kernels, referenced)
    top = strengths.max(initial=1e-30)  # Chain weights span more than float32 does.
    ballot = Ballot(matches, memory["voters"], memory["targets"], kernels.reach)
    find = ballot.likeliest if kernels.inference == "map" else ballot.peaks
    peaks = find(strengths / top, kernels.bandwidth, kernels.candidates).astype(float)
    peaks = peaks[np.arange(len(peaks))[:, None], np.argsort(-peaks[..., 2], axis=1, kind="stable")]
    sharpness = ballot.sharpness(strengths / top, kernels.bandwidth, peaks)
    if judge is None or not kernels.limb_weight:
        chosen, shares = choose_candidates(peaks, springs, kernels.stiffness, 0.0)
        return Estimate(peaks, sharpness, chosen, shares, np.full(shares.shape, ABSENT / 2))
    log_odds = judge(peaks)
    chosen, shares = choose_candidates(peaks, springs, kernels.stiffness, kernels.limb_weight * log_odds)
    return Estimate(peaks, sharpness, chosen, shares, support(log_odds, np.array(springs["parents"]), chosen))
